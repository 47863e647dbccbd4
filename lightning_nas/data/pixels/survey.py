"""A first look at every image, from which the split and the view are decided."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageStat

from lightning_nas.data.copies import thumbnails
from lightning_nas.data.copies.drawings import with_drawings_rejudged
from lightning_nas.data.copies.similarity import find_likeness
from lightning_nas.data.pixels.contrast import (
    BACKGROUNDS,
    EXTREMES,
    best_background,
    extremes,
    value_range,
    visibility,
)
from lightning_nas.data.pixels.decoding import decode
from lightning_nas.data.pixels.parallel import map_files
from lightning_nas.data.pixels.view import Pixels, full_value, is_deep, on_background, scaled, size_of

SKETCH_SIDE = 128
MOST_BYTES_KEPT = 2**28


class Facts(NamedTuple):
    """What is known of one image."""

    checksum: bytes
    size: tuple[int, int]
    bands: int
    """The opacity of a TIFF or of a deep image counts as one."""
    stored_bands: int
    """Also those that add nothing."""
    cut_out: bool
    """Whether a second or fourth band is mostly empty or full, as opacity is."""
    deep: bool
    floats: bool
    visibility: np.ndarray
    """For each of `BACKGROUNDS`. NaN for an opaque image."""


FACTS = np.dtype(
    [
        ("checksum", "S16"),
        ("size", "<i4", 2),
        ("bands", "<i4"),
        ("stored_bands", "<i4"),
        ("cut_out", "?"),
        ("deep", "?"),
        ("floats", "?"),
        ("visibility", "<f4", len(BACKGROUNDS)),
    ]
)


class Survey(NamedTuple):
    """A row for each image."""

    facts: np.ndarray
    extremes: np.ndarray
    """As (image, band, extreme). NaN for 8-bit images, and for the bands that an image lacks."""
    copies: np.ndarray
    """Equal for the copies of one picture."""
    series: np.ndarray
    """Equal for the many variants of one picture, or the frames of one scene."""

    @classmethod
    def of(cls, paths: Sequence[Path], kept: dict[Path, np.ndarray]) -> Self:
        """Small, plain images are put into `kept`, because opening them again is most of decoding them."""
        facts, deep, room = np.empty(len(paths), FACTS), {}, MOST_BYTES_KEPT
        small = np.empty((len(paths), *thumbnails.SHAPE), np.uint8)
        for row, look in enumerate(map_files(_look_at, paths, "Looking at images")):
            facts[row], small[row] = look.facts, look.thumbnail
            if look.extremes is not None:
                deep[row] = look.extremes
            if look.whole is not None and (room := room - look.whole.nbytes) > 0:
                kept[paths[row]] = look.whole
        table = np.full((len(paths), max(map(len, deep.values()), default=0), EXTREMES), np.nan)
        for row, ends in deep.items():
            table[row, : len(ends)] = ends
        likeness = with_drawings_rejudged(find_likeness(small), small, lambda row: _mean_colour(paths[row]))
        return cls(facts, table, *likeness)

    def rows(self, chosen: np.ndarray) -> Self:
        return type(self)(*(column[chosen] for column in self))


class _Look(NamedTuple):
    facts: Facts
    extremes: np.ndarray | None
    thumbnail: np.ndarray
    whole: np.ndarray | None


def _look_at(path: Path) -> _Look:
    pixels, size = decode(path, SKETCH_SIDE)
    ends = extremes(np.asarray(pixels)) if is_deep(pixels) else None
    sketch = _sketch(pixels, ends)
    values = pixels if isinstance(pixels, np.ndarray) else np.atleast_3d(np.asarray(sketch))[..., :3]
    bands = _bands(values), values.shape[2], _is_cut_out(values)
    checksum = hashlib.sha256(path.read_bytes()).digest()[:16]
    facts = Facts(checksum, size, *bands, ends is not None, values.dtype.kind == "f", visibility(sketch))
    whole = values if sketch is pixels and sketch.mode != "RGBA" and max(size) <= SKETCH_SIDE else None
    return _Look(facts, ends, thumbnails.thumbnail(_opaque(sketch, facts.visibility)), whole)


def _mean_colour(path: Path) -> np.ndarray:
    pixels = decode(path, SKETCH_SIDE).pixels
    sketch = _sketch(pixels, extremes(np.asarray(pixels)) if is_deep(pixels) else None)
    return np.array(ImageStat.Stat(_opaque(sketch, visibility(sketch)).convert("RGB")).mean)


def _opaque(sketch: Image.Image, visibilities: np.ndarray) -> Image.Image:
    return on_background(sketch, best_background(visibilities[None])) if sketch.mode == "RGBA" else sketch


def _sketch(pixels: Pixels, ends: np.ndarray | None) -> Image.Image:
    """An 8-bit picture of modest size, as L, RGB or RGBA. A deep image is given its own range."""
    height, width = size_of(pixels)
    step = max(min(height, width) // (4 * SKETCH_SIDE), 1)
    if isinstance(pixels, np.ndarray):
        values = pixels[::step, ::step]
        if ends is not None:
            values = scaled(values, [value_range(band[None]) for band in ends])
        if values.shape[2] == 3 or (values.shape[2] == 4 and ends is None):
            pixels = Image.fromarray(values)
        else:
            pixels = Image.fromarray(values.mean(axis=2).round().astype(np.uint8))
    elif step > 1:
        pixels = pixels.resize((width // step, height // step), Image.Resampling.NEAREST)
    mode = "RGBA" if pixels.has_transparency_data else "L" if pixels.mode in ("1", "L") else "RGB"
    return pixels if pixels.mode == mode else pixels.convert(mode)


def _is_cut_out(values: np.ndarray) -> bool:
    if values.shape[2] not in (2, 4):
        return False
    last = values[..., -1]
    return bool(((last == 0) | (last == full_value(values))).mean() > 0.5)


def _bands(values: np.ndarray) -> int:
    """Less those that add nothing: an opacity that is full everywhere, and the repeats of a grey."""
    count = values.shape[2]
    if count in (2, 4) and (values[..., -1] == full_value(values)).all():
        count -= 1
    return 1 if count == 3 and all((values[..., 0] == values[..., band]).all() for band in (1, 2)) else count
