import subprocess
import sys

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from scipy.stats import spearmanr
from torch.nn.functional import leaky_relu, one_hot

from lightning_nas.errors import UserError
from lightning_nas.problem import Problem
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.spaces.graphs import ABSENT, FIRST_OPERATION
from lightning_nas.surrogates import graph_sage
from lightning_nas.surrogates.gcn import GCN
from lightning_nas.surrogates.graph_sage import GraphSage, Packer, SAGEConv
from lightning_nas.training.runner import Runner, seeded

every_space = pytest.mark.parametrize(
    "space", [NasBench101(), NatsTopology(), NatsSize()], ids=lambda s: s.name
)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def make_problem(space=None, seed=0, precision="32-true"):
    trainer = Trainer(accelerator="cpu", precision=precision, barebones=True)
    return Problem(space or NasBench101(), seed, Runner(trainer).fit)


def cells(space, count):
    """Distinct cells, whose accuracy grows with the number of vertices that have the first operation."""
    genomes = make_problem(space).sample(count)
    return genomes, 0.9 + 0.01 * (space.graphs(genomes).labels == FIRST_OPERATION).sum(axis=1)


def fitted(problem, genomes, fitness, **options):
    gcn = GCN(**{"epochs": 2, **options})
    gcn.fit(problem, genomes, fitness)
    return gcn


def unpadded(stock, states, adjacency):
    """A stock layer on one graph, given one vertex's edges at a time so that it has nothing to pad."""
    rows = []
    for vertex, incoming in enumerate(adjacency.T):
        sources = torch.from_numpy(np.flatnonzero(incoming))
        own = states[vertex : vertex + 1]
        if len(sources):
            rows.append(stock((states, own), torch.stack([sources, torch.zeros_like(sources)])))
        else:
            rows.append(stock.lin_l(torch.zeros_like(own)) + stock.lin_r(own))
    return torch.cat(rows)


@every_space
def test_outputs_and_gradients_equal_those_of_stock_layers_without_padding(space):
    graphs = space.graphs(space.sample(12, np.random.default_rng(0)))
    with seeded(0):
        module = GraphSage(FIRST_OPERATION + len(space.operations), 64, 0.001).double()
        stocks = [SAGEConv(layer.in_channels, layer.out_channels, aggr="lstm") for layer in module.layers]
    stocks = torch.nn.ModuleList(stocks).double()
    stocks.load_state_dict(module.layers.state_dict())
    expected = []
    for adjacency, labels in zip(*graphs, strict=True):
        present = labels != ABSENT
        states = one_hot(torch.from_numpy(labels[present]), module.labels).double()
        for stock in stocks:
            states = leaky_relu(unpadded(stock, states, adjacency[present][:, present]))
        expected.append(module.head(states.amax(dim=0)))
    expected, actual = torch.cat(expected), module(Packer(graphs).pack(np.arange(12)))

    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-12)
    gradients = [
        torch.autograd.grad(outputs.square().sum(), list(layers.parameters()), materialize_grads=True)
        for outputs, layers in [(actual, module.layers), (expected, stocks)]
    ]
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-12)


def test_vertices_with_the_same_ancestry_are_computed_once():
    space = NasBench101()
    texts = ["conv3x3:0-1,1-2", "conv3x3,conv1x1:0-1,1-2,2-3", "conv3x3:0-1,1-2"]
    genomes = np.array([space.parse(text).genes for text in texts])
    # One input, one conv3x3, one conv1x1 and two outputs.
    assert len(Packer(space.graphs(genomes)).pack(np.arange(3)).labels) == 5


@pytest.mark.parametrize(("space", "parameters"), [(NasBench101(), 272_564), (NatsTopology(), 272_960)])
def test_the_default_model_has_the_size_of_the_thesis(space, parameters):
    module = fitted(make_problem(space), *cells(space, 4)).module
    assert [layer.out_channels for layer in module.layers] == [150, 75, 37, 18, 9]
    assert sum(parameter.numel() for parameter in module.parameters()) == parameters


