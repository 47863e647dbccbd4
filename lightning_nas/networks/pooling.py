"""3x3 pools that keep the size. They equal torch's, whose channels-last CPU kernels are slow."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d


class AveragePool(nn.AvgPool2d):
    """Padding does not count in the average."""

    def __init__(self) -> None:
        super().__init__(3, stride=1, padding=1, count_include_pad=False)

    def forward(self, x: Tensor) -> Tensor:
        if not _slow_in_torch(x):
            return super().forward(x)
        return _window_sums(x).div_(_window_sums(torch.ones_like(x[:1])))


class MaxPool(nn.MaxPool2d):
    def __init__(self) -> None:
        super().__init__(3, stride=1, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        # Torch's kernel spends its time on noting the winners, which only a backward pass needs.
        if x.requires_grad or not _slow_in_torch(x):
            return super().forward(x)
        return _max_with_neighbours(_max_with_neighbours(x, dim=2), dim=3)


def _slow_in_torch(x: Tensor) -> bool:
    """False while exporting too, so that other runtimes see an ordinary pool."""
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    return not exporting and x.is_cpu and x.stride(1) == 1


def _window_sums(x: Tensor) -> Tensor:
    channels = x.shape[1]
    return conv2d(x, x.new_ones(channels, 1, 3, 3), padding=1, groups=channels)


def _max_with_neighbours(x: Tensor, dim: int) -> Tensor:
    result, pairs = x.clone(), x.shape[dim] - 1
    result.narrow(dim, 1, pairs).clamp_min_(x.narrow(dim, 0, pairs))
    result.narrow(dim, 0, pairs).clamp_min_(x.narrow(dim, 1, pairs))
    return result
