"""A sheet of training images for each class, as the model gets them."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from lightning_nas.data import Images
from lightning_nas.data.listing.entries import escaped

TILES_IN_A_ROW, FEWEST_TILES_IN_A_ROW, MOST_TILES = 10, 3, 800
SMALLEST_TILE = 64
MOST_PIXELS = 16_000_000
"""Of the whole sheet. Only beyond this are its tiles smaller than the model's images."""
GAP, CAPTION = 4, 22
PAPER, INK = "#dde3e8", "#222222"
"""Neither white nor black, so that an image's own edges show."""


def draw_samples(data: Images) -> Image.Image:
    """A captioned row for each class. An image of several bands has a grey tile for each."""
    names, view = data.class_names, data.view
    tiles = int(np.clip(MOST_TILES // len(names), FEWEST_TILES_IN_A_ROW, TILES_IN_A_ROW))
    examples = data.examples(tiles if view.is_picture else max(tiles // view.channels, 1))
    rows = [_tiles(images.numpy()) for images in examples]
    longest = max(map(len, rows))
    side = min(
        view.size * math.ceil(SMALLEST_TILE / view.size), math.isqrt(MOST_PIXELS // (longest * len(rows)))
    )
    width, height = longest * (side + GAP) + 3 * GAP, CAPTION + side + GAP
    columns = max(round(math.sqrt(len(rows) * height / width)), 1)
    sheet = Image.new("RGB", (columns * width, math.ceil(len(rows) / columns) * height + GAP), PAPER)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 14)
    for position, (name, row) in enumerate(zip(names, rows, strict=True)):
        strip = _strip(name, row, side, font, (width, height))
        sheet.paste(strip, (position % columns * width, position // columns * height))
    return sheet


def _tiles(images: np.ndarray) -> list[Image.Image]:
    if images.shape[3] == 3:
        return [Image.fromarray(image) for image in images]
    return [Image.fromarray(band) for image in images for band in np.moveaxis(image, 2, 0)]


def _strip(
    name: str, tiles: Sequence[Image.Image], side: int, font: ImageFont.FreeTypeFont, size: tuple[int, int]
) -> Image.Image:
    strip = Image.new("RGB", size, PAPER)
    ImageDraw.Draw(strip).text((2 * GAP, GAP), escaped(name), INK, font)
    for position, tile in enumerate(tiles):
        corner = 2 * GAP + position * (side + GAP), CAPTION
        strip.paste(tile.resize((side, side), Image.Resampling.BOX), corner)
    return strip
