"""NATS-Bench's topology space, which is also NAS-Bench-201's."""

import itertools
import re
from functools import cache
from typing import NamedTuple

import numpy as np
from torch import nn

from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.networks.nats import topology_network
from lightning_nas.spaces.base import Architecture, Genomes, Space
from lightning_nas.spaces.graphs import Graphs
from lightning_nas.spaces.layer_sizes import batch_norm, classifier, residual_reduction, stages, stem, unit
from lightning_nas.task import Task

EDGE_OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
NONE, SKIP, CONV_1X1, CONV_3X3, POOL = range(5)
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
PATTERN = re.compile(re.escape(TEMPLATE).replace(r"\{\}", r"(\w+)"))
PLACE_VALUES = 5 ** np.arange(6)[::-1]

# With edges as vertices, one follows another if it starts at the node where the other ends.
_STARTS, _ENDS = np.transpose([(-1, 0), *EDGES, (3, 4)])
FOLLOWS = _ENDS[:, None] == _STARTS


class NatsTopology(Space):
    """Cells of four nodes, with one of five operations on each of the six edges.

    Args:
        width: Channels in the first stage.
        cells_per_stage: Cells in each stage.
    """

    name = "nats-topology"
    choices = np.full(len(EDGES), len(EDGE_OPERATIONS))
    operations = EDGE_OPERATIONS[1:]

    def __init__(self, width: int = 16, cells_per_stage: int = 5) -> None:
        require_positive(width=width, cells_per_stage=cells_per_stage)
        self.width = width
        self.cells_per_stage = cells_per_stage

    def read(self, text: str) -> Genomes:
        match = PATTERN.fullmatch(text)
        if not match:
            raise UserError(
                f"{text!r} is not a NatsTopology cell. Write {TEMPLATE.format(*'ABCDEF')} in quotes, "
                f"with each letter one of {', '.join(EDGE_OPERATIONS)}."
            )
        for name in match.groups():
            require(
                name in EDGE_OPERATIONS,
                f"{name!r} in {text!r} is not an operation. Use one of {', '.join(EDGE_OPERATIONS)}.",
            )
        return np.array([EDGE_OPERATIONS.index(name) for name in match.groups()])

    def write(self, genes: tuple[int, ...]) -> str:
        return TEMPLATE.format(*(EDGE_OPERATIONS[gene] for gene in genes))

    def graphs(self, genomes: Genomes) -> Graphs:
        return _graphs(genomes)

    def build(
        self, architecture: Architecture, num_classes: int = 10, in_channels: int = 3, image_size: int = 32
    ) -> nn.Module:
        operations = [EDGE_OPERATIONS[gene] for gene in architecture.genes]
        return topology_network(
            operations, self.width, self.cells_per_stage, num_classes, in_channels, image_size
        )

    def sizes(self, genomes: Genomes, task: Task) -> np.ndarray:
        maps = stages(self.width, task)
        per_edge = np.zeros((len(EDGE_OPERATIONS), 2), dtype=np.int64)
        per_edge[[CONV_1X1, CONV_3X3]] = sum(unit(width, width, [1, 3], side) for width, side in maps)
        reductions = sum(residual_reduction(width // 2, width, side) for width, side in maps[1:])
        head = batch_norm(maps[-1][0]) + classifier(maps[-1][0], task)
        return (
            stem(self.width, task) + reductions + head + self.cells_per_stage * per_edge[genomes].sum(axis=1)
        )

    def valid(self, genomes: Genomes) -> np.ndarray:
        return self.prune(genomes).sum(axis=1) > 0

    def prune(self, genomes: Genomes) -> Genomes:
        return _catalogue().pruned[genomes @ PLACE_VALUES]

    def equivalence_classes(self, genomes: Genomes) -> np.ndarray:
        return _catalogue().classes[genomes @ PLACE_VALUES]

    def isomorphs(self, genomes: Genomes) -> tuple[Genomes, np.ndarray]:
        pruned, classes, members = _catalogue()
        groups = [members[cell_class] for cell_class in classes[genomes @ PLACE_VALUES].tolist()]
        return pruned[np.concatenate(groups)], np.repeat(np.arange(len(genomes)), list(map(len, groups)))

    def encode(self, genomes: Genomes) -> np.ndarray:
        bits = self.prune(genomes)[:, :, None] == (SKIP, POOL, CONV_1X1, CONV_3X3)
        return bits.reshape(len(genomes), 4 * len(EDGES))


def unique_string(genes: tuple[int, ...]) -> str:
    """The benchmark's own canonical form: the output as a formula of the input."""
    terms: list[list[str]] = [["0"], [], [], []]
    for (start, end), gene in zip(EDGES, genes, strict=True):
        source = "+".join(sorted(terms[start]))
        if gene == NONE or source == "#":
            terms[end].append("#")
        else:
            terms[end].append(source if gene == SKIP else f"({source})@{EDGE_OPERATIONS[gene]}")
    return "+".join(sorted(terms[-1]))


def _graphs(genomes: Genomes) -> Graphs:
    present = np.pad(genomes != NONE, ((0, 0), (1, 1)), constant_values=True)
    return Graphs.pruned(FOLLOWS & present[:, :, None] & present[:, None, :], genomes - 1)


class _Catalogue(NamedTuple):
    pruned: Genomes
    classes: np.ndarray
    members: dict[int, list[int]]


@cache
def _catalogue() -> _Catalogue:
    """The space is small enough to prune and classify once, so that every later question is a look-up."""
    cells = np.array(list(itertools.product(range(len(EDGE_OPERATIONS)), repeat=len(EDGES))))
    pruned = cells * _graphs(cells).interior
    distinct, position = np.unique(pruned @ PLACE_VALUES, return_inverse=True)
    _, classes = np.unique([unique_string(genes) for genes in cells[distinct].tolist()], return_inverse=True)
    members: dict[int, list[int]] = {}
    for cell, cell_class in zip(distinct.tolist(), classes.tolist(), strict=True):
        members.setdefault(cell_class, []).append(cell)
    return _Catalogue(pruned, classes[position], members)
