"""The small grey picture by which copies of an image are recognised."""

import numpy as np
from PIL import Image

SIDE = 32
SHAPE = (SIDE, SIDE)


def thumbnail(image: Image.Image) -> np.ndarray:
    """Squeeze a whole 8-bit "L" or "RGB" image into a grey square, so that stretched copies match too."""
    return np.asarray(image.convert("L").resize(SHAPE, Image.Resampling.BICUBIC))
