"""A folder's images, decoded once into a file that all ranks and runs share.

The file has a line of JSON, then each image's pixels, then each image's facts.
"""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median_low
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from lightning_nas import files
from lightning_nas.cores import available_cores
from lightning_nas.data.decoding import is_grey, read_image, shorter_side
from lightning_nas.data.listing import some
from lightning_nas.data.pixel_file import PixelFile
from lightning_nas.errors import UserError

FORMAT = 1
SMALLEST_SIZE, LARGEST_INFERRED_SIZE = 8, 224
_SIZES_SAMPLED = 500
_IMAGES_AT_ONCE = 256

Shape = tuple[int, int, int]


class Decoded:
    """The images at `paths`, which are decoded only if the folder's cache does not match them."""

    def __init__(self, root: Path, paths: list[Path], size: int | None) -> None:
        folder = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]
        cache = files.home() / "images" / f"{folder}-{size or 'auto'}.pixels"
        state = hashlib.sha256()
        for path in paths:
            stat = path.stat()
            state.update(
                repr((str(path.relative_to(root)), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()
            )
        header = {"format": FORMAT, "files": state.hexdigest()}
        with suppress(OSError, ValueError, LookupError, TypeError):  # Missing, stale or damaged.
            self._open(cache, header, len(paths))
            return
        _write(cache, header, paths, _shape_of(paths, size))
        self._open(cache, header, len(paths))

    def _open(self, cache: Path, expected: dict[str, object], count: int) -> None:
        file = cache.open("rb")
        try:
            header = json.loads(file.readline(1000))
            if any(header[key] != value for key, value in expected.items()):
                raise ValueError(f"{cache} holds other images")
            shape = tuple(header["shape"])
            *offsets, end = file.tell() + math.prod(shape) * np.arange(count + 1)
            file.seek(int(end))
            self.facts = np.frombuffer(file.read(), _facts_type(shape[2])).reshape(count)
        except BaseException:
            file.close()
            raise
        self.pixels = PixelFile(file, np.array(offsets), shape)


def _facts_type(channels: int) -> np.dtype:
    """The file's checksum, and each channel's mean and mean square."""
    return np.dtype([("checksum", "S16"), ("moments", "<f8", (2, channels))])


def _shape_of(paths: list[Path], size: int | None) -> Shape:
    if size is None:
        sampled = paths[:: math.ceil(len(paths) / _SIZES_SAMPLED)]
        typical = median_low(list(_of_readable(shorter_side, sampled)) or [0])
        size = min(max(typical, SMALLEST_SIZE), LARGEST_INFERRED_SIZE)
    return size, size, 1 if all(_of_readable(is_grey, paths)) else 3


def _of_readable(question: Callable[[Path], int], paths: list[Path]) -> Iterator[int]:
    """Broken images are left to the decoding, which names them all at once."""
    for path in paths:
        with suppress(UserError):
            yield question(path)


def _write(cache: Path, header: dict[str, object], paths: list[Path], shape: Shape) -> None:
    try:
        for left_by_a_kill in cache.parent.glob(f".{cache.name}.*"):
            left_by_a_kill.unlink()
        with files.replacing(cache) as scratch, scratch.open("wb") as file:
            file.write(json.dumps(header | {"shape": shape}).encode() + b"\n")
            _write_images(file, paths, shape)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise UserError(
            f"The decoded images need {len(paths) * math.prod(shape) / 1e6:,.1f} MB in {cache.parent}, but "
            f"cannot be written ({error.strerror}). Make room, lower the data's image_size, or set "
            "LIGHTNING_NAS_HOME to another folder."
        ) from error


def _write_images(file: BinaryIO, paths: list[Path], shape: Shape) -> None:
    facts, broken = [], {}
    images = tqdm(
        _decode_all(paths, shape), "Decoding images", len(paths), leave=False, delay=1, disable=None
    )
    for image, path in zip(images, paths, strict=True):
        if isinstance(image, UserError):  # Go on, so that one pass finds them all.
            broken[str(path)] = image
        elif not broken:
            file.write(image[0].data)
            facts.append(image[1:])
    if broken:
        first, *others = broken
        also = f" The same goes for {some(others, most=100)}." if others else ""
        raise UserError(f"{broken[first]}{also}")
    file.write(np.array(facts, _facts_type(shape[2])).tobytes())


def _decode_all(
    paths: list[Path], shape: Shape
) -> Iterator[tuple[np.ndarray, bytes, np.ndarray] | UserError]:
    def decode(path: Path) -> tuple[np.ndarray, bytes, np.ndarray] | UserError:
        try:
            pixels = read_image(path, *shape[1:])
        except UserError as error:
            return UserError(str(error))  # Without its traceback, which holds the image.
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").digest()[:16]
        channels = pixels.reshape(-1, shape[2]).T.astype(float, order="C")
        return pixels, checksum, np.array([channels.mean(axis=1), np.square(channels).mean(axis=1)])

    with ThreadPoolExecutor(min(available_cores(), 16)) as threads:
        for start in range(0, len(paths), _IMAGES_AT_ONCE):
            yield from threads.map(decode, paths[start : start + _IMAGES_AT_ONCE])
