"""What the model sees of each kind of file, and how that is chosen from the training images."""

import subprocess
import sys
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from pictures import KINDS, eight, stripes, write_classes
from PIL import Image

from lightning_nas.data import ImageFolder
from lightning_nas.data.pixels.view import View
from lightning_nas.errors import UserError

ORANGE = (200, 100, 0)
RNG = np.random.default_rng(0)


def ready(root, **settings):
    data = ImageFolder(root, **settings)
    data.setup()
    return data


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.new("L", (9, 20), 70), (70, 70, 70)),
        ("bits.png", Image.new("1", (9, 20), 1), (255, 255, 255)),
        ("bits.tif", Image.new("1", (9, 20), 1), (255, 255, 255)),
        ("palette.gif", Image.new("RGB", (9, 20), ORANGE).quantize(), ORANGE),
        ("palette.tif", Image.new("RGB", (9, 20), ORANGE).quantize(), ORANGE),
        ("clear.png", Image.new("RGBA", (9, 20), (0, 0, 0, 0)), (255, 255, 255)),
        ("clear.tif", Image.new("RGBA", (9, 20), (0, 0, 0, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (9, 20), (0, 128)), (127, 127, 127)),
        ("print.jpg", Image.new("RGB", (90, 200), ORANGE).convert("CMYK"), ORANGE),
        ("print.tif", Image.new("RGB", (9, 20), ORANGE).convert("CMYK"), ORANGE),
        ("web.webp", Image.new("RGB", (9, 20), ORANGE), ORANGE),
        ("wavelets.jp2", Image.new("RGB", (9, 20), ORANGE), ORANGE),
        ("plain.ppm", Image.new("RGB", (9, 20), ORANGE), ORANGE),
        ("deep.png", Image.new("I;16", (9, 20), 257 * 70), (70, 70, 70)),
        ("float.tif", Image.new("F", (9, 20), 0.2), (51, 51, 51)),
    ],
)
def test_each_mode_keeps_its_colour(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    pixels = View(8, 3).read(tmp_path / name)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, np.broadcast_to(expected, (8, 8, 3)), atol=4)
    assert View(8, 1).read(tmp_path / name).shape == (8, 8, 1)


@pytest.mark.parametrize(
    "write",
    [
        lambda path, values: path.write_bytes(imagecodecs.png_encode(values)),
        lambda path, values: path.write_bytes(imagecodecs.jpeg2k_encode(values)),
        lambda path, values: path.write_bytes(b"P6 8 8 65535\n" + values.astype(">u2").tobytes()),
        lambda path, values: tifffile.imwrite(path, values, compression="lzw", byteorder=">"),
    ],
)
def test_deep_colour_keeps_its_low_bits(tmp_path, write):
    values = RNG.integers(256, size=(8, 8, 3), dtype=np.uint16)
    write(tmp_path / "image", values + 1000)
    assert np.array_equal(View(8, 3, value_range=[[1000, 1255]]).read(tmp_path / "image"), values)


