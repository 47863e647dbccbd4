"""Two classes of striped pictures, stored in the awkward ways that real ones are."""

import imagecodecs
import numpy as np
import tifffile
from PIL import Image


def stripes(label, number, side=16):
    """From 0 to 1: across for label 0, and upright for 1."""
    rng = np.random.default_rng([label, number])
    waves = np.sin(np.linspace(0, 14, side) + rng.uniform(0, 7))
    return (0.5 + 0.35 * np.expand_dims(waves, 1 - label) + rng.normal(0, 0.05, (side, side))).clip(0, 1)


def noise(plane, *shape):
    return np.random.default_rng(int(plane.sum() * 1e6)).random(shape or plane.shape)


def eight(values):
    return (255 * values).astype(np.uint8)


def glyphs(plane, ink):
    return eight(np.dstack([np.full((*plane.shape, 3), ink), plane > 0.55]))


def with_faults(plane):
    values = 1000 + 60 * plane
    values[3, 3], values[9, 9] = 40_000, 0
    return values.astype(np.uint16)


def with_gaps(plane):
    values = 280 + 5 * plane
    values[:2, :2], values[-1, -1] = -9999, np.nan
    return values.astype(np.float32)


def at_the_ends(plane):
    return eight(np.hstack([plane, 0.4 + 0.2 * noise(plane, 16, 32), plane]))


KINDS = {
    "low values": ("png", lambda plane: (150 * plane).astype(np.uint16)),
    "twelve bits": ("png", lambda plane: (4095 * plane).astype(np.uint16)),
    "sixteen bits": ("png", lambda plane: (65535 * plane).astype(np.uint16)),
    "twelve-bit colour": ("png", lambda plane: (plane[..., None] * [4000, 3000, 900]).astype(np.uint16)),
    "hot and dead pixels": ("png", with_faults),
    "signed": ("tif", lambda plane: (2000 * plane - 1000).astype(np.int16)),
    "floats with gaps": ("tif", with_gaps),
    "float colour": ("tif", lambda plane: (plane[..., None] * [1, 0.8, 0.5]).astype(np.float32)),
    "fourth band": ("tif", lambda plane: eight(np.dstack([noise(plane, 16, 16, 3) / 2, plane]))),
    "a faint band of thirteen": (
        "tif",
        lambda plane: np.dstack([20_000 + 9 * noise(plane, 16, 16, 12), 50 * plane]).astype(np.uint16),
    ),
    "band after band": ("tif", lambda plane: (np.stack([plane] * 6) * 999).astype(np.uint16)),
    "signed bytes": ("tif", lambda plane: (200 * plane - 100).astype(np.int8)),
    "white glyphs": ("png", lambda plane: glyphs(plane, 1.0)),
    "black glyphs": ("png", lambda plane: glyphs(plane, 0.0)),
    "black, grey and white glyphs": ("png", lambda plane: glyphs(plane, int(plane.sum() * 99) % 3 / 2)),
    "no opacity": ("png", lambda plane: eight(np.dstack([plane, plane, 1 - plane, 0 * plane]))),
    "wide": ("png", at_the_ends),
    "tall": ("png", lambda plane: at_the_ends(plane.T).T),
    "large": ("jpg", lambda plane: eight(plane).repeat(66, 0).repeat(70, 1)),
}


def write_picture(path, kind, label, number):
    suffix, make = KINDS[kind]
    path, values = path.with_suffix(f".{suffix}"), np.ascontiguousarray(make(stripes(label, number)))
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == "tif":
        colour = values.ndim == 3 and values.shape[2] <= 4
        tifffile.imwrite(path, values, photometric="rgb" if colour else None)
    elif suffix == "png":
        path.write_bytes(imagecodecs.png_encode(values))
    else:
        Image.fromarray(values).save(path)
    return path


def write_classes(root, kind, count=12):
    for label, name in enumerate(["across", "upright"]):
        for number in range(count):
            write_picture(root / name / str(number), kind, label, number)
    return root
