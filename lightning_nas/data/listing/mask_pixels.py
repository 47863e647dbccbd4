"""Tells a mask from a photo by its pixels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from lightning_nas.data.pixels.decoding import opened
from lightning_nas.errors import UserError

_SIDE = 128
_FLAT_SHARE = 0.93
"""Below 1, because the outlines in a mask are often smoothed."""


class _Sample(NamedTuple):
    pixels: np.ndarray
    """As (row, column, channel), picked and not averaged, so that no new colours arise."""
    elongation: float
    lossy: bool


def is_flat(path: Path) -> bool:
    """Whether the image consists of areas of one colour each. A blank one does."""
    return _is_flat(_sample(path))


def is_mask_of(path: Path, photo_path: Path) -> bool:
    """Flat where the photo is not, of the photo's shape, and not the same picture in another format."""
    mask = _sample(path)
    if mask is None or not _is_flat(mask):
        return False
    if (photo := _sample(photo_path)) is None:  # Such as a TIFF with many bands.
        return True
    if _is_flat(photo) or abs(mask.elongation / photo.elongation - 1) > 0.02:
        return False
    blank = np.ptp(mask.pixels, axis=(0, 1)).max() == 0
    return bool(blank or np.abs(mask.pixels - photo.pixels).mean() > 12)


def _is_flat(sample: _Sample | None) -> bool:
    if sample is None:
        return False
    pixels = sample.pixels
    if sample.lossy:  # JPEG scatters the values around each outline.
        return bool(((pixels < 40) | (pixels > 215)).mean() > _FLAT_SHARE)
    colours = pixels @ 256.0 ** np.arange(pixels.shape[2])
    commonest = np.sort(np.unique(colours, return_counts=True)[1])[-8:]
    return bool(commonest.sum() / colours.size > _FLAT_SHARE)


def _sample(path: Path) -> _Sample | None:
    """None for a file that Pillow cannot read. Whether that is a fault is found when it is decoded."""
    try:
        with opened(path) as image:
            elongation, lossy = max(image.size) / min(image.size), image.format in ("JPEG", "MPO")
            image.draft(None, (4 * _SIDE, 4 * _SIDE))
            small = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
            if not small.mode.startswith(("I", "F")):
                small = Image.alpha_composite(Image.new("RGBA", small.size, "grey"), small.convert("RGBA"))
            return _Sample(np.atleast_3d(np.asarray(small, dtype=float))[..., :3], elongation, lossy)
    except UserError:
        return None
