"""Structural features of an architecture's graph, after Kadlecová et al. (2024), for any surrogate."""

import itertools
from functools import cache
from typing import Literal

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes, Graphs
from lightning_nas.spaces.graphs import FIRST_OPERATION

Group = Literal["counts", "shortest", "fewest", "size", "naswt", "degrees", "pairs", "encoding"]
MOST_OPERATIONS_FOR_ALL_SUBSETS = 4
MOST_KINDS_FOR_PAIRS = 24


def feature_groups(problem: Problem, genomes: Genomes, naswt: bool = False) -> dict[Group, np.ndarray]:
    """Blocks of columns, with a row for each architecture.

    For each subset of the space's operations: how many vertices it has (counts), the shortest input-output
    path that keeps within it (shortest), the fewest of its vertices on any input-output path (fewest), and
    how many of them touch the input and the output (degrees). Then the logarithms of parameters and FLOPs
    (size), the edges between each two kinds of vertex (pairs), the space's own bits (encoding), and on
    request the NASWT score.
    """
    space = problem.space
    graphs = space.graphs(genomes)
    edges = graphs.adjacency.astype(np.float32)
    kinds = (graphs.labels[:, :, None] == np.arange(FIRST_OPERATION + len(space.operations))).astype(
        np.float32
    )
    members = kinds @ _subsets(len(space.operations))  # graphs, vertices, subsets
    outsiders = (graphs.labels >= FIRST_OPERATION)[:, :, None] - members
    paired = kinds if kinds.shape[2] <= MOST_KINDS_FOR_PAIRS else kinds[:, :, :0]  # their number is a square
    too_long = graphs.labels.shape[1] - 2
    groups: dict[Group, np.ndarray] = {
        "counts": members.sum(axis=1),
        "shortest": np.minimum(_cheapest_path(graphs, members + too_long * outsiders), too_long),
        "fewest": _cheapest_path(graphs, members),
        "degrees": np.hstack([(edges[:, None, 0] @ members)[:, 0], (edges[:, None, :, -1] @ members)[:, 0]]),
        "size": np.log(problem.sizes(genomes)),
        "pairs": (paired.transpose(0, 2, 1) @ edges @ paired).reshape(len(genomes), paired.shape[2] ** 2),
        "encoding": space.encode(genomes),
    }
    if naswt and problem.naswt:
        groups["naswt"] = np.maximum(problem.naswt(genomes), 0)[:, None]
    return groups


def structure(problem: Problem, genomes: Genomes) -> np.ndarray:
    """All the groups of features, side by side."""
    return np.hstack(list(feature_groups(problem, genomes).values()), dtype=np.float32)


def _cheapest_path(graphs: Graphs, costs: np.ndarray) -> np.ndarray:
    """For each subset, the least that the vertices on a path from input to output cost."""
    barred = np.where(graphs.adjacency, 0, np.float32(np.inf)).transpose(2, 1, 0)[..., None]
    costs = costs.transpose(1, 0, 2)
    totals = np.zeros(costs.shape, dtype=np.float32)
    for vertex in range(1, len(costs)):
        totals[vertex] = (totals[:vertex] + barred[vertex, :vertex]).min(axis=0) + costs[vertex]
    return totals[-1]


@cache
def _subsets(operations: int) -> np.ndarray:
    """Whether each kind of vertex belongs to each subset."""
    if operations <= MOST_OPERATIONS_FOR_ALL_SUBSETS:
        subsets = np.array(list(itertools.product([0, 1], repeat=operations))[1:]).T
    else:  # each one alone, and each run from the first, which suits ordered operations such as widths
        subsets = np.hstack([np.eye(operations), np.tri(operations).T[:, 1:]])
    return np.pad(subsets.astype(np.float32), ((FIRST_OPERATION, 0), (0, 0)))
