import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.networks.pooling import AveragePool
from lightning_nas.networks.size import measure_size
from lightning_nas.spaces import CellSpace, ChoiceSpace
from lightning_nas.task import Task

CHANNELS, PIXELS = 4, 15
TASK = Task.from_shape(2, CHANNELS, 3, 5)
PROJECTION = PIXELS * CHANNELS**2
ATTENTION = 2 * PIXELS**2 * CHANNELS


class OnTokens(nn.Module):
    """Calls a function on the pixels as (image, pixel, channel), with any layer as its first argument."""

    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(self.layer, x.flatten(2).transpose(1, 2).contiguous())


class LearntQuery(nn.Module):
    """Hands a layer a view of a parameter, as attention pools and class tokens do."""

    def __init__(self):
        super().__init__()
        self.query = nn.Parameter(torch.zeros(1, CHANNELS))
        self.layer = nn.Linear(CHANNELS, CHANNELS)

    def forward(self, x):
        return self.layer(self.query.expand(len(x), -1))


class Transposed(nn.ConvTranspose2d):
    def __init__(self, channels):
        super().__init__(channels, channels, 5, padding=2)


def attention():
    return nn.MultiheadAttention(CHANNELS, 2, batch_first=True)


NETWORKS = {
    "transposed": (nn.ConvTranspose2d(CHANNELS, 6, 2, stride=2), PIXELS * CHANNELS * 6 * 4),
    "functional": (OnTokens(lambda _, x: functional.conv1d(x, torch.ones(7, PIXELS, 1))), 7 * PIXELS * 4),
    "matmul": (OnTokens(lambda _, x: x @ x.mT), PIXELS**2 * CHANNELS),
    "einsum": (OnTokens(lambda _, x: torch.einsum("bpc,bpd->bcd", x, x)), PROJECTION),
    "matrix by vector": (OnTokens(lambda _, x: x @ torch.ones(CHANNELS)), PIXELS * CHANNELS),
    "dot": (OnTokens(lambda _, x: x.flatten() @ x.flatten()), PIXELS * CHANNELS),
    "sdpa": (OnTokens(lambda _, x: functional.scaled_dot_product_attention(*[x[None]] * 3)), ATTENTION),
    "multihead": (OnTokens(lambda layer, x: layer(x, x, x), attention()), 4 * PROJECTION + ATTENTION),
    "frozen multihead": (
        OnTokens(lambda layer, x: layer(x, x, x, need_weights=False), attention().requires_grad_(False)),
        4 * PROJECTION + ATTENTION,
    ),
    "transformer": (
        OnTokens(lambda layer, x: layer(x), nn.TransformerEncoderLayer(CHANNELS, 2, 8, batch_first=True)),
        8 * PROJECTION + ATTENTION,
    ),
    "lstm": (OnTokens(lambda layer, x: layer(x), nn.LSTM(4, 4, batch_first=True)), 8 * PROJECTION),
    "gru": (OnTokens(lambda layer, x: layer(x), nn.GRU(4, 4, batch_first=True)), 6 * PROJECTION),
    "learnt query": (LearntQuery(), CHANNELS**2),
}


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_every_kind_of_product_counts(name, mode):
    network, flops = NETWORKS[name]
    learnt = [parameter.requires_grad for parameter in network.parameters()]
    with mode():
        assert measure_size(network, TASK)[1] == flops
    assert [parameter.requires_grad for parameter in network.parameters()] == learnt
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("side", [1, 6])
def test_an_average_pool_is_free_in_any_layout(layout, side):
    network = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), AveragePool()).to(memory_format=layout)
    assert measure_size(network, Task(image_size=side))[1] == side**2 * 3 * 4 * 9


def test_a_flops_limit_holds_for_an_own_operation():
    space = CellSpace(["none", "skip", f"{__name__}.Transposed"], nodes=3, width=8, cells_per_stage=1)
    texts = "|none~0|+|skip~0|none~1|", "|none~0|+|Transposed~0|none~1|"
    genomes, task = np.array([space.parse(text).genes for text in texts]), Task(2, 3, 16)
    free, costly = space.sizes(genomes, task)[:, 1]
    assert costly - free == 25 * (8**2 * 16**2 + 16**2 * 8**2 + 32**2 * 4**2)
    assert LimitChecker(Limits(flops=costly - 1), space, task).admit(genomes).tolist() == [True, False]


def test_an_own_space_is_built_sized_and_timed_for_the_real_input():
    class Dense(ChoiceSpace):
        def network(self, chosen, task):
            return nn.Sequential(nn.Flatten(), nn.Linear(np.prod(task.input_shape), chosen["outputs"]))

    space, task, genomes = Dense({"outputs": [2, 3]}), Task.from_shape(2, 1, 7, 25), np.array([[0], [1]])
    assert space.sizes(genomes, task)[:, 1].tolist() == [2 * 7 * 25, 3 * 7 * 25]
    checker = LimitChecker(
        Limits(latency_ms=200, latency_function=lambda _, image: image.numel()), space, task
    )
    assert checker.admit(genomes).all()
    assert set(checker.latencies.values()) == {7 * 25}


def test_a_stored_task_without_height_and_width_is_square():
    assert Task(**{"num_classes": 2, "channels": 3, "image_size": 8}) == Task.from_shape(2, 3, 8, 8)
    assert Task(2, 3, 8).input_shape == (3, 8, 8)
    assert (TASK.image_size, Task(**TASK._asdict()).input_shape) == (5, (4, 3, 5))
