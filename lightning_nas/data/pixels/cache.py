"""What is worked out once for a folder of images, in files that all ranks and runs share."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np

from lightning_nas.data.pixels.parallel import map_files
from lightning_nas.data.pixels.pixel_file import PixelFile
from lightning_nas.data.pixels.survey import Survey
from lightning_nas.data.pixels.view import View
from lightning_nas.errors import UserError
from lightning_nas.storage import files

FORMAT = 3
UNUSABLE = (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile)
"""What reading a missing, stale or damaged file raises."""


class FolderCache:
    """Each file has a key that says what it was made from, and is made again if that has changed."""

    def __init__(self, root: Path, names: Sequence[str], paths: Sequence[Path]) -> None:
        self.paths = paths
        self._decoded: dict[Path, np.ndarray] = {}
        self._stem = files.home() / "images" / _digest(os.fsencode(root.resolve()))
        times = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, paths)]
        self._state = _digest(repr([names, times]).encode())

    def survey(self) -> Survey:
        return Survey(*self.remembered("survey", None, lambda: Survey.of(self.paths, self._decoded)))

    def remembered(self, name: str, inputs: object, work: Callable[[], Sequence]) -> Sequence[np.ndarray]:
        """The arrays that `work` gives for these files and inputs."""
        path, key = Path(f"{self._stem}-{name}.npz"), self._key(inputs)
        with suppress(*UNUSABLE), path.open("rb") as file, np.load(file) as stored:
            if stored["key"] == key:
                return [stored[array] for array in stored if array != "key"]
        arrays = work()
        with suppress(OSError), _replacing(path) as scratch:  # Where it cannot be kept, it is redone.
            np.savez(scratch, *arrays, key=key)
        return arrays

    def pixels(self, view: View, rows: np.ndarray) -> tuple[PixelFile, np.ndarray]:
        """These images as the view has them, and the mean and mean square of each one's channels.

        The file has the key on a line, then all pixels, then those moments.
        """
        path, shape = Path(f"{self._stem}-{view.size}.pixels"), view.shape
        key = f"{self._key([asdict(view), _digest(rows.tobytes())])}\n".encode()
        decoded, self._decoded = self._decoded, {}
        with suppress(*UNUSABLE):
            return _open_pixels(path, key, len(rows), shape)
        try:
            with _replacing(path) as file:
                file.write(key)
                _write_pixels(file, view, [self.paths[row] for row in rows], decoded)
        except OSError as error:
            raise UserError(
                f"The decoded images need {len(rows) * math.prod(shape) / 1e6:,.1f} MB in {path.parent}, but "
                f"cannot be written ({error.strerror}). Make room, lower the data's image_size, or set "
                "LIGHTNING_NAS_HOME to another folder."
            ) from error
        return _open_pixels(path, key, len(rows), shape)

    def _key(self, inputs: object) -> str:
        return _digest(json.dumps([FORMAT, self._state, inputs]).encode())


def _open_pixels(
    path: Path, key: bytes, count: int, shape: tuple[int, int, int]
) -> tuple[PixelFile, np.ndarray]:
    file = path.open("rb")
    try:
        if file.read(len(key)) != key:
            raise ValueError(f"{path} holds other images")
        offsets = len(key) + math.prod(shape) * np.arange(count + 1)
        file.seek(int(offsets[-1]))
        return PixelFile(file, offsets[:-1], shape), np.frombuffer(file.read()).reshape(count, 2, shape[2])
    except BaseException:
        file.close()
        raise


def _write_pixels(
    file: BinaryIO, view: View, paths: Sequence[Path], decoded: Mapping[Path, np.ndarray]
) -> None:
    def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
        pixels = view.read(path, decoded.get(path))
        values = pixels.reshape(-1, view.channels).T.astype(float, order="C")
        return pixels, np.array([values.sum(axis=1), np.vecdot(values, values)]) / view.size**2

    moments = np.empty((len(paths), 2, view.channels))
    for row, (pixels, measured) in enumerate(map_files(read, paths, "Decoding images")):
        file.write(pixels.tobytes())
        moments[row] = measured
    file.write(moments.tobytes())


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    for left_by_a_kill in path.parent.glob(f".{path.name}.*"):
        left_by_a_kill.unlink()
    with files.replacing(path) as scratch, scratch.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
