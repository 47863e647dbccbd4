import numpy as np
import pytest
import torch

from lightning_nas.data.pixels.mirroring import MOST_BYTES, MOST_ROWS, mirroring_keeps_classes, rows_to_probe


def shape(*rows):
    return np.array([[mark == "#" for mark in row] for row in rows]).repeat(2, axis=0).repeat(2, axis=1)


B = shape("#..", "#..", "###", "#.#", "###")
F = shape("###", "#..", "##.", "#..", "#..")
ARROW = shape("..#..", "...#.", "#####", "...#.", "..#..")
DIAGONAL = np.eye(8, dtype=bool)
SYMMETRIC = [
    shape("###", "#.#", "###"),
    shape("#.#", ".#.", "#.#"),
    shape(".#.", "###", ".#."),
    shape("###", ".#.", ".#."),
    shape("#.#", "###", "#.#"),
    shape("#.#", "#.#", "###"),
    shape("####"),
    shape("#", "#", "#", "#"),
]


def with_mirror(glyph):
    return [glyph, glyph[:, ::-1]]


def scattered(glyphs, counts=30, side=20, channels=1):
    """Each class's glyph at random places on noise, in the last channel."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(glyphs)), counts)
    pixels = rng.integers(0, 80, (len(labels), side, side, channels), dtype=np.uint8)
    for image, label in zip(pixels, labels, strict=True):
        height, width = glyphs[label].shape
        top, left = rng.integers([side - height + 1, side - width + 1])
        image[top : top + height, left : left + width, -1][glyphs[label]] = 255
    return torch.from_numpy(pixels), labels


@pytest.mark.parametrize(
    ("classes", "side", "channels"), [(8, 20, 1), (2, 8, 3), (3, 21, 2), (2, 20, 13), (2, 90, 1)]
)
def test_symmetric_classes_are_mirrored(classes, side, channels):
    pixels, labels = scattered(SYMMETRIC[:classes], 40, side, channels)
    pixels[..., :-1] = pixels[..., -1:]
    assert mirroring_keeps_classes(pixels, 3 * labels + 1)


def test_classes_that_face_either_way_are_mirrored():
    pixels, labels = scattered(with_mirror(B) + with_mirror(ARROW))
    assert mirroring_keeps_classes(pixels, labels // 2)


@pytest.mark.parametrize(
    ("glyphs", "counts", "side"),
    [
        pytest.param(with_mirror(ARROW), 30, 64, id="small arrows"),
        pytest.param(with_mirror(B), 30, 64, id="b and d"),
        pytest.param(with_mirror(DIAGONAL), 30, 8, id="diagonals"),
        pytest.param(SYMMETRIC + with_mirror(B), 30, 20, id="one pair among symmetric classes"),
        pytest.param(SYMMETRIC + with_mirror(B), [60] * 8 + [10, 10], 20, id="a rare pair"),
        pytest.param([B, F, ARROW], 30, 20, id="writing"),
        pytest.param(SYMMETRIC[:3], [30, 30, 4], 20, id="a class too small to judge"),
        pytest.param(SYMMETRIC[:1], 30, 20, id="one class"),
        pytest.param(SYMMETRIC[:1] * 2, 50, 20, id="meaningless labels"),
    ],
)
def test_other_classes_are_not(glyphs, counts, side):
    assert not mirroring_keeps_classes(*scattered(glyphs, counts, side))


def test_the_side_that_an_object_is_on_may_be_the_class():
    pixels, _ = scattered(SYMMETRIC[:1], 80)
    on_left = (pixels[:, :, :10] == 255).sum(dim=(1, 2, 3)) > (pixels[:, :, 10:] == 255).sum(dim=(1, 2, 3))
    assert not mirroring_keeps_classes(pixels, on_left.long().numpy())


@pytest.mark.parametrize("classes", [4, 24])
def test_a_pair_that_the_probe_cannot_tell_apart_is_doubted(classes):
    pixels, labels = scattered([np.zeros((1, 1), dtype=bool)] * classes, 20, 8, 3)
    colours = torch.cartesian_prod(*[torch.tensor([0, 85, 170], dtype=torch.uint8)] * 3)[:, None, None]
    assert mirroring_keeps_classes(pixels + colours[labels], labels)
    assert not mirroring_keeps_classes(pixels + colours[labels.clip(min=1)], labels)


def test_blank_images_are_doubted_and_the_global_generator_is_left_alone():
    state = torch.get_rng_state()
    assert not mirroring_keeps_classes(torch.zeros(40, 8, 8, 1, dtype=torch.uint8), np.arange(40) % 2)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_sample_is_bounded_repeatable_and_has_all_of_a_rare_class():
    labels = np.repeat([0, 5, 2], [50_000, 12, 9_000])
    rows = rows_to_probe(labels)
    assert np.array_equal(rows, np.unique(rows_to_probe(labels)))
    assert np.bincount(labels[rows])[[0, 2, 5]].tolist() == [(MOST_ROWS - 12) // 2] * 2 + [12]
    assert len(rows_to_probe(labels, 224 * 224 * 13)) == MOST_BYTES // (224 * 224 * 13)
    assert rows_to_probe(labels[:7]).tolist() == list(range(7))
