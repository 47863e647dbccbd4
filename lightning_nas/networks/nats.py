"""The networks of NATS-Bench (Dong et al., 2021), for its topology space and its size space."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lightning_nas.networks.layers import classifier, conv_norm, relu_conv_norm, total
from lightning_nas.networks.pooling import AveragePool
from lightning_nas.networks.skeleton import stage_widths, stem

EdgeOperation = str | Callable[[int], nn.Module]
"""One of the benchmark's names, or anything that makes a module for a number of channels."""

_CONV = "nor_conv_3x3"
SIZE_CELL = (_CONV, _CONV, _CONV, "skip_connect", _CONV, _CONV)


def cell_edges(nodes: int) -> list[tuple[int, int]]:
    """Source and target of each operation, in the order of the official strings."""
    return [(source, target) for target in range(nodes) for source in range(target)]


def topology_network(
    operations: Sequence[EdgeOperation],
    width: int,
    cells_per_stage: int,
    num_classes: int,
    in_channels: int,
    image_size: int = 32,
) -> nn.Module:
    """The network around a cell. Dead edges are built and run, as in the benchmark."""
    stages = [(channels, channels) for channels in stage_widths(width, image_size)]
    return _network(operations, stages, cells_per_stage, num_classes, in_channels, image_size)


def size_network(
    widths: Sequence[int], cells_per_stage: int, num_classes: int, in_channels: int, image_size: int = 32
) -> nn.Module:
    """The network with the five given widths, which make three stages at any image size."""
    first, *others = widths
    stages = [(first, first), *zip(others[::2], others[1::2], strict=True)]
    return _network(SIZE_CELL, stages, cells_per_stage, num_classes, in_channels, image_size)


def _network(
    operations: Sequence[EdgeOperation],
    stages: Sequence[tuple[int, int]],
    cells_per_stage: int,
    num_classes: int,
    in_channels: int,
    image_size: int,
) -> nn.Module:
    """Each stage is the width that enters its first cell and the width that its cells give."""
    width = stages[0][0]
    layers = stem(in_channels, width, image_size)
    for stage, (entry_width, cell_width) in enumerate(stages):
        if stage:
            layers.append(Reduction(width, entry_width))
        width = entry_width
        for _ in range(cells_per_stage):
            layers.append(Cell(operations, width, cell_width))
            width = cell_width
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(), *classifier(width, num_classes))


class Cell(nn.Module):
    """Each node is the sum of one operation on every earlier node."""

    def __init__(self, operations: Sequence[EdgeOperation], in_width: int, out_width: int) -> None:
        super().__init__()
        self.nodes = math.isqrt(2 * len(operations)) + 1  # n nodes have n (n - 1) / 2 edges
        edges = cell_edges(self.nodes)
        present = [(edge, name) for edge, name in zip(edges, operations, strict=True) if name != "none"]
        self.edges = [edge for edge, _ in present]
        self.operations = nn.ModuleList(
            edge_module(name, out_width if source else in_width, out_width) for (source, _), name in present
        )

    def forward(self, x: Tensor) -> Tensor:
        nodes = [x]
        for node in range(1, self.nodes):
            terms = [
                operation(nodes[source])
                for (source, target), operation in zip(self.edges, self.operations, strict=True)
                if target == node
            ]
            nodes.append(total(terms) if terms else torch.zeros_like(x))
        return nodes[-1]


class Reduction(nn.Module):
    """The residual block that halves the resolution between stages."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            relu_conv_norm(in_width, out_width, 3, stride=2), relu_conv_norm(out_width, out_width, 3)
        )
        # Rounding up, as the strided convolution does, lets odd image sizes through.
        self.shortcut = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True), nn.Conv2d(in_width, out_width, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


def edge_module(operation: EdgeOperation, in_width: int, out_width: int) -> nn.Module:
    if callable(operation):
        return operation(out_width)
    match operation:
        case "skip_connect":
            return (
                nn.Identity() if in_width == out_width else nn.Sequential(*conv_norm(in_width, out_width, 1))
            )
        case "nor_conv_1x1":
            return relu_conv_norm(in_width, out_width, 1)
        case "nor_conv_3x3":
            return relu_conv_norm(in_width, out_width, 3)
        case "avg_pool_3x3":
            return AveragePool()
    raise ValueError(f"NATS-Bench has no operation {operation!r}")
