"""Plants copies among a folder's images, and prints how many of each kind are found, and the time taken."""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from lightning_nas.data.copies.similarity import find_copies
from lightning_nas.data.copies.thumbnails import thumbnail


def resave(image, **options):
    image.save(file := io.BytesIO(), **options)
    return Image.open(file).convert(image.mode)


def resize(image, factor, rng):
    return image.resize([round(side * factor) for side in image.size], Image.Resampling(rng.integers(6)))


def add_noise(image, rng):
    pixels = np.asarray(image)
    return Image.fromarray(rng.normal(pixels, 8).clip(0, 255).astype(np.uint8))


def crop(image, rng):
    left, top, right, bottom = rng.uniform(0, 0.1, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def move(image, rng, fill, shift=0.0, degrees=0.0):
    """Shift and rotate by up to these amounts; `fill` is a mode of `np.pad`."""
    border = max(image.size) // 4
    padded = np.pad(image, [(border, border)] * 2 + [(0, 0)] * (image.mode == "RGB"), fill)
    offset = tuple(rng.uniform(-shift, shift, 2) * image.size)
    angle = rng.uniform(-degrees, degrees)
    moved = Image.fromarray(padded).rotate(angle, Image.Resampling.BILINEAR, translate=offset)
    return ImageOps.crop(moved, border)


def mixed(image, rng):
    image = move(image, rng, rng.choice(["constant", "reflect"]), shift=0.05, degrees=10)
    image = KINDS["brightness"](ImageOps.mirror(image) if rng.integers(2) else image, rng)
    return resave(image, format="JPEG", quality=75)


KINDS = {
    "JPEG 85": lambda image, rng: resave(image, format="JPEG", quality=85),
    "JPEG 50": lambda image, rng: resave(image, format="JPEG", quality=50),
    "WebP": lambda image, rng: resave(image, format="WebP"),
    "smaller": lambda image, rng: resize(image, rng.uniform(0.5, 1), rng),
    "half": lambda image, rng: resize(image, 0.5, rng),
    "larger": lambda image, rng: resize(image, rng.uniform(1, 2), rng),
    "brightness": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.25)),
    "contrast": lambda image, rng: ImageEnhance.Contrast(image).enhance(rng.uniform(0.75, 1.25)),
    "noise": add_noise,
    "blur": lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1))),
    "flip or turn": lambda image, rng: image.transpose(Image.Transpose(rng.integers(7))),
    "crop": crop,
    "shift, black": lambda image, rng: move(image, rng, "constant", shift=0.1),
    "shift, reflected": lambda image, rng: move(image, rng, "reflect", shift=0.1),
    "rotation, black": lambda image, rng: move(image, rng, "constant", degrees=10),
    "rotation, reflected": lambda image, rng: move(image, rng, "reflect", degrees=10),
    "mixed": mixed,
}


def load(path):
    with Image.open(path) as image:
        image.draft(None, (128, 128))
        return ImageOps.exif_transpose(image).convert("L" if image.mode == "L" else "RGB")


def plant(paths, count, rng):
    """Choose `count` images for each kind, and return their indices and their copies' thumbnails."""
    sources = np.resize(rng.permutation(len(paths)), (len(KINDS), count))
    rows = zip(KINDS.values(), sources, strict=True)
    return sources, np.stack([thumbnail(copy(load(paths[i]), rng)) for copy, row in rows for i in row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pattern", default="*.[jp][pn]g", help="which files to read")
    parser.add_argument("--copies", type=int, default=100, help="of each kind")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob(arguments.pattern))
    thumbnails = np.stack([thumbnail(load(path)) for path in paths])
    rng = np.random.default_rng(0)

    for chosen in (rng.permutation(thumbnails)[: len(paths) // 10 + 1], thumbnails):
        started = time.process_time()
        sizes = np.bincount(find_copies(chosen))
        print(
            f"{len(chosen)} images: {time.process_time() - started:.2f} CPU s, "
            f"{sizes[sizes > 1].sum()} in {(sizes > 1).sum()} groups, at most {sizes.max()} in one"
        )

    sources, copies = plant(paths, arguments.copies, rng)
    groups = find_copies(np.concatenate([thumbnails, copies]))
    found = groups[sources] == groups[len(paths) :].reshape(sources.shape)
    for kind, recall in zip(KINDS, found.mean(axis=1), strict=True):
        print(f"{kind:20} {recall:4.0%}")


if __name__ == "__main__":
    main()