@pytest.mark.parametrize(
    ("first", "settings"),
    [
        (False, {}),
        (True, {}),
        (False, {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}),
        (True, {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}),
        (True, {"imagej": True}),
    ],
)
def test_every_band_is_read_however_it_is_stored(tmp_path, first, settings):
    values = RNG.integers(256, size=(8, 8, 5), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(values, 2, 0) if first else values, **settings)
    assert np.array_equal(View(8, 5).read(tmp_path / "a.tif"), values)
    with pytest.raises(UserError, match=r"a\.tif has 5 bands, but the training images have 3"):
        View(8, 3).read(tmp_path / "a.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright_as_any_photo_is(tmp_path, orientation):
    image, exif = Image.fromarray(RNG.integers(256, size=(8, 12), dtype=np.uint8)), Image.Exif()
    exif[0x0112] = orientation
    for name in ("a.png", "a.tif"):
        image.save(tmp_path / name, exif=exif)
    seen = [View(12, 1, "pad").read(tmp_path / name) for name in ("a.png", "a.tif")]
    assert np.array_equal(*seen)
    assert (seen[0][0] == 255).all() == (orientation < 5)


def test_the_three_ways_to_a_square():
    image = Image.fromarray(np.array([[0] * 8 + [100] * 8 + [200] * 8] * 8, np.uint8))
    stretched, padded, cropped = (
        View(12, 1, way, background=7).of(image) for way in ("stretch", "pad", "crop")
    )
    assert stretched[0, [0, 6, 11], 0].tolist() == padded[6, [0, 6, 11], 0].tolist() == [0, 100, 200]
    assert (padded[:4] == 7).all() and (padded[8:] == 7).all()
    assert (cropped == 100).all()


def test_strips_change_nothing(monkeypatch):
    image = Image.fromarray(RNG.integers(256, size=(50, 70, 4), dtype=np.uint8))
    whole = View(16, 3).of(image)
    monkeypatch.setattr("lightning_nas.data.pixels.view.STRIP_PIXELS", 500)
    assert np.array_equal(View(16, 3).of(image), whole)


def test_only_our_own_limit_on_the_size_applies(tmp_path, monkeypatch):
    Image.new("RGB", (2000, 1000), ORANGE).save(tmp_path / "large.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(View(8, 3).read(tmp_path / "large.jpg")[0, 0], ORANGE, atol=2)
    assert Image.MAX_IMAGE_PIXELS == 1000
    monkeypatch.setattr("lightning_nas.data.pixels.decoding.MOST_PIXELS", 1_000_000)
    with pytest.raises(UserError, match=r"large\.jpg has 2 megapixels, and at most 1 are read"):
        View(8, 3).read(tmp_path / "large.jpg")


@pytest.mark.parametrize("image", [Image.new("F", (8, 8), 300), Image.new("I;16", (8, 8), 900)])
def test_values_of_unknown_scale_are_refused(tmp_path, image):
    image.save(tmp_path / "depth.tif")
    with pytest.raises(UserError, match=r"depth\.tif.*scale is unknown"):
        View(8, 1).read(tmp_path / "depth.tif")


def test_reading_needs_no_torch():
    code = "import sys, lightning_nas.data.pixels.view; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


@pytest.mark.parametrize("kind", KINDS)
def test_the_class_reaches_the_model(tmp_path, kind):
    """Each kind hides stripes, across or upright by its class, where a careless reader would lose them."""
    data = ready(write_classes(tmp_path / "root", kind))
    for label, images in enumerate(data.examples(20)):
        across, upright = (images.float().mean(dim=axis).std(dim=1).amax(dim=1) for axis in (2, 1))
        own, other = (upright, across) if label else (across, upright)
        assert own.min() > 15
        assert (own > other).all()
        assert kind.endswith("glyphs") or len(images.unique()) > 40


def test_one_range_serves_all_images(tmp_path):
    for number in range(20):
        (folder := tmp_path / "root" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray((RNG.normal(1030, 8, (8, 8)) + 80 * (number % 2)).astype(np.uint16)).save(
            folder / f"{number}.png"
        )
    dark, light = ready(tmp_path / "root").examples(8)
    assert dark.max() < 128 < light.min()


def test_held_out_images_decide_nothing(tmp_path):
    root = tmp_path / "root"
    before = ready(write_classes(root / "train", "twelve bits").parent, flip=False, val_images=4).view
    (root / "test/across").mkdir(parents=True)
    for number in range(40):
        values = (stripes(0, number, side=40)[..., None] * [60_000, 100, 9]).astype(np.uint16)
        (root / f"test/across/{number}.png").write_bytes(imagecodecs.png_encode(values))
    after = ready(root, flip=False, val_images=4).view
    assert (after.size, after.channels) == (before.size, before.channels) == (16, 1)
    assert np.max(after.value_range) <= 4095


def test_proportions_that_tell_the_class_are_kept(tmp_path):
    for number in range(20):
        (folder := tmp_path / "root" / ["long", "round"][number % 2]).mkdir(parents=True, exist_ok=True)
        shape = (20 if number % 2 else 8) + number % 3, 20
        Image.fromarray(RNG.integers(100, size=shape, dtype=np.uint8)).save(folder / f"{number}.png")
    long, round_ = ready(tmp_path / "root").examples(8)
    assert (long[:, 0] == 255).all() and (round_[:, 0, 5:15] < 100).all()


def test_arrows_are_not_mirrored_unless_asked(tmp_path):
    for number in range(80):
        (folder := tmp_path / "root" / ["left", "right"][number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = (np.tri(12) * 150 + RNG.integers(100, size=(12, 12))).astype(np.uint8)
        Image.fromarray(pixels[:, ::-1] if number % 2 else pixels).save(folder / f"{number}.png")
    for images, labels in ready(tmp_path / "root", shift=0).train_dataloader():
        assert torch.equal(images[:, 0, :, -1].mean(dim=1) > images[:, 0, :, 0].mean(dim=1), labels.bool())
    assert ready(tmp_path / "root", flip=True).train_dataloader().flip


def test_settings_come_before_what_the_images_suggest(tmp_path):
    root = write_classes(tmp_path / "root", "twelve bits")
    data = ready(root, image_size=9, resize="crop", value_range=(0, 65535), background=3, flip=True)
    assert data.view == View(9, 1, "crop", [[0, 65535]], 3, flip=True)
    assert max(images.max() for images in data.examples(9)) <= 16


@pytest.mark.parametrize(
    ("arrange", "settings"),
    [
        (lambda values: values, {}),
        (lambda values: values[None], {}),
        (lambda values: np.moveaxis(values, 2, 0), {}),
        (lambda values: np.moveaxis(values, 2, 0), {"metadata": None}),
        (lambda values: np.stack([np.moveaxis(values, 2, 0), 0 * values.T]), {"imagej": True}),
    ],
    ids=["last", "in a batch", "first", "plain pages", "first of two frames"],
)
def test_deep_bands_may_outnumber_the_rows(tmp_path, arrange, settings):
    values = RNG.integers(256, size=(8, 8, 20), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", arrange(values), **settings)
    assert np.array_equal(View(8, 20, value_range=[[0, 255]]).read(tmp_path / "a.tif"), values)


def test_complex_values_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((8, 8), np.complex64))
    with pytest.raises(UserError, match="complex values"):
        View(8, 1).read(tmp_path / "a.tif")


def tiffs(root, make):
    for number in range(16):
        (folder := root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        values = make(stripes(number % 2, number), number // 2)
        tifffile.imwrite(folder / f"{number}.tif", values, photometric="rgb" if values.ndim == 3 else None)
    return ready(root, flip=False)


def test_floats_among_whole_numbers_keep_their_contrast(tmp_path):
    data = tiffs(tmp_path / "root", lambda plane, n: plane if n % 2 else (65535 * plane).astype(np.uint16))
    assert torch.cat(data.examples(9)).float().std(dim=(1, 2, 3)).min() > 50


def test_cut_outs_may_lie_among_opaque_pictures(tmp_path):
    def make(plane, n):
        return eight(np.dstack([plane, plane, 1 - plane, plane > 0.3]))[..., : 4 if n % 4 else 3]

    assert tiffs(tmp_path / "root", make).view.channels == 3


def test_a_fourth_band_counts_though_most_images_saturate_it(tmp_path):
    def make(plane, n):
        return eight(np.dstack([plane, plane, 1 - plane, np.maximum(plane, n % 3 > 0)]))

    assert tiffs(tmp_path / "root", make).view.channels == 4


@pytest.mark.parametrize("fill", [-99999, -999, 4095])
def test_an_area_without_data_does_not_crush_the_rest(tmp_path, fill):
    data = tiffs(tmp_path / "root", lambda plane, n: np.where(np.tri(16, k=-12), fill, 100 + 9 * plane))
    assert np.ptp(data.view.value_range) < 30
