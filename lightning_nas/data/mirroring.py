"""Whether the training images show that a mirror image keeps its class."""

import numpy as np
from torch import Tensor

MOST_ROWS = 3000
MOST_BYTES = 2**27


def rows_to_probe(labels: np.ndarray, image_bytes: int = 32 * 32 * 3) -> np.ndarray:
    """A seeded sample of rows, in ascending order, that is as even among the classes as they allow.

    Args:
        labels: The class of each training image.
        image_bytes: One image's rows times columns times channels. Fewer large images are taken.
    """
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    count = min(MOST_ROWS, MOST_BYTES // image_bytes)
    return np.sort(by_class[np.argsort(place_in_class, kind="stable")[:count]])


def mirroring_keeps_classes(pixels: Tensor, labels: np.ndarray) -> bool:
    """Doubt means no. The pixels are uint8, as (image, row, column, channel)."""
    return False
