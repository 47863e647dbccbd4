"""Pieces that the benchmarks' networks have in common."""

from collections.abc import Sequence
from functools import reduce

from torch import Tensor, nn

from lightning_nas.networks.batch_norm import BatchNorm


def conv_norm(in_width: int, out_width: int, kernel: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(in_width, out_width, kernel, stride, kernel // 2, bias=False), BatchNorm(out_width)


def relu_conv_norm(in_width: int, out_width: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.ReLU(), *conv_norm(in_width, out_width, kernel, stride))


def classifier(width: int, num_classes: int) -> tuple[nn.Module, ...]:
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, num_classes)


def total(terms: Sequence[Tensor]) -> Tensor:
    """Like `sum`, with one new tensor at most."""
    return reduce(Tensor.add_, terms[2:], terms[0] + terms[1]) if len(terms) > 1 else terms[0]
