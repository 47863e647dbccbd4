"""What the model sees of an image file. Training, `predict` and the ONNX file share one such view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from lightning_nas.data.pixels.decoding import decode
from lightning_nas.errors import UserError, require

Resize = Literal["stretch", "pad", "crop"]
ValueRange = Sequence[Sequence[float]]
"""The lowest and highest value of each channel, or one pair for all."""
Pixels = Image.Image | np.ndarray

WHITE = 255
LEAST_DECODED_SIDE = 512
"""At this side, a JPEG's reduced decoding hardly changes what the model sees."""
STRIP_PIXELS = 4_000_000
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class Span(NamedTuple):
    """Along one axis: how many of the image's central pixels are kept, and how many they become."""

    kept: int
    resized: int


@dataclass(frozen=True)
class View:
    size: int
    channels: int
    resize: Resize = "stretch"
    value_range: ValueRange | None = None
    """What deep images have for 0 and 255. With None, each has the whole scale of its type."""
    background: int | None = WHITE
    """The grey behind transparent parts and padding. With None, opacity is the last channel."""
    flip: bool = True
    """Whether training images are mirrored."""

    def read(self, path: str | Path, decoded: Pixels | None = None) -> np.ndarray:
        """Bytes as (row, column, channel). The file is opened only if it is not `decoded` yet."""
        pixels = decode(path, max(LEAST_DECODED_SIDE, 2 * self.size)).pixels if decoded is None else decoded
        try:
            return self.of(pixels)
        except UserError as error:
            raise UserError(f"The image {path} {error}") from None

    def of(self, pixels: Pixels) -> np.ndarray:
        if isinstance(pixels, np.ndarray) and pixels.shape == self.shape and not is_deep(pixels):
            return pixels
        height, width = size_of(pixels)
        rows, columns = (self.span(side, min(height, width), max(height, width)) for side in (height, width))
        if self.value_range is None and is_deep(pixels):
            _require_full_range(np.asarray(pixels))
        # Columns first and strip by strip, so that a huge image is never held twice.
        strips = [
            [_resized(layer, columns, Span(layer.height, layer.height)) for layer in self._layers(strip)]
            for strip in _strips(pixels)
        ]
        unchanged = Span(columns.resized, columns.resized)
        layers = [_resized(_stacked(pieces), unchanged, rows) for pieces in zip(*strips, strict=True)]
        square = np.full(self.shape, self.background or 0, np.uint8)
        top, left = (self.size - rows.resized) // 2, (self.size - columns.resized) // 2
        square[top : top + rows.resized, left : left + columns.resized] = np.dstack(
            list(map(np.asarray, layers))
        )
        return square

    def span(self, side: int, shorter: int, longer: int) -> Span:
        """How one side of an image is fitted into the square."""
        if self.resize == "pad":
            return Span(side, (self.size * side + longer - 1) // longer)
        return Span(shorter if self.resize == "crop" else side, self.size)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.channels

    @property
    def is_picture(self) -> bool:
        """Whether the channels are a grey or colour picture, not a list of bands."""
        return self.channels in (1, 3)

    def __str__(self) -> str:
        shape = {
            "stretch": "the whole image, stretched to {0} x {0} pixels",
            "pad": "the whole image, padded to {0} x {0} pixels",
            "crop": "the central square, at {0} x {0} pixels",
        }
        parts = [shape[self.resize].format(self.size)]
        parts.append({1: "grey", 3: "colour"}.get(self.channels, f"{self.channels} bands"))
        if self.value_range:
            low, high = np.min(self.value_range), np.max(self.value_range)
            parts.append(f"values from {low:.6g} to {high:.6g}")
        if self.background is None:
            parts.append("opacity as the last band")
        elif self.background != WHITE and self.is_picture:
            parts.append(f"on a background of {self.background} (0 is black)")
        return "; ".join([*parts, "mirrored in training" if self.flip else "not mirrored"])

    def _layers(self, pixels: Pixels) -> Sequence[Image.Image]:
        """The view's channels at the image's own size: one 8-bit picture, or a grey one for each band."""
        bands = len(pixels.getbands()) if isinstance(pixels, Image.Image) else pixels.shape[2]
        as_they_are = not self.is_picture and self.background is not None
        if bands != self.channels if as_they_are else bands not in MODES:
            raise UserError(
                f"has {bands} band{'s' * (bands > 1)}, but the training images have {self.channels}. "
                "Save it as they are saved, or leave it out."
            )
        if isinstance(pixels, np.ndarray):
            values = self._eight_bit(pixels)
            if as_they_are:
                return [Image.fromarray(band) for band in np.moveaxis(values, 2, 0)]
            pixels = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        if not self.is_picture:
            return pixels.convert(MODES[self.channels]).split()
        if pixels.has_transparency_data:
            pixels = on_background(pixels, self.background)
        return [pixels if pixels.mode == MODES[self.channels] else pixels.convert(MODES[self.channels])]

    def _eight_bit(self, values: np.ndarray) -> np.ndarray:
        if not is_deep(values):
            return values
        full_range = [[0, full_value(values)]]
        if self.is_picture and values.shape[2] in (2, 4):
            return np.dstack([self._eight_bit(values[..., :-1]), scaled(values[..., -1:], full_range)])
        return scaled(values, self.value_range or full_range)


def scaled(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Bytes, in which the range runs from 0 to 255. What is not a number becomes 0."""
    low, high = np.transpose(value_range)
    return np.nan_to_num((values.clip(low, high) - low) * 255 / (high - low)).round().astype(np.uint8)


def on_background(image: Image.Image, grey: int | None) -> Image.Image:
    """Opaque RGBA. Where no grey suits, the background is black."""
    return Image.alpha_composite(Image.new("RGBA", image.size, (grey or 0,) * 3), image.convert("RGBA"))


def full_value(values: np.ndarray) -> int:
    """What stands for white, or for opaque, in a file that uses its whole scale."""
    return 1 if values.dtype.kind == "f" else 65535 if is_deep(values) else WHITE


def is_deep(pixels: Pixels) -> bool:
    return isinstance(pixels, np.ndarray) and pixels.dtype != np.uint8


def size_of(pixels: Pixels) -> tuple[int, int]:
    return (pixels.height, pixels.width) if isinstance(pixels, Image.Image) else pixels.shape[:2]


def _strips(pixels: Pixels) -> Iterator[Pixels]:
    height, width = size_of(pixels)
    rows = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        if isinstance(pixels, np.ndarray):
            yield pixels[top : top + rows]
        else:
            yield pixels if rows >= height else pixels.crop((0, top, width, min(top + rows, height)))


def _stacked(strips: Sequence[Image.Image]) -> Image.Image:
    return strips[0] if len(strips) == 1 else Image.fromarray(np.vstack(list(map(np.asarray, strips))))


def _resized(layer: Image.Image, columns: Span, rows: Span) -> Image.Image:
    if layer.size != (columns.kept, rows.kept):
        left, top = (layer.width - columns.kept) // 2, (layer.height - rows.kept) // 2
        layer = layer.crop((left, top, left + columns.kept, top + rows.kept))
    size = columns.resized, rows.resized
    return layer if layer.size == size else layer.resize(size, Image.Resampling.BILINEAR)


def _require_full_range(values: np.ndarray) -> None:
    """Without a range of its own, a deep image would be clipped or turn nearly black."""
    low, high, white = values.min(), values.max(), full_value(values)
    require(
        low >= 0 and white / 16 < high <= white,
        f"has values from {low:.6g} to {high:.6g}, but the training images are of another depth, so its "
        "scale is unknown. Save it as they are saved.",
    )
