"""The official CIFAR files, in their binary and python versions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_nas.errors import UserError
from lightning_nas.storage.pickles import load_pickle

_SHAPE = (3, 32, 32)
_IMAGE_BYTES = 3 * 32 * 32


@dataclass(frozen=True)
class Layout:
    name: str
    folders: tuple[str, str]
    """Of the binary version, and of the python version."""
    files: dict[str, list[str]]
    label_bytes: int
    """In a binary record. The last is the fine label."""
    label_key: str
    class_names: list[str]

    def find(self, root: Path) -> Path | None:
        """The folder with the files: `root` itself, or one in it."""
        names = (f"{name}{suffix}" for name in self.files["train"] for suffix in ("", ".bin"))
        if root.name in self.folders or any((root / name).is_file() for name in names):
            return root
        return next((root / name for name in self.folders if (root / name).is_dir()), None)

    def read(self, folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
        suffix = ".bin" if any(folder.glob("*.bin")) or folder.name == self.folders[0] else ""
        paths = [folder / f"{name}{suffix}" for name in self.files[part]]
        pixels, labels = zip(*map(self._read_batch, paths), strict=True)
        # The official files are equally long, which exposes one that was cut at the end of a record.
        longest = max(map(len, labels))
        for path, batch in zip(paths, labels, strict=True):
            if len(batch) < longest:
                raise self._damaged(path, f"it has {len(batch):,} images where another batch has {longest:,}")
        return np.concatenate(pixels).transpose(0, 2, 3, 1), np.concatenate(labels)

    def _read_batch(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        try:
            pixels, labels = self._read_binary(path) if path.suffix else self._read_python(path)
            if pixels.dtype != np.uint8 or not len(labels):
                raise ValueError("it holds no images")
            if not np.isin(labels, range(len(self.class_names))).all():
                raise ValueError(f"its labels are not {self.name}'s")
            return pixels.reshape(len(labels), *_SHAPE), labels.astype(np.int64)
        except OSError as error:
            raise self._damaged(path, error.strerror) from error
        except Exception as error:  # A broken pickle can raise nearly anything.
            raise self._damaged(path, error) from error

    def _read_binary(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        content = np.fromfile(path, dtype=np.uint8)
        if len(content) % (self.label_bytes + _IMAGE_BYTES):
            raise ValueError("it ends in the middle of an image")
        records = content.reshape(-1, self.label_bytes + _IMAGE_BYTES)
        return records[:, self.label_bytes :], records[:, self.label_bytes - 1]

    def _read_python(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        with path.open("rb") as file:
            batch = load_pickle(file, encoding="latin1")
        return np.asarray(batch["data"]), np.asarray(batch[self.label_key])

    def _damaged(self, path: Path, reason: object) -> UserError:
        return UserError(
            f"The {self.name} file {path} cannot be used: {' '.join(str(reason).split())}. "
            f"Restore it, or remove that copy of {self.name} so that a new one is downloaded."
        )


_TEN = "airplane automobile bird cat deer dog frog horse ship truck"
_HUNDRED = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
    castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
    elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard
    lobster man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear
    pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal
    shark shrew skunk skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank
    telephone television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""

CIFAR10_LAYOUT = Layout(
    name="CIFAR-10",
    folders=("cifar-10-batches-bin", "cifar-10-batches-py"),
    files={"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
    label_bytes=1,
    label_key="labels",
    class_names=_TEN.split(),
)
CIFAR100_LAYOUT = Layout(
    name="CIFAR-100",
    folders=("cifar-100-binary", "cifar-100-python"),
    files={"train": ["train"], "test": ["test"]},
    label_bytes=2,
    label_key="fine_labels",
    class_names=_HUNDRED.split(),
)
