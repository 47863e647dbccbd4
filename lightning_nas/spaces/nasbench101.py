"""NAS-Bench-101's space. A genome is five operations, then the 21 edge bits of a seven-vertex graph."""

import itertools
import re
from functools import cache, lru_cache

import numpy as np
from torch import nn

from lightning_nas.errors import require, require_positive
from lightning_nas.networks.nasbench101 import nasbench101_network, vertex_widths
from lightning_nas.spaces.base import Architecture, Genomes, Space
from lightning_nas.spaces.graphs import Graphs, live_vertices
from lightning_nas.spaces.layer_sizes import classifier, stages, stem, unit
from lightning_nas.spaces.nasbench101_hash import official_hash
from lightning_nas.task import Task

OPERATIONS = ("conv3x3", "conv1x1", "maxpool3x3")
CONV_3X3, CONV_1X1, MAX_POOL = range(3)
VERTICES, INTERIOR, MAX_EDGES = 7, 5, 9
EDGES = list(itertools.combinations(range(VERTICES), 2))
SOURCES, TARGETS = np.transpose(EDGES)
ORDERS = np.array([(0, *order, VERTICES - 1) for order in itertools.permutations(range(1, VERTICES - 1))])
"""Every way to renumber the interior vertices: `ORDERS[i, v]` is the new number of vertex `v`."""
BACKWARDS = 2.0**40
PATTERN = re.compile(r"(\w+(,\w+){0,15})?:\d\d?-\d\d?(,\d\d?-\d\d?)*", re.ASCII)


class NasBench101(Space):
    """Cells of at most seven vertices and nine edges, with one of three operations on each vertex.

    Args:
        width: Channels in the first stage.
        cells_per_stage: Cells in each stage.
    """

    name = "nasbench101"
    choices = np.array([len(OPERATIONS)] * INTERIOR + [2] * len(EDGES))
    operations = OPERATIONS
    table_column = "hash"
    scoring_width = 16

    def __init__(self, width: int = 128, cells_per_stage: int = 3) -> None:
        require(width >= INTERIOR, f"width must be at least {INTERIOR}: that many vertices may share it.")
        require_positive(width=width, cells_per_stage=cells_per_stage)
        self.width = width
        self.cells_per_stage = cells_per_stage

    def read(self, text: str) -> Genomes:
        require(
            PATTERN.fullmatch(text),
            f"{text!r} is not a NasBench101 cell. Write the interior operations, a colon and the edges, "
            "as in conv3x3,maxpool3x3:0-1,0-3,1-2,2-3.",
        )
        names = re.findall(r"\w+", text.partition(":")[0])
        for name in names:
            require(name in OPERATIONS, f"{name!r} in {text!r} is no operation. Use {', '.join(OPERATIONS)}.")
        output = len(names) + 1
        adjacency = np.zeros((output + 1, output + 1), dtype=bool)
        for source, target in re.findall(r"(\d+)-(\d+)", text):
            require(
                int(source) < int(target) <= output,
                f"The edge {source}-{target} in {text!r} must lead from a lower vertex to a higher one, "
                f"between 0 (the input) and {output} (the output).",
            )
            adjacency[int(source), int(target)] = True

        live = np.flatnonzero(live_vertices(adjacency[None])[0])
        adjacency = adjacency[np.ix_(live, live)]
        require(len(live), f"No path in {text!r} leads from the input, 0, to the output, {output}: add one.")
        require(
            len(live) <= VERTICES and adjacency.sum() <= MAX_EDGES,
            f"{text!r} uses {len(live)} vertices and {adjacency.sum()} edges. "
            f"A cell may use {VERTICES} and {MAX_EDGES} at most: remove some.",
        )
        genome = np.zeros(len(self.choices), dtype=np.int64)
        genome[: len(live) - 2] = [OPERATIONS.index(names[vertex - 1]) for vertex in live[1:-1]]
        places = [*range(len(live) - 1), VERTICES - 1]
        for source, target in np.argwhere(adjacency):
            genome[INTERIOR + EDGES.index((places[source], places[target]))] = 1
        return genome

    def write(self, genes: tuple[int, ...]) -> str:
        operations, edges = _cell(genes)
        names = ",".join([OPERATIONS[operation] for operation in operations])
        return names + ":" + ",".join([f"{source}-{target}" for source, target in edges])

    def table_key(self, architecture: Architecture) -> str:
        return _hash(architecture.genes)

    def graphs(self, genomes: Genomes) -> Graphs:
        return Graphs.pruned(_adjacency(genomes), genomes[:, :INTERIOR])

    def build(
        self, architecture: Architecture, num_classes: int = 10, in_channels: int = 3, image_size: int = 32
    ) -> nn.Module:
        operations, edges = _cell(architecture.genes)
        adjacency = np.zeros((len(operations) + 2,) * 2, dtype=bool)
        adjacency[*np.transpose(edges)] = True
        names = [OPERATIONS[operation] for operation in operations]
        return nasbench101_network(
            adjacency, names, self.width, self.cells_per_stage, num_classes, in_channels, image_size
        )

    def sizes(self, genomes: Genomes, task: Task) -> np.ndarray:
        adjacency = self.graphs(genomes).adjacency
        operations = genomes[:, :INTERIOR]
        kernels = np.where(operations == CONV_3X3, 3, 1)
        total = stem(self.width, task)
        inputs = self.width
        for outputs, sides in stages(self.width, task):
            widths = vertex_widths(adjacency, outputs)[:, 1:-1]
            convolved = widths * (operations != MAX_POOL)
            projected = (widths * adjacency[:, 0, 1:-1]).sum(axis=1) + outputs * adjacency[:, 0, -1]
            total = total + self.cells_per_stage * unit(convolved, convolved, kernels, sides).sum(axis=1)
            total += unit(inputs, projected, 1, sides)
            total += (self.cells_per_stage - 1) * unit(outputs, projected, 1, sides)
            inputs = outputs
        return total + classifier(inputs, task)

    @property
    def mutation_rates(self) -> np.ndarray:
        return np.array([1 / INTERIOR] * INTERIOR + [1 / len(EDGES)] * len(EDGES))

    def valid(self, genomes: Genomes) -> np.ndarray:
        edges = _live_parts(genomes)[1].sum(axis=1)
        return (edges > 0) & (edges <= MAX_EDGES)

    def prune(self, genomes: Genomes) -> Genomes:
        live, edges = _live_parts(genomes)
        cleared = np.hstack([genomes[:, :INTERIOR] * live, edges])
        live_first = np.where(live, live.cumsum(axis=1), live.sum(axis=1)[:, None] + (~live).cumsum(axis=1))
        return _renumber(cleared, live_first)

    def equivalence_classes(self, genomes: Genomes) -> np.ndarray:
        return _codes(genomes).min(axis=1).astype(np.int64)

    def isomorphs(self, genomes: Genomes) -> tuple[Genomes, np.ndarray]:
        pruned = self.prune(genomes)
        moves_absent = ~_live_parts(pruned)[0] @ (np.arange(VERTICES) != ORDERS)[:, 1:-1].T
        rows, orders = np.nonzero((_codes(pruned) < BACKWARDS) & ~moves_absent)
        return _renumber(pruned[rows], ORDERS[orders, 1:-1]), rows

    def encode(self, genomes: Genomes) -> np.ndarray:
        """The 36 bits of NAS-EA-FA, in which the output directly follows the last interior vertex."""
        pruned = self.prune(genomes)
        live = _live_parts(pruned)[0]
        operations = (pruned[:, :INTERIOR, None] == (MAX_POOL, CONV_3X3, CONV_1X1)) & live[:, :, None]
        adjacency = _adjacency(pruned)
        into_output = adjacency[:, :, -1].copy()
        adjacency[:, :, -1] = False
        adjacency[np.arange(len(pruned)), :, live.sum(axis=1) + 1] = into_output
        return np.hstack([operations.reshape(len(pruned), 3 * INTERIOR), adjacency[:, SOURCES, TARGETS]])


