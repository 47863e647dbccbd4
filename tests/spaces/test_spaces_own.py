"""Spaces of the user's own. `test_spaces.py` and `test_searchers.py` hold them to the common contracts."""

import itertools
import json

import numpy as np
import pytest
import torch
from fake_cifar import write_fake_cifar10
from helpers import journal, new_search, outcomes, run, trials_of, write_config
from torch import nn

from examples.plain_space import PlainSpace
from lightning_nas.errors import UserError
from lightning_nas.networks.operations import BUILT_IN
from lightning_nas.networks.size import measure_size
from lightning_nas.reports.drawing import draw_cell
from lightning_nas.searchers import GuidedEvolution, NasEaFa
from lightning_nas.spaces import CellSpace, ChoiceSpace, NatsTopology
from lightning_nas.surrogates import GCN
from lightning_nas.task import Task

GATE = {"class_path": "examples.gate.Gate", "init_args": {"reduction": 2}, "name": "gate"}
CELLS = {
    "class_path": "CellSpace",
    "init_args": {"operations": ["none", "skip", "dil_conv3x3", GATE], "width": 4, "cells_per_stage": 2},
}
PLAIN = {"class_path": "examples.plain_space.PlainSpace", "init_args": {"width": 4}}


def unpadded(channels):
    return nn.Conv2d(channels, channels, 3)


def always_sixteen(channels):
    return nn.BatchNorm2d(16)


def in_place(channels):
    return nn.ReLU(inplace=True)


class Choices(ChoiceSpace):
    def network(self, chosen, task):
        return nn.Conv2d(task.channels, 1, chosen["kernel"])


def every_cell(space):
    cells = np.array(list(itertools.product(*map(range, space.choices))))
    return np.unique(space.prune(cells[space.valid(cells)]), axis=0)


def test_the_benchmarks_operations_give_the_benchmarks_cells_and_sizes():
    ours, nats = CellSpace(["none", "skip", "conv1x1", "conv3x3", "avg_pool3x3"]), NatsTopology()
    cells = every_cell(nats)
    assert (every_cell(ours) == cells).all()
    assert (ours.sizes(cells, Task()) == nats.sizes(cells, Task())).all()


def test_every_operation_trains_and_is_sized_exactly():
    space, task = CellSpace([*BUILT_IN, GATE], nodes=6, width=4, cells_per_stage=1), Task(3, 1, 9)
    genome = np.r_[1:12, 1, 0, 1, 11]
    network = space.build_for(space.architecture(genome), task)
    assert tuple(space.sizes(genome[None], task)[0]) == measure_size(network, task)
    network(torch.randn(2, 1, 9, 9).contiguous(memory_format=torch.channels_last)).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_none_may_stand_anywhere_or_be_left_out():
    late, without = CellSpace(["skip", "none"], nodes=3), CellSpace(["skip", "conv1x1"], nodes=3)
    assert {str(late.architecture(cell)) for cell in every_cell(late)} == {
        "|none~0|+|skip~0|none~1|",
        "|skip~0|+|none~0|skip~1|",
        "|skip~0|+|skip~0|skip~1|",
    }
    assert len(every_cell(without)) == 8
    assert without.graphs(every_cell(without)).interior.all()


def functions(genes):
    """The cell's outputs under every way to hand out distinct weights to its operations."""
    slots = [edge for edge, gene in enumerate(genes) if gene >= 2]
    outputs = set()
    for order in itertools.permutations(range(len(slots))):
        weights, nodes = dict(zip(slots, order, strict=True)), [1, 0, 0, 0]
        for edge, (source, target) in enumerate([(0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3)]):
            value = nodes[source]
            nodes[target] += (
                hash((genes[edge], weights[edge], value)) if edge in weights else genes[edge] * value
            )
        outputs.add(nodes[-1])
    return outputs


def test_equivalent_cells_compute_the_same_functions():
    space = CellSpace(["none", "skip", "conv1x1", "conv3x3"])
    cells = every_cell(space)
    classes = space.equivalence_classes(cells)
    shared = [members for key in np.unique(classes) if len(members := cells[classes == key].tolist()) > 1]
    assert len(shared) > 100
    for first, *others in shared:
        assert all(functions(other) == functions(first) for other in others)


