"""Architectures as graphs with operations on the vertices, a batch at a time."""

from typing import NamedTuple, Self

import numpy as np

ABSENT, INPUT, OUTPUT, FIRST_OPERATION = -1, 0, 1, 2


class Graphs(NamedTuple):
    """Edges lead from lower to higher vertices. The first vertex is the input and the last the output."""

    adjacency: np.ndarray
    """Booleans, (graphs, vertices, vertices). An absent vertex has no edges."""
    labels: np.ndarray
    """(graphs, vertices): ABSENT, INPUT, OUTPUT, or FIRST_OPERATION plus an index into `Space.operations`."""

    @classmethod
    def pruned(cls, adjacency: np.ndarray, operations: np.ndarray) -> Self:
        """Label the interior vertices with `operations`, and drop whatever lies on no input-output path."""
        live = live_vertices(adjacency)
        labels = np.empty(live.shape, dtype=np.int64)
        labels[:, 0], labels[:, -1] = INPUT, OUTPUT
        labels[:, 1:-1] = np.where(live[:, 1:-1], operations + FIRST_OPERATION, ABSENT)
        return cls(adjacency & live[:, :, None] & live[:, None, :], labels)

    @classmethod
    def chain(cls, operations: np.ndarray) -> Self:
        """Each row's operations, one after the other."""
        links = np.eye(operations.shape[1] + 2, k=1, dtype=bool)
        labels = np.pad(operations + FIRST_OPERATION, ((0, 0), (1, 1)), constant_values=(INPUT, OUTPUT))
        return cls(np.tile(links, (len(operations), 1, 1)), labels)

    @property
    def interior(self) -> np.ndarray:
        """Which of the vertices between input and output are present."""
        return self.labels[:, 1:-1] != ABSENT

    def operation_counts(self, operations: int) -> np.ndarray:
        return (self.labels[:, :, None] == FIRST_OPERATION + np.arange(operations)).sum(axis=1)


def live_vertices(adjacency: np.ndarray) -> np.ndarray:
    """Which vertices the input reaches and the output depends on."""
    vertices = adjacency.shape[-1]
    reaches = adjacency + np.eye(vertices, dtype=np.float32)
    for _ in range((vertices - 2).bit_length()):  # each squaring doubles the length of the paths covered
        reaches = reaches @ reaches
    return (reaches[:, 0, :] > 0) & (reaches[:, :, -1] > 0)
