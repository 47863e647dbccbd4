"""From links between pairs of images to groups."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def linked_groups(count: int, links: np.ndarray) -> np.ndarray:
    """A number for each image, the same for those that a chain of `links` joins. They are (2, link)."""
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
