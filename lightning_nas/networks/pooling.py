"""3x3 pools that keep the size. They equal torch's, whose channels-last CPU kernels are slow."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

VECTOR_BYTES = 64


class AveragePool(nn.AvgPool2d):
    """Padding does not count in the average."""

    def __init__(self) -> None:
        super().__init__(3, stride=1, padding=1, count_include_pad=False)

    def forward(self, x: Tensor) -> Tensor:
        if not _channels_last(x):
            return super().forward(x)
        return _window_sums(x).div_(_window_sums(torch.ones_like(x[:1])))


class MaxPool(nn.MaxPool2d):
    def __init__(self) -> None:
        super().__init__(3, stride=1, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        # Torch is quicker at noting the winners for a backward pass, if the channels fill whole vectors.
        quicker = x.requires_grad and x.shape[1] * x.element_size() % VECTOR_BYTES == 0
        if quicker or not (x.is_cpu and _channels_last(x)):
            return super().forward(x)
        return _MaxWithNeighbours.apply(_MaxWithNeighbours.apply(x, 3), 2)


def _channels_last(x: Tensor) -> bool:
    """False while exporting too, so that other runtimes see an ordinary pool."""
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    return not exporting and x.stride(1) == 1


def _window_sums(x: Tensor) -> Tensor:
    channels = x.shape[1]
    return conv2d(x, x.new_ones(channels, 1, 3, 3), padding=1, groups=channels)


class _MaxWithNeighbours(torch.autograd.Function):
    """The greatest of three along one dimension. As in torch, the first of equals gets the gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, dim: int) -> Tensor:
        result = torch.empty_like(x)
        result.select(dim, 0).copy_(x.select(dim, 0))
        (before, after), (earlier, later) = _pairs(x, dim), _pairs(result, dim)
        torch.maximum(before, after, out=later)
        if context.needs_input_grad[0]:
            # Comparisons are vectorised only if they give floats.
            before_wins = torch.ge(before, after, out=torch.empty_like(before))
            after_wins = torch.gt(after, earlier, out=torch.empty_like(after))
            context.save_for_backward(before_wins, after_wins)
            context.dim = dim
        earlier.clamp_min_(after)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        before_wins, after_wins = context.saved_tensors
        result = gradient.clone(memory_format=torch.channels_last)
        earlier, later = _pairs(result, context.dim)
        to_after = earlier * after_wins
        earlier -= to_after
        to_before = later * before_wins
        later -= to_before
        earlier += to_before
        later += to_after
        return result, None


def _pairs(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """All but the last, and all but the first."""
    length = x.shape[dim] - 1
    return x.narrow(dim, 0, length), x.narrow(dim, 1, length)
