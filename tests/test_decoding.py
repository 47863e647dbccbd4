import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from lightning_nas.data.decoding import read_image
from lightning_nas.errors import UserError

ORANGE = (200, 100, 0)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.new("L", (9, 20), 70), (70, 70, 70)),
        ("bits.png", Image.new("1", (9, 20), 1), (255, 255, 255)),
        ("palette.gif", Image.new("RGB", (9, 20), ORANGE).quantize(), ORANGE),
        ("clear.png", Image.new("RGBA", (9, 20), (0, 0, 0, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (9, 20), (0, 128)), (127, 127, 127)),
        ("print.jpg", Image.new("RGB", (90, 200), ORANGE).convert("CMYK"), ORANGE),
        ("deep.png", Image.new("I;16", (9, 20), 257 * 70), (70, 70, 70)),
        ("float.tif", Image.new("F", (9, 20), 0.2), (51, 51, 51)),
    ],
)
def test_each_mode_keeps_its_colour(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name, 8, 3)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, np.broadcast_to(expected, (8, 8, 3)), atol=2)
    assert read_image(tmp_path / name, 8, 1).shape == (8, 8, 1)


def test_a_photo_is_turned_upright_and_cropped_to_its_centre(tmp_path):
    upright = np.full((192, 64), 128, np.uint8)
    upright[64:96], upright[96:128] = 255, 0
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "photo.jpg", exif=exif)
    pixels = read_image(tmp_path / "photo.jpg", 16, 1)
    assert pixels[1:7].min() > 240
    assert pixels[9:15].max() < 15


def test_values_of_unknown_scale_are_refused(tmp_path):
    Image.new("F", (8, 8), 300).save(tmp_path / "depth.tif")
    with pytest.raises(UserError, match=r"depth\.tif.*between 0 and 1"):
        read_image(tmp_path / "depth.tif", 8, 1)


def test_decoding_needs_no_torch():
    code = "import sys, lightning_nas.data.decoding; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