def test_one_convolution_used_twice_differs_from_two():
    space = CellSpace(["none", "skip", "conv3x3"])
    texts = [
        "|conv3x3~0|+|none~0|skip~1|+|none~0|skip~1|skip~2|",
        "|conv3x3~0|+|conv3x3~0|none~1|+|none~0|skip~1|skip~2|",
        "|conv3x3~0|+|none~0|none~1|+|conv3x3~0|skip~1|none~2|",
    ]
    twice, two, two_again = space.equivalence_classes(np.array([space.parse(text).genes for text in texts]))
    assert twice != two == two_again


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("conv9x9", "no operation 'conv9x9'. Choose from none"),
        ("skip", "Two operations are called skip"),
        ("nowhere.Block", "nowhere.Block cannot be imported"),
        ("test_spaces_own.unpadded", r"unpadded turns .* into \(2, 16, 6, 6\)"),
        ("test_spaces_own.always_sixteen", "always_sixteen fails on 32 channels"),
        ("test_spaces_own.in_place", "in_place overwrites its input"),
        (GATE | {"init_args": {"size": 1}}, "gate fails .* 'size'"),
        (GATE | {"name": "none"}, "cannot be called 'none'"),
        (GATE | {"name": "a|b"}, r"cannot be called 'a\|b'"),
        (GATE | {"reduction": 2}, "not understood"),
    ],
)
def test_a_bad_operation_is_named_at_once(operation, message):
    with pytest.raises(UserError, match=message):
        CellSpace(["skip", operation])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CellSpace(nodes=9), "3 to 8 nodes"),
        (lambda: CellSpace(["skip"]), "2 to 16 operations"),
        (lambda: Choices({"kernel": [(1, 3), (3, 1)]}), "'kernel' cannot be written"),
        (lambda: Choices({"kernel": [1, "1"]}), "'kernel' cannot be written"),
        (lambda: Choices({"kernel": [3]}), "must offer a choice"),
        (lambda: Choices({"kernel": range(201)}), "at most 200"),
        (lambda: Choices({"kernel": [1, 3]}).parse("kernel=5"), "one of kernel=1, kernel=3"),
        (lambda: Choices({"kernel": [1, 3]}).parse("kernel=1,depth=2"), "no choice 'depth=2'"),
        (lambda: Choices({"kernel": [1, 99]}).sizes(np.array([[1]]), Task()), "kernel=99 fails on images"),
    ],
)
def test_a_bad_space_is_refused(make, message):
    with pytest.raises(UserError, match=message):
        make()


def test_a_strict_valid_never_hangs():
    space, rng = Choices({"kernel": [1, 3, 5]}), np.random.default_rng(0)
    space.valid = lambda genomes: genomes[:, 0] == 1
    assert space.mutate_one_gene(space.sample(1, rng), rng).tolist() == [[1]]
    space.valid = lambda genomes: genomes[:, 0] < 0
    with pytest.raises(UserError, match="Hardly any"):
        space.sample(1, rng)


def test_sizes_are_measured_once_for_each_scale_and_draw_nothing(monkeypatch):
    space, genomes, state = PlainSpace(4), np.zeros((3, 7), dtype=int), torch.get_rng_state()
    narrow = space.sizes(genomes, Task())
    assert (PlainSpace(8).sizes(genomes, Task()) > narrow).all()
    CellSpace()
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.delattr(PlainSpace, "network")
    assert (space.sizes(genomes, Task()) == narrow).all()


@pytest.mark.parametrize(
    "space", [CellSpace(list(BUILT_IN), nodes=8), Choices({"kernel": [1, 2], "other": range(40)})], ids=type
)
def test_surrogates_and_drawing_take_large_spaces(space):
    for searcher in (NasEaFa(GCN(filters=32, epochs=1), inner_generations=1), GuidedEvolution()):
        trials = trials_of(new_search(space, searcher, 7))
        assert [trial.status for trial in trials] == ["ok"] * 7
    assert np.asarray(draw_cell(space, space.parse(trials[0].architecture))).std() > 0


def training_config(workspace, space):
    data = {"root": str(write_fake_cifar10(workspace, 20)), "val_images": 20, "train_images": 40}
    evaluator = {"class_path": "Training", "init_args": {"epochs": 1}}
    model = {"space": space, "evaluator": evaluator, "searcher": "RandomSearch", "limits": {"params": 20_000}}
    return write_config(workspace, model=model, data={"class_path": "CIFAR10", "init_args": data})


@pytest.mark.parametrize("space", [CELLS, PLAIN], ids=["cells", "plain"])
def test_a_run_trains_continues_from_its_saved_config_and_is_scored(space, workspace, capsys):
    run(
        "fit",
        "--config",
        training_config(workspace, space),
        "--run_dir",
        "run",
        "--model.budget.evaluations",
        1,
    )
    before = outcomes(workspace / "run")
    run("fit", "--config", "run/config.yaml", "--run_dir", "run", "--model.budget.evaluations", 2)
    assert outcomes(workspace / "run")[:1] == before
    assert [trial["status"] for trial in journal(workspace / "run")] == ["ok", "ok"]
    best = json.loads((workspace / "run/best.json").read_text())
    capsys.readouterr()
    data = ["--data.root", workspace, "--data.val_images", 20, "--batch_size", 8]
    run("score", "--space", json.dumps(space), *data, best["architecture"])
    assert f"{best['params']:,}" in capsys.readouterr().out


def test_a_run_does_not_continue_with_other_operations(workspace, monkeypatch):
    def fit(space):
        model = {"space": space, "evaluator": "helpers.Landscape", "searcher": "RandomSearch"}
        run("fit", "--config", write_config(workspace, model=model | {"budget": {"evaluations": 1}}), *folder)

    folder = ["--run_dir", "cells"]
    fit(CELLS)
    operations = [*CELLS["init_args"]["operations"][:-1], GATE | {"init_args": {"reduction": 4}}]
    with pytest.raises(SystemExit, match=r"model\.space\.operations was"):
        fit(CELLS | {"init_args": CELLS["init_args"] | {"operations": operations}})

    folder = ["--run_dir", "plain"]
    fit(PLAIN)
    monkeypatch.setattr("examples.plain_space.STAGES", (1, 2))
    with pytest.raises(SystemExit, match="operations was"):
        fit(PLAIN)