def _adjacency(genomes: Genomes) -> np.ndarray:
    adjacency = np.zeros((len(genomes), VERTICES, VERTICES), dtype=bool)
    adjacency[:, SOURCES, TARGETS] = genomes[:, INTERIOR:]
    return adjacency


def _live_parts(genomes: Genomes) -> tuple[np.ndarray, np.ndarray]:
    """Which interior vertices, and which edges, lie on a path from the input to the output."""
    live = live_vertices(_adjacency(genomes))
    return live[:, 1:-1], genomes[:, INTERIOR:] * (live[:, SOURCES] & live[:, TARGETS])


def _cell(genes: tuple[int, ...]) -> tuple[tuple[int, ...], list[tuple[int, int]]]:
    """A pruned genome's operations and edges, with the output numbered right after the interior."""
    edges = list(itertools.compress(EDGES, genes[INTERIOR:]))
    output = edges[-1][0] + 1
    return genes[: output - 1], [(source, min(target, output)) for source, target in edges]


@lru_cache(maxsize=2**14)
def _hash(genes: tuple[int, ...]) -> str:
    return official_hash(*_cell(genes))


def _renumber(genomes: Genomes, new_numbers: np.ndarray) -> Genomes:
    """Give each row's interior vertices new numbers, which must keep every edge pointing forwards."""
    old = np.tile(np.arange(VERTICES), (len(genomes), 1))
    old[:, 1:-1] = new_numbers.argsort(axis=1) + 1
    rows = np.arange(len(genomes))[:, None]
    return np.hstack(
        [genomes[rows, old[:, 1:-1] - 1], _adjacency(genomes)[rows, old[:, SOURCES], old[:, TARGETS]]]
    )


def _codes(genomes: Genomes) -> np.ndarray:
    """Each cell as a number, under each of `ORDERS`. Orders that turn an edge round exceed `BACKWARDS`."""
    live, edges = _live_parts(genomes)
    return np.hstack([(genomes[:, :INTERIOR] + 1) * live, edges]).astype(float) @ _place_values()


@cache
def _place_values() -> np.ndarray:
    edge_values = np.full((VERTICES, VERTICES), BACKWARDS)
    edge_values[SOURCES, TARGETS] = 2.0 ** np.arange(len(EDGES))
    operation_values = 2.0 ** len(EDGES) * 4.0 ** (ORDERS[:, 1:-1] - 1)
    return np.hstack([operation_values, edge_values[ORDERS[:, SOURCES], ORDERS[:, TARGETS]]]).T
