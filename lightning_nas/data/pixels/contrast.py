"""The value range and the background that keep a data set's contrast."""

import numpy as np
from PIL import Image

from lightning_nas.data.pixels.view import WHITE

BACKGROUNDS = (WHITE, 0, 128)
"""In the order of preference."""
LEAST_CONTRAST = 24
"""In grey levels."""
RARE = 0.01
"""So small a share of the images decides nothing for the others."""
FILL_VALUES = (0, 1023, 4095, 16383, 65535, 32767, -32767, -32768, -999, -9999, -99999, -2000, -3024)
"""What cameras, maps and scanners write where they have measured nothing, or were saturated."""
MOST_PIXELS_MEASURED = 1_000_000
EXTREMES = 4


def extremes(values: np.ndarray) -> np.ndarray:
    """For each band: its lowest value, the lowest and highest that are surely content, and its highest."""
    step = int(np.ceil(np.sqrt(values[..., 0].size / MOST_PIXELS_MEASURED)))
    values = np.moveaxis(values[::step, ::step], 2, 0).astype(float, order="C")
    values[~(np.abs(values) < 1e30)] = np.nan
    content = np.where(np.isin(values, FILL_VALUES), np.nan, values)
    # A dead or hot pixel has no neighbour like it.
    pairs = content[:, :-1], content[:, 1:]
    lows = (np.fmin.reduce(each, (1, 2), initial=np.nan) for each in (values, np.maximum(*pairs)))
    highs = (np.fmax.reduce(each, (1, 2), initial=np.nan) for each in (np.minimum(*pairs), values))
    return np.column_stack([*lows, *highs])


def value_range(ends: np.ndarray) -> tuple[float, float]:
    """From one band's `extremes` in each image. Outliers are clipped if they would crush the content."""
    lowest, highest = np.fmin.reduce(ends[:, 0], initial=np.nan), np.fmax.reduce(ends[:, 3], initial=np.nan)
    if not lowest < highest:  # a constant or empty band
        return (lowest := float(np.nan_to_num(lowest))), lowest + max(abs(lowest), 1)
    content = ends[~np.isnan(ends[:, 1])]
    if len(content):
        low = np.quantile(content[:, 1], RARE, method="higher")
        high = np.quantile(content[:, 2], 1 - RARE, method="lower")
        if (width := high - low) > 0:
            lowest, highest = max(lowest, low - width), min(highest, high + width)
    return float(lowest), float(highest)


def visibility(image: Image.Image) -> np.ndarray:
    """The share of what the image shows that stands out from each of `BACKGROUNDS`. NaN if it is opaque."""
    if image.mode != "RGBA" or image.getchannel("A").getextrema()[0] == WHITE:
        return np.full(len(BACKGROUNDS), np.nan)
    pixels = np.asarray(image).reshape(-1, 4).astype(np.int16)
    colours, opacity = pixels[:, :3], pixels[:, 3]
    if not opacity.any():  # A blank canvas has nothing to hide, but a picture without opacity has.
        return np.full(len(BACKGROUNDS), float((colours == colours[0]).all()))
    stand_out = [np.abs(colours - grey).max(axis=1) >= LEAST_CONTRAST for grey in BACKGROUNDS]
    return np.average(stand_out, axis=1, weights=opacity)


def best_background(visibilities: np.ndarray) -> int | None:
    """The one that hides least of the worst images. None if each would hide most of some."""
    worst = np.quantile(np.nan_to_num(visibilities, nan=1), RARE, axis=0, method="lower")
    return BACKGROUNDS[worst.round(2).argmax()] if worst.max() >= 0.5 else None
