"""The network of NAS-Bench-101 (Ying et al., 2019).

The wiring is the benchmark's. Initialisation and batch-norm momentum are PyTorch's defaults: with the
benchmark's momentum of 0.003, the running statistics would lag far behind a short training.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lightning_nas.errors import require
from lightning_nas.networks.layers import classifier, conv_norm, total
from lightning_nas.networks.pooling import MaxPool
from lightning_nas.networks.skeleton import stage_widths, stem


def nasbench101_network(
    adjacency: np.ndarray,
    operations: Sequence[str],
    width: int,
    cells_per_stage: int,
    num_classes: int,
    in_channels: int,
    image_size: int = 32,
) -> nn.Module:
    """The network around a pruned cell, given its adjacency matrix and its interior vertices' operations."""
    adjacency = np.asarray(adjacency, dtype=bool)
    branches = adjacency[1:, -1].sum()
    require(width >= branches, f"A width of {width} cannot be split over {branches} branches. Raise it.")
    layers: list[nn.Module] = [nn.Sequential(*stem(in_channels, width, image_size), nn.ReLU(inplace=True))]
    in_width = width
    for stage, out_width in enumerate(stage_widths(width, image_size)):
        if stage:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        widths = vertex_widths(adjacency[None], out_width)[0, 1:-1].tolist()
        for _ in range(cells_per_stage):
            layers.append(Cell(adjacency, operations, [in_width, *widths, out_width]))
            in_width = out_width
    return nn.Sequential(*layers, *classifier(in_width, num_classes))


def vertex_widths(adjacency: np.ndarray, out_width: int) -> np.ndarray:
    """The channels of each vertex, (n, V), for pruned cells (n, V, V) whose output is the last vertex.

    The input, the output and isolated vertices get 0.
    """
    feeds_output = adjacency[:, :, -1].astype(bool)
    feeds_output[:, 0] = False
    share, spare = np.divmod(out_width, np.maximum(feeds_output.sum(axis=1, keepdims=True), 1))
    widths = feeds_output * (share + (feeds_output.cumsum(axis=1) <= spare))
    for vertex in range(adjacency.shape[1] - 3, 0, -1):
        widest_successor = (adjacency[:, vertex] * widths).max(axis=1)
        widths[:, vertex] = np.where(feeds_output[:, vertex], widths[:, vertex], widest_successor)
    return widths


class Cell(nn.Module):
    """Interior vertices sum their inputs, the output concatenates, and edges from the input project."""

    def __init__(self, adjacency: np.ndarray, operations: Sequence[str], widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.sources = [np.flatnonzero(column).tolist() for column in adjacency.T]
        projected = np.flatnonzero(adjacency[0]).tolist()
        self.projections = nn.ModuleDict(
            {str(vertex): _unit(widths[0], widths[vertex], 1) for vertex in projected}
        )
        self.operations = nn.ModuleList(
            _operation(name, width) for name, width in zip(operations, widths[1:-1], strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        values = [x]
        for vertex, operation in enumerate(self.operations, start=1):
            terms = [_cut(values[source], self.widths[vertex]) for source in self.sources[vertex] if source]
            values.append(operation(total(terms + self._projected(x, vertex))))
        branches = [values[source] for source in self.sources[-1] if source]
        terms = [torch.cat(branches, dim=1)] if len(branches) > 1 else branches
        return total(terms + self._projected(x, len(values)))

    def _projected(self, x: Tensor, vertex: int) -> list[Tensor]:
        return [self.projections[str(vertex)](x)] if 0 in self.sources[vertex] else []


def _cut(x: Tensor, width: int) -> Tensor:
    # Even a slice of everything costs a copy in the backward pass.
    return x if x.shape[1] == width else x[:, :width]


def _operation(name: str, width: int) -> nn.Module:
    match name:
        case "conv3x3":
            return _unit(width, width, 3)
        case "conv1x1":
            return _unit(width, width, 1)
        case "maxpool3x3":
            return MaxPool()
    raise ValueError(f"NAS-Bench-101 has no operation {name!r}")


def _unit(in_width: int, out_width: int, kernel: int) -> nn.Module:
    return nn.Sequential(*conv_norm(in_width, out_width, kernel), nn.ReLU(inplace=True))
