import copy
import math
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from fake_cifar import write_fake_cifar10
from pytorch_lightning import Trainer
from scipy.stats import spearmanr
from torch import nn

from lightning_nas.data import CIFAR10
from lightning_nas.errors import UserError
from lightning_nas.evaluators.naswt import Naswt
from lightning_nas.networks import naswt as scoring
from lightning_nas.networks.naswt import naswt
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.training.runner import Runner, seeded

CELL = "|nor_conv_3x3~0|+|nor_conv_1x1~0|avg_pool_3x3~1|+|nor_conv_3x3~0|none~1|nor_conv_1x1~2|"
EMPTY_CELL = "|none~0|+|none~0|none~1|+|none~0|none~1|none~2|"
SMALL = NatsTopology(width=8, cells_per_stage=1)


@pytest.fixture(autouse=True)
def fixed_seed():
    with seeded(0):
        yield


def plain_naswt(network, images):
    kernel = torch.zeros(len(images), len(images), dtype=torch.float64)

    def count(module, inputs):
        on = (inputs[0].view(len(images), -1) > 0).double()
        kernel.add_(on @ on.T + (1 - on) @ (1 - on).T)

    network = copy.deepcopy(network).train()
    for module in network.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_pre_hook(count)
    network(images.clone())
    return torch.linalg.slogdet(kernel).logabsdet.item()


class Awkward(nn.Module):
    """One ReLU called again and again, on tensors that change in place, and a flattening `view`."""

    def __init__(self):
        super().__init__()
        self.in_place, self.relu = nn.ReLU(inplace=True), nn.ReLU()
        self.conv, self.linear = nn.Conv2d(3, 4, 1), nn.Linear(4 * 12 * 12, 1)

    def forward(self, x):
        x = self.conv(self.in_place(x))
        y = self.relu(x) + self.relu(x)
        x -= 0.3
        y = y + self.relu(x)
        return self.relu(self.linear(y.view(len(y), -1)))


NETWORKS = {
    "topology": lambda: SMALL.build(SMALL.parse(CELL)),
    "size": lambda: NatsSize().build(NatsSize().parse("8:16:8:24:8")),
    "nasbench101": lambda: NasBench101(width=16).build(
        NasBench101().parse("conv3x3,maxpool3x3,conv1x1:0-1,0-2,0-4,1-3,1-4,2-4,3-4")
    ),
    "awkward": Awkward,
}


@pytest.mark.parametrize("bytes_allowed", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_equals_the_plain_formula(name, bytes_allowed, monkeypatch):
    if not bytes_allowed:
        monkeypatch.setattr(scoring, "cpu_has", lambda feature: False)
        monkeypatch.setattr(scoring, "_UNITS_AT_ONCE", 100)
    # In float64 no unit is close enough to zero for rounding to flip it.
    network, images = NETWORKS[name]().double(), torch.randn(9, 3, 12, 12).double()
    assert naswt(network, images) == pytest.approx(plain_naswt(network, images), abs=1e-9)
    network, images = network.float(), images.float()
    assert naswt(network, images) == pytest.approx(plain_naswt(network, images), abs=1e-2)


@pytest.mark.parametrize("count", [32, 33, 100])
def test_the_kernels_blocks_fit_together(count):
    images = torch.randn(count, 500)
    network = nn.Sequential(nn.ReLU())
    assert naswt(network, images) == pytest.approx(plain_naswt(network, images), abs=1e-9)


def test_a_kernel_worked_by_hand():
    # Each row agrees with itself in three places and with the other in one.
    assert naswt(nn.ReLU(), torch.tensor([[1.0, 0, 2], [3, 1, -1]])) == pytest.approx(math.log(3 * 3 - 1 * 1))


@pytest.mark.parametrize("name", ["topology", "awkward"])
def test_scores_in_training_mode_and_leaves_everything_as_found(name):
    network, images = NETWORKS[name](), torch.randn(4, 3, 12, 12)
    before = copy.deepcopy((network.state_dict(), images))
    score = naswt(network, images)
    next(network.eval().children()).train()
    modes = [module.training for module in network.modules()]
    with torch.inference_mode(), torch.autocast("cpu"):
        assert naswt(network, images) == score
    assert [module.training for module in network.modules()] == modes
    assert not any(module._forward_hooks for module in network.modules())
    torch.testing.assert_close((network.state_dict(), images), before, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_scripted_layer_gets_its_mode_back():
    dropout = torch.jit.script(nn.Dropout())
    naswt(nn.Sequential(dropout, nn.ReLU()).eval(), torch.randn(4, 50))
    assert torch.equal(dropout(torch.ones(100)), torch.ones(100))


def test_a_repeated_image_is_singular_whatever_the_rounding():
    network = NETWORKS["topology"]()
    for count in range(2, 24):
        images = torch.randn(count, 3, 8, 8)
        images[-1] = images[count // 3]
        assert naswt(network, images) == -math.inf


def test_a_network_without_relu_modules_is_refused():
    with pytest.raises(UserError, match="calls none"):
        naswt(nn.Conv2d(3, 4, 1), torch.randn(4, 3, 8, 8))


def test_scoring_does_not_import_lightning():
    code = "import sys, lightning_nas.networks.naswt; sys.exit('pytorch_lightning' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return CIFAR10(write_fake_cifar10(tmp_path_factory.mktemp("cifar")))


def scorer(space, data, precision="32-true", **settings):
    evaluator = Naswt(**{"batch_size": 8} | settings)
    evaluator.setup(space, data, Runner(Trainer(accelerator="cpu", precision=precision, logger=False)))
    return lambda text, seed=0: evaluator.evaluate(space.parse(text), 0, seed).fitness


def test_the_fitness_depends_on_the_seed_alone(data):
    score = scorer(SMALL, data)
    assert score(CELL, seed=1) != score(CELL, seed=2)
    assert score(CELL, seed=2) == scorer(SMALL, data, "bf16-mixed")(CELL, seed=2)


def test_a_singular_kernel_has_no_fitness(data):
    assert scorer(SMALL, data)(EMPTY_CELL) is None


def test_nasbench101_is_scored_at_width_16_unless_told(data):
    default, narrow, wide = (scorer(NasBench101(), data, width=width)(":0-1") for width in (None, 16, 32))
    assert default == narrow < wide


def test_bad_settings_are_refused_before_any_score(data):
    for settings in ({"batch_size": 1}, {"width": 0}, {"batch_size": 5000}):
        with pytest.raises(UserError, match=r"batch|width"):
            scorer(SMALL, data, **settings)
    with pytest.raises(UserError, match="needs images"):
        scorer(SMALL, None)


def test_ranks_agree_with_the_published_scores(real_data, real_cifar10):
    table = pq.read_table(real_data / "tables" / "nats-topology-published-scores.parquet").to_pydict()
    published = dict(zip(table["architecture"], table["naswt"], strict=True))
    space = NatsTopology()
    cells = [str(space.architecture(genome)) for genome in space.sample(300, np.random.default_rng(0))]
    score = scorer(space, CIFAR10(real_cifar10), batch_size=32)
    assert spearmanr([score(cell) for cell in cells], [published[cell] for cell in cells]).statistic >= 0.98
