"""Works out the view from the training images."""

from statistics import median_low, mode

import numpy as np

from lightning_nas.data.pixels.contrast import best_background, value_range
from lightning_nas.data.pixels.survey import Survey
from lightning_nas.data.pixels.view import WHITE, Resize, View

SMALLEST_SIZE, LARGEST_INFERRED_SIZE = 8, 224


def choose_view(
    training: Survey,
    labels: np.ndarray,
    size: int | None,
    resize: Resize | None,
    given_range: tuple[float, float] | None,
    background: int | None,
) -> View:
    """What is given is kept. Mirroring is decided afterwards, on the pixels of this view."""
    facts = training.facts
    channels = _channels(facts)
    if background is None:
        background = best_background(facts["visibility"]) if channels in (1, 3) else WHITE
    if background is None:
        channels += 1
    deep = training.extremes[facts["deep"]]
    only_grey = not (facts["bands"][facts["deep"]] >= channels).any()
    bands = range(0 if not len(deep) else 1 if only_grey else channels)
    ranges = [given_range] if given_range else [value_range(deep[:, band]) for band in bands]
    return View(
        size
        or min(max(median_low(facts["size"].max(axis=1).tolist()), SMALLEST_SIZE), LARGEST_INFERRED_SIZE),
        channels,
        resize or ("pad" if _proportions_tell_classes(facts["size"], labels) else "stretch"),
        [list(map(float, pair)) for pair in ranges] or None,
        background,
    )


def _channels(facts: np.ndarray) -> int:
    """Bands count if most images have them. Among pictures, a stray second or fourth band is opacity."""
    bands = facts["bands"]
    usual = mode(np.where(bands == 3, 1, bands).tolist())
    return usual if usual != 1 else 3 if (bands >= 3).any() else 1


def _proportions_tell_classes(sizes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the class explains most of an image's proportions, which stretching would hide."""
    proportions = np.log(sizes[:, 0] / sizes[:, 1])
    typical = np.bincount(labels, proportions) / np.maximum(np.bincount(labels), 1)
    return bool(np.var(proportions - typical[labels]) < np.var(proportions) / 2 - 1e-4)
