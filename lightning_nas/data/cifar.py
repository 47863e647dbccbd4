"""CIFAR-10 (Krizhevsky, 2009), from either official layout or by download."""

from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from lightning_nas import files
from lightning_nas.data.in_memory import InMemoryImages, Part
from lightning_nas.errors import UserError, require
from lightning_nas.pickles import load_pickle
from lightning_nas.task import Task

_FOLDERS = ("cifar-10-batches-bin", "cifar-10-batches-py")
_BATCHES = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
_SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + 3 * 32 * 32


class CIFAR10(InMemoryImages):
    """CIFAR-10, validated on images held out of its training set.

    Args:
        root: A folder with cifar-10-batches-py or cifar-10-batches-bin in it, one of those itself, or an
            existing folder to download into. By default LIGHTNING_NAS_HOME, or else the cache folder.
    """

    task = Task(num_classes=10, channels=3, image_size=32)
    mean = (125.3, 123.0, 113.9)
    std = (63.0, 62.1, 66.7)

    def __init__(self, root: str | Path | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.root = root

    def prepare_data(self) -> None:
        if self._find_copy() is None:
            _download(self._root_folder())

    def read(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        folder = self._find_copy()
        if folder is None:
            raise UserError(f"There is no CIFAR-10 in {self._root_folder()}. prepare_data() downloads it.")
        suffix = ".bin" if any(folder.glob("*_batch*.bin")) or folder.name == _FOLDERS[0] else ""
        paths = [folder / f"{name}{suffix}" for name in _BATCHES[part]]
        pixels, labels = zip(*map(self._read_batch, paths), strict=True)
        # The official files are equally long, which exposes one that was cut at the end of a record.
        longest = max(map(len, labels))
        for path, batch in zip(paths, labels, strict=True):
            if len(batch) < longest:
                raise _damaged(path, f"it has {len(batch):,} images where another batch has {longest:,}")
        return np.concatenate(pixels).transpose(0, 2, 3, 1), np.concatenate(labels)

    def _root_folder(self) -> Path:
        if self.root is None:
            return files.home()
        root = Path(self.root).expanduser()
        require(
            root.is_dir(),
            f"The CIFAR-10 root {root} is not a folder. Name the folder that holds {' or '.join(_FOLDERS)}, "
            f"create this one to download into it, or leave root out to use {files.home()}.",
        )
        return root

    def _find_copy(self) -> Path | None:
        root = self._root_folder()
        if root.name in _FOLDERS or any(root.glob("data_batch_*")):
            return root
        return next((root / name for name in _FOLDERS if (root / name).is_dir()), None)

    def _read_batch(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        try:
            pixels, labels = _read_binary(path) if path.suffix else _read_python(path)
            if pixels.dtype != np.uint8 or not len(labels):
                raise ValueError("it holds no images")
            if not np.isin(labels, range(self.task.num_classes)).all():
                raise ValueError("its labels are not CIFAR-10's")
            return pixels.reshape(len(labels), *_SHAPE), labels
        except OSError as error:
            raise _damaged(path, error.strerror) from error
        except Exception as error:  # A broken pickle can raise nearly anything.
            raise _damaged(path, error) from error


def _read_binary(path: Path) -> tuple[np.ndarray, np.ndarray]:
    content = np.fromfile(path, dtype=np.uint8)
    if len(content) % _RECORD_BYTES:
        raise ValueError("it ends in the middle of an image")
    records = content.reshape(-1, _RECORD_BYTES)
    return records[:, 1:], records[:, 0]


def _read_python(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as file:
        batch = load_pickle(file, encoding="latin1")
    return np.asarray(batch["data"]), np.asarray(batch["labels"])


def _damaged(path: Path, reason: object) -> UserError:
    return UserError(
        f"The CIFAR-10 file {path} cannot be used: {' '.join(str(reason).split())}. "
        "Restore it, or remove that copy of CIFAR-10 so that a new one is downloaded."
    )


def _download(root: Path) -> None:
    # torchvision's CIFAR10 class would go on to unpickle the batches without restriction.
    from torchvision.datasets import CIFAR10 as Official
    from torchvision.datasets.utils import download_and_extract_archive

    target = root / Official.base_folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        # Unpacked aside and moved into place, so that an interruption leaves no half copy.
        with FileLock(root / ".cifar-10.lock"), TemporaryDirectory(dir=root) as scratch:
            if not target.exists():
                download_and_extract_archive(Official.url, root, scratch, Official.filename, Official.tgz_md5)
                Path(scratch, target.name).rename(target)
    except (OSError, HTTPException, RuntimeError) as error:
        raise UserError(
            f"CIFAR-10 could not be downloaded into {root}: {str(error).rstrip('.')}. Try again, put "
            f"{Official.url} in that folder yourself, or set the data's root to an existing copy."
        ) from error
