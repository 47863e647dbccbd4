import pytest
import torch
from torch import nn

from lightning_nas.networks.batch_norm import FEWEST_VALUES, BatchNorm
from lightning_nas.networks.pooling import MaxPool
from lightning_nas.training.runner import seeded


def effects(layer, x, gradient):
    y = layer(x)
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], gradient), *layer.buffers()


def assert_same_effects(ours, stock, x, tolerance):
    gradient = torch.randn_like(x) + 0.5 * x + 0.3
    x = x.contiguous(memory_format=torch.channels_last).requires_grad_()
    exact = effects(stock.double(), x.double(), gradient.double())
    assert type(ours(x).grad_fn).__name__.startswith("_")  # our kernel is the one under test
    getattr(ours, "reset_running_stats", dict)()
    for found, expected in zip(effects(ours, x, gradient), exact, strict=True):
        assert (found - expected).double().norm() <= tolerance * expected.double().norm()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize(("channels", "side"), [(5, 32), (16, 32), (21, 7)])
def test_our_batch_norm_equals_torchs(channels, side, dtype, tolerance):
    with seeded(0):
        ours, stock = BatchNorm(channels), nn.BatchNorm2d(channels)
        nn.init.normal_(ours.weight)
        nn.init.normal_(ours.bias)
        stock.load_state_dict(ours.state_dict())
        x = 3 + 2 * torch.randn(FEWEST_VALUES // (channels * side**2) + 1, channels, side, side)
        assert_same_effects(ours, stock, x.to(dtype), tolerance)


@pytest.mark.parametrize("shape", [(2, 5, 8, 8), (3, 8, 1, 6), (2, 3, 2, 1)])
def test_our_max_pool_breaks_ties_as_torch_does(shape):
    with seeded(0):
        assert_same_effects(MaxPool(), nn.MaxPool2d(3, 1, 1), torch.randint(-2, 2, shape).float(), 1e-6)
