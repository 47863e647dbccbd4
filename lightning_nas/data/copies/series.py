"""Finds series: so many variants of one picture that they fill each other's lists of neighbours.

No look-alike is left to compare them with. They stand out as an island, from which no list leads away.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from lightning_nas.data.copies.alignment import are_close, differences
from lightning_nas.data.copies.neighbours import Neighbours

FOLLOWED = 10
"""How many of each image's neighbours must lie on its island."""
LARGEST_SERIES = 128


def find_series(thumbnails: np.ndarray, images: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """A number for each of `images`, equal within a series."""
    series = np.arange(len(images))
    if neighbours.indices.shape[1] < FOLLOWED:
        return series

    def match(rows: np.ndarray, rank: int | np.ndarray) -> np.ndarray:
        others, orientations = neighbours.indices[rows, rank], neighbours.orientations[rows, rank]
        return are_close(differences(thumbnails, images[rows], images[others], orientations))

    for island in _islands(neighbours.indices[:, :FOLLOWED]):
        if match(island, FOLLOWED - 1).mean() > 0.5:
            # With the odd variants that are no other's neighbour.
            on_island = np.isin(neighbours.indices, island)
            rows = np.flatnonzero(on_island.any(axis=1))
            matching = rows[match(rows, on_island[rows].argmax(axis=1))]
            series[np.isin(series, series[matching])] = island[0]
    return series


def _islands(nearest: np.ndarray) -> list[np.ndarray]:
    """The small sets of images that all lead to each other, and to no others."""
    count = len(nearest)
    starts = np.arange(count).repeat(FOLLOWED)
    graph = csr_array((np.ones(nearest.size, bool), (starts, nearest.ravel())), shape=(count, count))
    labels = connected_components(graph, connection="strong")[1]
    sizes = np.bincount(labels)
    closed = np.bincount(labels, (labels[nearest] != labels[:, None]).any(axis=1)) == 0
    chosen = np.flatnonzero(closed & (sizes > FOLLOWED) & (sizes <= LARGEST_SERIES))
    return [np.flatnonzero(labels == label) for label in chosen]
