"""Copies of a picture share a group, and pictures that merely look alike do not."""

import io
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from lightning_nas.data import ImageFolder
from lightning_nas.data.copies import grouping, neighbours, similarity
from lightning_nas.data.copies.alignment import ORIENTATIONS, orient
from lightning_nas.data.copies.similarity import find_copies
from lightning_nas.data.copies.thumbnails import SHAPE, thumbnail
from lightning_nas.data.listing import Entry
from lightning_nas.data.splitting import TRAIN


def image(pixels):
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))


def pictures(count, size=(64, 48)):
    rng = np.random.default_rng(0)
    return [image(rng.uniform(20, 200, (8, 8, 3))).resize(size) for _ in range(count)]


def thumbnails(images):
    return np.stack([thumbnail(each) for each in images])


def resaved(picture, **options):
    picture.save(file := io.BytesIO(), **options)
    return Image.open(file)


def assert_groups(images, expected):
    groups = find_copies(thumbnails(images))
    assert 0 <= groups.min() <= groups.max() < len(images)
    np.testing.assert_array_equal(groups[:, None] == groups, np.equal.outer(expected, expected))


def stripes(rng):
    wave = 120 + 90 * np.sin(np.arange(16) + rng.uniform(0, 2 * np.pi))
    return np.rot90(rng.normal(wave, 9, (16, 16)), rng.integers(2))


def arrow(rng):
    pixels, top = rng.uniform(0, 60, (16, 16)), rng.integers(2, 8)
    pixels[top + 2 : top + 4, 3:13] = pixels[top : top + 6, 9:11] = 255
    return pixels[:, :: rng.choice([-1, 1])]


def spot(rng):
    pixels, left = rng.normal(60, 15, (16, 16)), rng.integers(2, 8)
    pixels[5:11, left : left + 6] += 150 * rng.integers(2)
    return pixels


def flat(rng):
    return rng.normal(rng.choice([0, 128, 255]), rng.choice([0, 2]), (64, 64))


def scene(rng):
    return rng.normal(np.asarray(pictures(1)[0]), 3)