@every_space
def test_a_prediction_ignores_the_rest_of_its_batch(space, monkeypatch):
    genomes, fitness = cells(space, 30)
    gcn = fitted(make_problem(space), genomes, fitness, epochs=10)
    together = gcn.predict(genomes)
    assert together.std() > 1e-4
    np.testing.assert_allclose([gcn.predict(genome[None])[0] for genome in genomes], together, atol=1e-7)
    monkeypatch.setattr(graph_sage, "PREDICTION_BATCH", 7)
    np.testing.assert_allclose(gcn.predict(genomes), together, atol=1e-7)
    assert gcn.predict(genomes[:0]).shape == (0,)


@every_space
@pytest.mark.parametrize("seed", range(4))
def test_every_seed_learns_to_rank_unseen_cells(space, seed):
    genomes, fitness = cells(space, 300)
    gcn = fitted(make_problem(space, seed), genomes[:200], fitness[:200], epochs=15, batch_size=32)
    assert spearmanr(gcn.predict(genomes[200:]), fitness[200:]).statistic > 0.6


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_predictions_stay_fine_grained_at_any_precision(precision):
    genomes, fitness = cells(NatsSize(), 500)
    gcn = fitted(make_problem(NatsSize(), precision=precision), genomes[:30], fitness[:30])
    assert len(np.unique(gcn.predict(genomes))) > 490


def test_the_unit_of_the_labels_does_not_matter():
    genomes, fitness = cells(NasBench101(), 30)
    fractions = fitted(make_problem(), genomes, fitness).predict(genomes)
    scores = fitted(make_problem(), genomes, 1000 * fitness - 200).predict(genomes)
    np.testing.assert_allclose(scores, 1000 * fractions - 200, atol=1e-3)


@pytest.mark.parametrize("count", [1, 3])
def test_a_lone_label_is_predicted_everywhere(count):
    space = NasBench101()
    bare = np.array([space.parse(":0-1").genes] * count)
    gcn = fitted(make_problem(), bare, np.full(count, 712.3), train_share=0.3)
    np.testing.assert_allclose(gcn.predict(cells(space, 5)[0]), 712.3)


def test_only_the_problems_seed_decides_and_no_generator_moves():
    genomes, fitness = cells(NasBench101(), 30)

    def predictions(seed, global_seed):
        problem = make_problem(seed=seed)
        with seeded(global_seed):
            before = torch.get_rng_state(), problem.rng.bit_generator.state
            gcn = fitted(problem, genomes, fitness, batch_size=8, train_share=0.5)
            assert torch.equal(torch.get_rng_state(), before[0])
            assert problem.rng.bit_generator.state == before[1]
        return gcn.predict(genomes).tolist()

    assert predictions(0, 1) == predictions(0, 2) != predictions(1, 1)


@pytest.mark.parametrize(("rows", "share", "sizes"), [(40, 1.0, [16, 16, 8]), (40, 0.3, [12]), (4, 0.3, [2])])
def test_each_epoch_batches_the_share_of_the_rows(rows, share, sizes):
    seen = []

    def fit_module(module, batches, epochs):
        seen.extend([len(targets) for _, targets in batches] for _ in range(epochs))

    problem = Problem(NasBench101(), 0, fit_module)
    fitted(problem, *cells(problem.space, rows), batch_size=16, train_share=share)
    assert seen == [sizes, sizes]


def test_the_share_includes_recent_rows():
    genomes, _ = cells(NasBench101(), 100)
    gcn = fitted(make_problem(), genomes, np.arange(100.0), train_share=0.3)
    assert 35 < gcn.mean < 65  # the first 30 rows would give 14.5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("filters", 31),
        ("epochs", 0),
        ("batch_size", 0),
        ("learning_rate", 0),
        ("train_share", 0),
        ("train_share", 1.1),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(UserError, match=name):
        GCN(**{name: value})


def test_torch_geometric_is_imported_late_and_quietly():
    script = """
import sys, warnings
from lightning_nas.surrogates.gcn import GCN
GCN()
assert "torch_geometric" not in sys.modules
warnings.simplefilter("error", FutureWarning)
import lightning_nas.surrogates.graph_sage
"""
    subprocess.run([sys.executable, "-c", script], check=True)
