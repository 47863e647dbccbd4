"""NATS-Bench's topology space, which is also NAS-Bench-201's."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

from lightning_nas.networks.nats import cell_edges
from lightning_nas.networks.skeleton import Sides
from lightning_nas.spaces.base import Genomes
from lightning_nas.spaces.edge_space import EdgeSpace
from lightning_nas.spaces.layer_sizes import unit

EDGE_OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
NONE, SKIP, CONV_1X1, CONV_3X3, POOL = range(5)
NODES = 4
EDGES = cell_edges(NODES)
PLACE_VALUES = 5 ** np.arange(6)[::-1]


class NatsTopology(EdgeSpace):
    """Cells of four nodes, with one of five operations on each of the six edges.

    Args:
        width: Channels in the first stage.
        cells_per_stage: Cells in each stage.
    """

    name = "nats-topology"

    def __init__(self, width: int = 16, cells_per_stage: int = 5) -> None:
        super().__init__({name: name for name in EDGE_OPERATIONS}, NODES, width, cells_per_stage)

    def operation_sizes(self, channels: int, sides: Sides) -> np.ndarray:
        sizes = np.zeros((len(EDGE_OPERATIONS), 2), dtype=np.int64)
        sizes[[CONV_1X1, CONV_3X3]] = unit(channels, channels, [1, 3], sides)
        return sizes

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


class _Catalogue(NamedTuple):
    pruned: Genomes
    classes: np.ndarray
    members: dict[int, list[int]]


@cache
def _catalogue() -> _Catalogue:
    """The space is small enough to prune and classify once, so that every later question is a look-up."""
    cells = np.array(list(itertools.product(range(len(EDGE_OPERATIONS)), repeat=len(EDGES))))
    pruned = EdgeSpace.prune(NatsTopology(), cells)
    distinct, position = np.unique(pruned @ PLACE_VALUES, return_inverse=True)
    _, classes = np.unique([unique_string(genes) for genes in cells[distinct].tolist()], return_inverse=True)
    members: dict[int, list[int]] = {}
    for cell, cell_class in zip(distinct.tolist(), classes.tolist(), strict=True):
        members.setdefault(cell_class, []).append(cell)
    return _Catalogue(pruned, classes[position], members)
