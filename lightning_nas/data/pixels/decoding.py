"""From an image file to all the values that it holds, upright."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from lightning_nas.errors import UserError, require

Image.init()
# Not all that Pillow knows: to read EPS, it would run Ghostscript.
FORMATS: list[str] = [
    name
    for name in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
    if name in Image.OPEN
]
MOST_PIXELS = 500_000_000
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_limits_lock = threading.Lock()
_former_limits: list[int | None] = []


class Picture(NamedTuple):
    pixels: Image.Image | np.ndarray
    """An 8-bit image, or else the bands that Pillow cannot hold, as (row, column, band)."""
    full_size: tuple[int, int]
    """The height and width, before any reduced decoding."""


def decode(path: str | Path, least_side: int) -> Picture:
    """A large JPEG is decoded at down to an eighth of its size, but not below `least_side`."""
    with _reading(path) as file:
        if (bands := _tiff_bands(file)) is not None:
            return Picture(bands, bands.shape[:2])
        image = Image.open(file, formats=FORMATS)
        full_size = image.height, image.width
        image.draft(None, (least_side, least_side))
        _check_size(image.width * image.height)
        if (bands := _deep_colour(image, file)) is not None:
            return Picture(bands, full_size)
        stored_size = image.size
        ImageOps.exif_transpose(image, in_place=True)
        deep = image.mode.startswith(("I", "F"))
        pixels = np.atleast_3d(np.asarray(image)) if deep else image
        return Picture(pixels, full_size if image.size == stored_size else full_size[::-1])


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """The image as Pillow sees it, not yet decoded."""
    with _reading(path) as file:
        yield Image.open(file, formats=FORMATS)


def is_image(path: Path) -> bool:
    """By its content, since downloads often have an odd extension, or none."""
    try:
        with _reading(path) as file:
            return _is_tiff(file) or bool(Image.open(file, formats=FORMATS))
    except UserError:
        return False


@contextmanager
def _reading(path: str | Path) -> Iterator[BinaryIO]:
    """Whatever goes wrong with the file becomes a `UserError` that names it."""
    try:
        with open(path, "rb") as file, _without_pillows_limit():  # noqa: PTH123 (a Path takes longer)
            yield file
    except MemoryError:
        raise
    except UserError as error:
        raise UserError(f"The image {path} {error}") from None
    except Exception as error:  # A broken file can raise nearly anything.
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "broken, or in an unknown format" if unknown else getattr(error, "strerror", None) or error
        raise UserError(
            f"The image {path} cannot be read ({reason}). Replace it with a JPEG or PNG, or remove it."
        ) from error


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Pillow warns at 89 megapixels, even of a JPEG that is read small. The last thread out restores that."""
    with _limits_lock:
        _former_limits.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = None
    try:
        yield
    finally:
        with _limits_lock:
            Image.MAX_IMAGE_PIXELS = _former_limits.pop()


def _deep_colour(image: ImageFile.ImageFile, file: BinaryIO) -> np.ndarray | None:
    """The values of a colour image with more than 8 bits, which Pillow would cut down to 8."""
    if image.mode not in ("RGB", "RGBA", "LA"):
        return None
    arguments: Any = image.tile[0].args if image.tile else None
    if image.format == "PNG" and ";16" in arguments:
        return imagecodecs.png_decode(_first_bytes(file))
    if image.format == "JPEG2000" and (values := imagecodecs.jpeg2k_decode(_first_bytes(file))).itemsize > 1:
        return values
    if image.format == "PPM" and image.tile[0].codec_name == "ppm" and arguments[-1] > 255:
        values = np.frombuffer(
            _first_bytes(file), ">u2", 3 * image.width * image.height, image.tile[0].offset
        )
        return values.reshape(image.height, image.width, 3)
    return None


def _tiff_bands(file: BinaryIO) -> np.ndarray | None:
    """Every band of a TIFF's first frame. Palettes, inks and single bits are left to Pillow."""
    if not _is_tiff(file):
        return None
    with tifffile.TiffFile(file) as tiff:
        page = tiff.series[0].keyframe
        _check_size(page.imagewidth * page.imagelength)
        plain = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if page.photometric not in plain or page.bitspersample < 8:
            return None
        require(
            page.sampleformat < tifffile.SAMPLEFORMAT.COMPLEXINT, "has complex values. Save their magnitude."
        )
        values = _first_frame(tiff)
        orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
    return _upright(np.atleast_3d(values), orientation)


def _first_frame(tiff: tifffile.TiffFile) -> np.ndarray:
    """With its bands last. Axes are named as in tifffile: Samples, Channels, Images, and Q for unknown."""
    series = tiff.series[0]
    page, axes, shape = series.keyframe, series.get_axes(squeeze=True), series.get_shape(squeeze=True)
    if axes == "QYX":  # An array with no word on its axes. Its bands are beside the square, or else fewer.
        values = series.asarray().reshape(shape)
        bands_first = shape[1] == shape[2] or (shape[0] != shape[1] and shape[0] < shape[2])
        return np.moveaxis(values, 0, 2) if bands_first else values
    # Plain pages of 8 bits are a scanned document's. Deeper ones were measured.
    if axes.endswith(("CYX", "SYX")) or (axes == "IYX" and page.bitspersample > 8):
        pages = slice(shape[-3] // page.samplesperpixel)
        return np.moveaxis(tiff.asarray(key=pages, series=series).reshape(shape[-3:]), 0, 2)
    values = page.asarray().reshape(page.shaped)  # as (plane, depth, row, column, sample)
    return np.dstack(list(values[:, 0])) if len(values) > 1 else values[0, 0]


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _check_size(pixels: int) -> None:
    require(
        pixels <= MOST_PIXELS,
        f"has {pixels / 1e6:,.0f} megapixels, and at most {MOST_PIXELS / 1e6:.0f} are read. Save it smaller.",
    )


def _is_tiff(file: BinaryIO) -> bool:
    return _first_bytes(file, 4) in _TIFF_SIGNATURES


def _first_bytes(file: BinaryIO, count: int = -1) -> bytes:
    file.seek(0)
    content = file.read(count)
    file.seek(0)
    return content
