"""The networks of NATS-Bench (Dong et al., 2021), for its topology space and its size space."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_nas.networks.layers import classifier, conv_norm, total
from lightning_nas.networks.pooling import AveragePool

EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
"""Source and target of each operation, in the order of the official strings."""

_CONV = "nor_conv_3x3"
SIZE_CELL = (_CONV, _CONV, _CONV, "skip_connect", _CONV, _CONV)


def topology_network(
    operations: Sequence[str], width: int, cells_per_stage: int, num_classes: int, in_channels: int
) -> nn.Module:
    """The network around a cell of six operations. Dead edges are built and run, as in the benchmark."""
    stages = [(width * scale, width * scale) for scale in (1, 2, 4)]
    return _network(operations, stages, cells_per_stage, num_classes, in_channels)


def size_network(
    widths: Sequence[int], cells_per_stage: int, num_classes: int, in_channels: int
) -> nn.Module:
    """The network with the five given widths. The benchmark's own has one cell a stage."""
    first, *others = widths
    stages = [(first, first), *zip(others[::2], others[1::2], strict=True)]
    return _network(SIZE_CELL, stages, cells_per_stage, num_classes, in_channels)


def _network(
    operations: Sequence[str],
    stages: Sequence[tuple[int, int]],
    cells_per_stage: int,
    num_classes: int,
    in_channels: int,
) -> nn.Module:
    """Each stage is the width that enters its first cell and the width that its cells give."""
    width = stages[0][0]
    layers = [*conv_norm(in_channels, width, 3)]
    for stage, (entry_width, cell_width) in enumerate(stages):
        if stage:
            layers.append(Reduction(width, entry_width))
        width = entry_width
        for _ in range(cells_per_stage):
            layers.append(Cell(operations, width, cell_width))
            width = cell_width
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(), *classifier(width, num_classes))


class Cell(nn.Module):
    """Four nodes, each the sum of one operation on every earlier node."""

    def __init__(self, operations: Sequence[str], in_width: int, out_width: int) -> None:
        super().__init__()
        present = [(edge, name) for edge, name in zip(EDGES, operations, strict=True) if name != "none"]
        self.edges = [edge for edge, _ in present]
        self.operations = nn.ModuleList(
            _operation(name, out_width if source else in_width, out_width) for (source, _), name in present
        )

    def forward(self, x: Tensor) -> Tensor:
        nodes = [x]
        for node in (1, 2, 3):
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
            _relu_conv_norm(in_width, out_width, 3, stride=2), _relu_conv_norm(out_width, out_width, 3)
        )
        # Rounding up, as the strided convolution does, lets odd image sizes through.
        self.shortcut = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True), nn.Conv2d(in_width, out_width, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


def _operation(name: str, in_width: int, out_width: int) -> nn.Module:
    match name:
        case "skip_connect":
            return (
                nn.Identity() if in_width == out_width else nn.Sequential(*conv_norm(in_width, out_width, 1))
            )
        case "nor_conv_1x1":
            return _relu_conv_norm(in_width, out_width, 1)
        case "nor_conv_3x3":
            return _relu_conv_norm(in_width, out_width, 3)
        case "avg_pool_3x3":
            return AveragePool()
    raise ValueError(f"NATS-Bench has no operation {name!r}")


def _relu_conv_norm(in_width: int, out_width: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.ReLU(), *conv_norm(in_width, out_width, kernel, stride))