CHANGES = {
    "jpeg": lambda picture: resaved(picture, format="JPEG", quality=50),
    "webp": lambda picture: resaved(picture, format="WebP"),
    "half": lambda picture: picture.reduce(2),
    "stretched": lambda picture: picture.resize((128, 128), Image.Resampling.NEAREST),
    "brighter": lambda picture: ImageEnhance.Brightness(picture).enhance(1.25),
    "blurred": lambda picture: picture.filter(ImageFilter.GaussianBlur(1)),
    "noisy": lambda picture: image(np.random.default_rng(0).normal(picture, 8)),
    "mirrored and grey": lambda picture: ImageOps.mirror(picture).convert("L"),
    "cropped": lambda picture: picture.crop((6, 0, 64, 44)),
    "shifted": lambda picture: picture.rotate(0, translate=(5, -2)),
    "rotated": lambda picture: picture.rotate(10, Image.Resampling.BILINEAR),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found(change):
    originals = pictures(20)
    assert_groups(originals + [CHANGES[change](each) for each in originals[:8]], [*range(20), *range(8)])


@pytest.mark.parametrize("count", [3, 30])
def test_every_picture_may_have_many_copies(count):
    images = [change(each) for each in pictures(count) for change in CHANGES.values()]
    assert_groups(images, np.arange(count).repeat(len(CHANGES)))


def test_copies_are_found_across_clusters_in_every_orientation(monkeypatch):
    monkeypatch.setattr(neighbours, "CLUSTER_SIZE", 16)
    originals = pictures(100, (32, 32))
    turned = [
        image(orient(np.asarray(each.convert("L")), i % ORIENTATIONS)) for i, each in enumerate(originals)
    ]
    assert_groups(originals + [resaved(each, format="JPEG") for each in turned], [*range(100)] * 2)


@pytest.mark.parametrize("count", [12, 80])
@pytest.mark.parametrize("kind", [stripes, arrow, spot, flat, scene])
def test_look_alikes_stay_apart(kind, count):
    rng = np.random.default_rng(0)
    assert_groups([image(kind(rng)) for _ in range(count)], range(count))


def test_copies_are_found_among_look_alikes():
    rng = np.random.default_rng(0)
    originals = [stripes(rng) for _ in range(40)]
    images = [resaved(image(each + light), format="JPEG") for each in originals for light in (-5, 0, 6)]
    assert_groups(images, np.arange(40).repeat(3))


def test_a_change_at_the_rim_of_a_fixed_scene_makes_another_picture():
    frames = np.stack([pictures(1, (64, 64))[0]] * 28)
    for i, frame in enumerate(frames):
        np.rot90(frame, i % 4)[:4, i // 4 * 9 :][:, :6] = 255
    assert_groups([image(frame) for frame in frames], range(28))


def test_digits_stay_apart():
    assert_groups([image(digit * 16) for digit in load_digits().images[:300]], range(300))


def test_a_long_chain_falls_apart_and_its_true_copies_stay_together():
    count = 2 * similarity.LARGEST_GROUP
    shares = np.r_[0.001, np.full(count - 2, similarity.SHAPE_SHARE / 2)]
    groups = similarity._small_groups(count, np.stack([np.arange(count - 1), np.arange(1, count)]), shares)
    assert groups[0] == groups[1]
    assert len(set(groups)) == count - 1


@pytest.mark.parametrize("expected", [[0], [0, 0], [0, 1], [0, 1, 0], [0, 1, 0, 1], [0, 1, 2, 0, 1]])
def test_a_handful_of_images(expected):
    originals = pictures(3)
    images = [
        resaved(originals[which], format="JPEG", quality=90 - 5 * i) for i, which in enumerate(expected)
    ]
    assert_groups(images, expected)


def test_thousands_of_identical_images_are_one_group():
    expected = np.arange(10_000) % 2
    groups = find_copies(thumbnails(pictures(2))[expected])
    np.testing.assert_array_equal(groups, expected)


def test_threads_and_the_order_of_the_files_change_nothing():
    originals = pictures(30)
    pixels = thumbnails(originals + [CHANGES["shifted"](each) for each in originals])
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        with threadpool_limits(1):
            forwards = find_copies(pixels)
        torch.set_num_threads(2)
        with threadpool_limits(2):
            backwards = find_copies(pixels[::-1])[::-1]
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_array_equal(forwards[:, None] == forwards, backwards[:, None] == backwards)


@pytest.mark.parametrize(("mode", "size"), [("L", (1, 1)), ("RGB", (500, 3)), ("RGB", (32, 32))])
def test_a_thumbnail_has_one_shape(mode, size):
    pixels = thumbnail(Image.new(mode, size, "white"))
    np.testing.assert_array_equal(pixels, np.full(SHAPE, 255, np.uint8), strict=True)


def records(root, images):
    for name, each in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        each.save(root / name)
    data = ImageFolder(root, flip=False)
    data.setup()
    return {record["image"]: record for record in data.records()}


def groups_of_each_picture(found):
    """The picture is the name up to its underscore."""
    groups = {}
    for name, record in found.items():
        groups.setdefault(name.partition("_")[0], set()).add(record["group"])
    return list(groups.values())


def triangle(left, top, colour="black", mirrored=False):
    drawing = Image.new("RGB", (64, 64), "white")
    ImageDraw.Draw(drawing).polygon([(left, top), (left, top + 20), (left + 20, top + 10)], colour)
    return ImageOps.mirror(drawing) if mirrored else drawing


@pytest.mark.parametrize(
    "draw",
    [
        lambda label, n: triangle(8 + 3 * n, 20, [(255, 0, 0), (0, 130, 0)][label]),  # of the same grey
        lambda label, n: triangle(10 + 20 * label, 8 + 3 * n),
        lambda label, n: triangle(20, 8 + 3 * n, mirrored=label),
    ],
    ids=["colour", "place", "direction"],
)
def test_drawings_that_differ_are_all_used(tmp_path, draw):
    names = {(label, n): f"{['train', 'test'][n > 5]}/{label}/{n}.png" for label in (0, 1) for n in range(8)}
    found = records(tmp_path / "root", {name: draw(*key) for key, name in names.items()})
    assert len({record["group"] for record in found.values()}) == len(names)


@pytest.mark.parametrize(("linked", "expected"), [(4, 17), (12, 20)])
def test_a_motif_that_fills_two_classes_is_no_picture(tmp_path, linked, expected):
    rows = np.arange(20)
    entries = [Entry(f"{row}.png", tmp_path, "bd"[row % 2], TRAIN) for row in rows]
    likeness = similarity.Likeness(copies=np.where(rows < linked, 0, rows), series=rows)
    assert len(set(grouping.pictures(entries, rows, likeness))) == expected


def test_a_drawing_that_is_saved_again_is_a_copy(tmp_path):
    images = {}
    for n in range(24):
        name, drawing = f"{n % 2}/{n}", triangle(4 + n // 5 * 7, 4 + n % 5 * 7, ["red", "blue"][n % 2])
        images |= {
            f"{name}_.png": drawing,
            f"{name}_.jpg": drawing,
            f"{name}_2.png": drawing.resize((96, 96)),
        }
    groups = groups_of_each_picture(records(tmp_path / "root", images))
    assert len(set.union(*groups)) == sum(map(len, groups)) == 24


def test_a_picture_with_more_variants_than_neighbours_stays_in_one_part(tmp_path):
    rng = np.random.default_rng(0)
    images = {
        f"{n % 2}/{n}_{variant}.png": image(rng.normal(each.rotate(rng.uniform(-4, 4)), 2))
        for n, each in enumerate(pictures(8))
        for variant in range(22)
    }
    groups = groups_of_each_picture(records(tmp_path / "root", images))
    assert len(set.union(*groups)) == sum(map(len, groups)) == 8


def test_a_class_that_is_one_scene_is_divided(tmp_path):
    rng, scenes = np.random.default_rng(0), pictures(5)
    images = {f"{n % 5}/{n}.png": image(rng.normal(scenes[n % 5], 3)) for n in range(120)}
    parts = Counter(record["part"] for record in records(tmp_path / "root", images).values())
    assert parts == {"train": 100, "val": 10, "test": 10}
