"""Copies among plain drawings, such as discs, arrows and glyphs.

Moved, turned or lit differently, one drawing matches another: a red disc a blue one, or a left arrow a right
one. So drawings are copies only if they match as they stand.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from lightning_nas.data.copies.links import linked_groups
from lightning_nas.data.copies.similarity import Likeness
from lightning_nas.data.copies.thumbnails import SIDE

EVEN, NEARLY_EVEN = 2, 6
"""The grey levels by which an area of one colour varies, and by which it does after JPEG."""
LEAST_CONTRAST, OUTLINE_WIDTH, MOST_TEXTURE = 24, 3, 0.01
BLOCK = 4
GREY_TOLERANCE, COLOUR_TOLERANCE = 8, 4
"""How much saving again changes the grey of a block of pixels, and the whole image's mean colour."""
LOOK_ALIKE_RANK, LOOK_ALIKE_SHARE = 8, 1 / 3
"""A copy is also at most this share as far away as the drawing that is so many places down the list."""
BATCH = 1024


def with_drawings_rejudged(
    found: Likeness, thumbnails: np.ndarray, mean_colour: Callable[[int], np.ndarray]
) -> Likeness:
    """`mean_colour` gives an image's red, green and blue. It is asked for few of them."""
    everything = np.arange(len(thumbnails))
    rows = _drawings(thumbnails, everything, NEARLY_EVEN)
    is_drawing = np.isin(everything, _drawings(thumbnails, rows, EVEN))
    copies, series = (
        np.where((np.bincount(groups, is_drawing) > np.bincount(groups) / 4)[groups], everything, groups)
        for groups in found
    )
    pairs = _copies_as_they_stand(thumbnails, rows, mean_colour)
    # Smooth photos are nearly even too, so one of a pair must be a true drawing.
    links = np.hstack([[everything, copies], pairs[:, is_drawing[pairs].any(axis=0)]])
    return Likeness(linked_groups(len(thumbnails), links), series)


def _drawings(thumbnails: np.ndarray, rows: np.ndarray, evenness: int) -> np.ndarray:
    """Those of the rows that show nothing but even areas and their outlines."""
    found = []
    for batch in np.array_split(rows, len(rows) // BATCH + 1):
        pixels = np.ascontiguousarray(np.moveaxis(thumbnails[batch], 0, 2))  # Images last is much faster.
        corners = pixels[1:, 1:], pixels[1:, :-1], pixels[:-1, 1:], pixels[:-1, :-1]
        plain = np.ptp(corners, axis=0) <= evenness
        for axis in [plain, plain.swapaxes(0, 1)] * OUTLINE_WIDTH:
            axis[1:] |= axis[:-1].copy()
            axis[:-1] |= axis[1:].copy()
        visible = np.ptp(pixels, axis=(0, 1)) >= LEAST_CONTRAST
        found.append(batch[visible & (plain.mean(axis=(0, 1)) >= 1 - MOST_TEXTURE)])
    return np.concatenate(found)


def _copies_as_they_stand(
    thumbnails: np.ndarray, rows: np.ndarray, mean_colour: Callable[[int], np.ndarray]
) -> np.ndarray:
    """Pairs of rows, as (2, pair). Distances are in tolerances, so that up to 1 is a match."""
    blocks = SIDE // BLOCK
    greys = thumbnails[rows].reshape(-1, blocks, BLOCK, blocks, BLOCK).mean(axis=(2, 4))
    greys = greys.reshape(-1, blocks**2) / GREY_TOLERANCE
    matched = KDTree(greys).query(greys, [2], p=np.inf, distance_upper_bound=1)[0][:, 0] < np.inf
    if not len(rows := rows[matched]):
        return np.empty((2, 0), int)
    points = np.hstack([greys[matched], np.array([mean_colour(row) for row in rows]) / COLOUR_TOLERANCE])
    distinct, firsts, places = np.unique(points, axis=0, return_index=True, return_inverse=True)
    distances, nearest = KDTree(distinct).query(
        distinct, LOOK_ALIKE_RANK + 1, p=np.inf, distance_upper_bound=1 / LOOK_ALIKE_SHARE
    )
    near = distances < np.minimum(LOOK_ALIKE_SHARE * distances[:, -1:], 1)
    leaders = rows[firsts]
    return np.hstack([[rows, leaders[places]], [leaders[near.nonzero()[0]], leaders[nearest[near]]]])
