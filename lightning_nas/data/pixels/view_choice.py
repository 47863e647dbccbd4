"""Works out the view from the training images."""

from statistics import median_low, mode

import numpy as np

from lightning_nas.data.pixels.contrast import best_background, value_range
from lightning_nas.data.pixels.survey import Survey
from lightning_nas.data.pixels.view import WHITE, Resize, ValueRange, View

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
    ranges = [given_range] if given_range else _value_ranges(training, channels)
    return View(
        size
        or min(max(median_low(facts["size"].max(axis=1).tolist()), SMALLEST_SIZE), LARGEST_INFERRED_SIZE),
        channels,
        resize or ("pad" if _proportions_tell_classes(facts["size"], labels) else "stretch"),
        [list(map(float, pair)) for pair in ranges] or None,
        background,
    )


def _channels(facts: np.ndarray) -> int:
    """A second or fourth band is a channel, unless the images show it to be opacity."""
    bands, stored = facts["bands"], facts["stored_bands"]
    usual = mode(np.where(stored == 3, 1, stored).tolist())
    if usual in (2, 4):
        varies = bands == usual
        measured = (varies & ~facts["cut_out"]).any()
        if measured or (varies.mean() > 0.5 and (stored == usual).all()):
            return usual
    elif usual != 1:
        return usual
    return 3 if (bands >= 3).any() else 1


def _value_ranges(training: Survey, channels: int) -> ValueRange:
    """Empty for 8 bits. Empty too for floats up to 1 among whole numbers, as each kind has its own scale."""
    deep = training.rows(np.flatnonzero(training.facts["deep"]))
    floats = deep.facts["floats"]
    if not len(floats) or (floats.any() and not floats.all() and not (deep.extremes[floats] > 1).any()):
        return []
    bands = channels if (deep.facts["bands"] >= channels).any() else 1
    return [value_range(deep.extremes[:, band]) for band in range(bands)]


def _proportions_tell_classes(sizes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the class explains most of an image's proportions, which stretching would hide."""
    proportions = np.log(sizes[:, 0] / sizes[:, 1])
    typical = np.bincount(labels, proportions) / np.maximum(np.bincount(labels), 1)
    return bool(np.var(proportions - typical[labels]) < np.var(proportions) / 2 - 1e-4)
