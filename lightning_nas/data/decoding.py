"""From an image file to pixels. Training and an exported model's loader share this, so they see the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lightning_nas.errors import UserError

Image.init()
# Not all that Pillow knows: to read EPS, it would run Ghostscript.
FORMATS: list[str] = [
    name
    for name in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
    if name in Image.OPEN
]
_WHITE_OF_DEEP_MODE = {"I": 65535, "F": 1}


def read_image(path: str | Path, size: int, channels: int) -> np.ndarray:
    """Bytes as (row, column, channel): upright, the shorter side resized to `size`, centre-cropped."""
    with opened(path) as file:
        file.draft(None, (size, size))  # A JPEG is then decoded at down to an eighth of its size.
        ImageOps.exif_transpose(file, in_place=True)
        image = _on_white(_eight_bit(file)).convert("L" if channels == 1 else "RGB")
        image = ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)
    return np.array(image).reshape(size, size, channels)


def shorter_side(path: Path) -> int:
    with opened(path) as image:
        return min(image.size)


def is_grey(path: Path) -> bool:
    """Also true of a grey image that was saved in colour."""
    with opened(path) as image:
        if image.mode != "P" and Image.getmodebase(image.mode) == "L":
            return True
    pixels = read_image(path, 64, channels=3)
    return bool((pixels == pixels[..., :1]).all())


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. Whatever goes wrong with it becomes a `UserError` that names it."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            yield image
    except MemoryError:
        raise
    except Exception as error:  # A broken file can raise nearly anything.
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "broken, or in an unknown format" if unknown else getattr(error, "strerror", None) or error
        raise UserError(
            f"The image {path} cannot be read ({reason}). Replace it with a JPEG or PNG, or remove it."
        ) from error


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip 16-bit and floating-point values, not scale them."""
    white = _WHITE_OF_DEEP_MODE.get(image.mode.partition(";")[0])
    if white is None:
        return image
    values = np.asarray(image, dtype=np.float32)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values are not between 0 and {white}")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
