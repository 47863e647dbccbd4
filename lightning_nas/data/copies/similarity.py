"""Groups the images that are copies of one picture: re-saved, resized or lightly augmented.

Two images are copies if, once aligned, they differ far less than either does from its look-alikes.
So the bar rises by itself among digits or solar cells, which all resemble each other.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from lightning_nas.data.copies.alignment import are_close, differences
from lightning_nas.data.copies.links import linked_groups
from lightning_nas.data.copies.neighbours import Neighbours, nearest_neighbours
from lightning_nas.data.copies.series import find_series

NEIGHBOURS = 18  # The nearest may be copies. The farthest quarter are taken to be mere look-alikes.
NEARNESS = 0.7  # A neighbour is compared if its distance is below this share of the last one's.
ALWAYS_COMPARED = 20_000  # So many of the nearest pairs are compared anyway, which takes under a second.
# The most that copies differ, as shares of their difference from the closest look-alike.
SHAPE_SHARE, DETAIL_SHARE = 0.08, 0.3
SAME_SCENE = 0.1  # Look-alikes whose detail differs by less show one scene.
ROUNDING = 1e-4  # Smaller differences say nothing.
FLAT = 4  # A thumbnail within this many grey levels shows no picture.
LARGEST_GROUP = 32  # distinct thumbnails


class Likeness(NamedTuple):
    """Two numbers for each image, below their count: one is equal for copies, and one within a series."""

    copies: np.ndarray
    series: np.ndarray


def find_copies(thumbnails: np.ndarray) -> np.ndarray:
    """Give each image a group number below `len(thumbnails)`, equal for copies of one picture."""
    return find_likeness(thumbnails).copies


def find_likeness(thumbnails: np.ndarray) -> Likeness:
    copies, series = np.arange(len(thumbnails)), np.arange(len(thumbnails))
    pictures = np.flatnonzero(np.ptp(thumbnails, axis=(1, 2)) > FLAT)
    # Sorting by content also makes the groups independent of the order of the files.
    digests = np.array([hashlib.sha256(thumbnails[image].tobytes()).digest() for image in pictures])
    _, firsts, identical = np.unique(digests, return_index=True, return_inverse=True)
    distinct = leaders = pictures[firsts]
    if len(distinct) > 1:
        neighbours = nearest_neighbours(thumbnails, distinct, min(NEIGHBOURS, len(distinct) - 1))
        labels = _small_groups(len(distinct), *_links(thumbnails, distinct, neighbours))
        leaders = distinct[np.unique(labels, return_index=True)[1]][labels]
        series[pictures] = distinct[find_series(thumbnails, distinct, neighbours)][identical]
    copies[pictures] = leaders[identical]
    return Likeness(copies, series)


def _links(thumbnails: np.ndarray, images: np.ndarray, neighbours: Neighbours) -> tuple[np.ndarray, ...]:
    """Return pairs of copies as places in `images`, and their differences as shares of their look-alikes'."""

    def compare(rows: np.ndarray, rank: int) -> np.ndarray:
        others = neighbours.indices[rows, rank]
        found = differences(thumbnails, images[rows], images[others], neighbours.orientations[rows, rank])
        return np.where(rows == others, 1, found.clip(0) + ROUNDING)

    count = neighbours.indices.shape[1]
    look_alikes = range(count - count // 4, count)
    # Each image's differences from its look-alikes, measured once they are needed.
    usual = np.full((3, len(images)), np.nan if look_alikes else 1.0)
    links, shares = np.empty((2, 0), int), np.empty(0)
    for rank, near in enumerate(_worth_comparing(neighbours.distances, look_alikes.start).T):
        pairs = _new_pairs(neighbours.indices[:, rank], near, linked_groups(len(images), links))
        found = compare(pairs[0], rank)
        close = are_close(found)
        pairs, found = pairs[:, close], found[:, close]
        if len(unknown := np.unique(pairs[np.isnan(usual[0, pairs])])):
            usual[:, unknown] = _closest(np.stack([compare(unknown, later) for later in look_alikes]))
        share = _shares(found, usual[:, pairs].min(1))
        copies = share < SHAPE_SHARE
        links, shares = np.hstack([links, pairs[:, copies]]), np.hstack([shares, share[copies]])
    return links, shares


def _worth_comparing(distances: np.ndarray, count: int) -> np.ndarray:
    distances = distances + 0.01  # Without this, rounding would make some of many equal images seem nearer.
    nearness = distances[:, :count] / distances[:, -1:]
    if nearness.size <= ALWAYS_COMPARED:
        return np.ones_like(nearness, bool)
    return nearness < max(NEARNESS, np.partition(nearness, ALWAYS_COMPARED, axis=None)[ALWAYS_COMPARED])


def _new_pairs(others: np.ndarray, chosen: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Pair the chosen images with their `others`, unless they are in one group or paired the other way."""
    rows = np.flatnonzero(chosen & (groups != groups[others]))
    pairs = np.stack([rows, others[rows]])
    return pairs[:, np.unique(pairs.min(0) * len(others) + pairs.max(0), return_index=True)[1]]


def _closest(found: np.ndarray) -> np.ndarray:
    """The least differences from look-alikes, but for one that stands out: that is a badly ranked copy."""
    ranked = np.sort(found, axis=0)
    least, second = ranked[0], ranked[min(1, len(ranked) - 1)]
    return np.where(least[0] < SHAPE_SHARE * second[0], second, least)


def _shares(found: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Within one scene a shift or a change at the rim makes another picture, so whole frames count there."""
    shapes, detail, frames = found / usual
    return np.where(detail < DETAIL_SHARE, np.where(usual[1] < SAME_SCENE, frames, shapes), np.inf)


def _small_groups(count: int, links: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A large group is a chain of look-alikes, so its weakest links are cut until it falls apart."""
    limit = SHAPE_SHARE
    while True:
        groups = linked_groups(count, links)
        oversized = np.bincount(groups)[groups[links[0]]] > LARGEST_GROUP
        if not oversized.any():
            return groups
        limit /= 4
        kept = ~oversized | (shares < limit)
        links, shares = links[:, kept], shares[kept]
