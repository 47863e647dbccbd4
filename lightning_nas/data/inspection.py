"""What a search needs to know about any LightningDataModule whose batches are images and labels."""

import getpass
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from filelock import FileLock
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities.data import sized_len
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor

from lightning_nas.data.batches import Batches
from lightning_nas.data.images import Images
from lightning_nas.errors import require
from lightning_nas.storage.files import home
from lightning_nas.task import Task
from lightning_nas.training.runner import seeded

BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")


class ClassCounts(NamedTuple):
    """How many images each class has."""

    train: Tensor
    val: Tensor

    @classmethod
    def of(cls, training: Iterable[Any], validation: Iterable[Any], task: Task) -> Self:
        require(sized_len(training), "A schedule must be planned, so the training loader needs a length.")
        return cls(class_counts(training, task.num_classes), class_counts(validation, task.num_classes))

    @property
    def uneven(self) -> bool:
        return is_uneven(self.train) or is_uneven(self.val)


def make_ready(data: LightningDataModule) -> None:
    for hook in BATCH_HOOKS:
        require(
            not is_overridden(hook, data),
            f"{type(data).__name__} has {hook}, but batches are used as its loaders give them. "
            "Move that work into the loaders, such as into a collate_fn.",
        )
    with _preparation_lock():
        data.prepare_data()
    data.setup("fit")


def task_of(data: LightningDataModule) -> Task:
    """The module's `task`, or else what its batches show. Without its classes, all labels are read."""
    if isinstance(data, Images) and not hasattr(data, "task"):
        data.setup()
    if isinstance(task := getattr(data, "task", None), Task):
        return task
    _, channels, height, width = sample_images(data, 1, seed=0).shape
    num_classes = getattr(data, "num_classes", None) or len(_given_names(data))
    if not num_classes:
        num_classes = 1 + int(_labels_of(data.train_dataloader()).max())
    return Task.from_shape(int(num_classes), channels, height, width)


def sample_images(data: LightningDataModule, count: int, seed: int) -> Tensor:
    """Training images that depend on the seed alone. Other modules' come as their loader gives them."""
    if isinstance(data, Images):
        return data.sample_images(count, seed)
    images: list[Tensor] = []
    with seeded(seed):
        for batch, _ in _pairs(data.train_dataloader()):
            images.extend(batch)
            if len(images) >= count:
                break
    require(
        len(images) >= count,
        f"A batch of {count} images is needed, but {type(data).__name__} gives only {len(images)}.",
    )
    return torch.stack(images[:count])


def class_names_of(data: LightningDataModule) -> list[str]:
    """The module's `class_names` or `classes`, or else the labels' numbers."""
    count = task_of(data).num_classes
    names = _given_names(data) or list(map(str, range(count)))
    require(
        len(names) == count,
        f"{type(data).__name__} has {count} classes, but names {len(names)}. Give one name for each.",
    )
    return names


def class_counts(loader: Iterable[Any], num_classes: int) -> Tensor:
    """How many images each class has, on the CPU."""
    counts = _labels_of(loader).bincount(minlength=num_classes)
    require(
        len(counts) == num_classes,
        f"The data has {num_classes} classes, but also the label {len(counts) - 1}. Number the classes from "
        "0, and give the data module a `num_classes` that counts them all.",
    )
    return counts


def is_uneven(counts: Tensor) -> bool:
    """Whether the largest class is over a quarter larger than the smallest, and by more than rounding."""
    least, most = int(counts.min()), int(counts.max())
    return most > max(1.25 * least, least + 1)


def _preparation_lock() -> AbstractContextManager[object]:
    """Ranks must not download or decode at once. A read-only home may have all that they need."""
    try:
        return FileLock(home() / "data.lock").acquire()
    except OSError:
        return FileLock(Path(tempfile.gettempdir(), f"lightning-nas-{getpass.getuser()}.lock")).acquire()


def _given_names(data: LightningDataModule) -> list[str]:
    given = (getattr(data, name, None) for name in ("class_names", "classes"))
    return next((list(map(str, names)) for names in given if isinstance(names, Iterable)), [])


def _labels_of(loader: Iterable[Any]) -> Tensor:
    if isinstance(loader, Batches):
        return loader.labels.cpu()
    with seeded(0):
        # Copied, because each tensor from a DataLoader's worker keeps a file open.
        labels = [label for _, batch in _pairs(loader) for label in batch.tolist()]
    require(labels and min(labels) >= 0, "A loader gives no labels, or negative ones. Number classes from 0.")
    return torch.tensor(labels)


def _pairs(loader: Iterable[Any]) -> Iterator[tuple[Tensor, Tensor]]:
    for batch in loader:
        require(
            isinstance(batch, tuple | list)
            and [part.ndim if isinstance(part, Tensor) else None for part in batch] == [4, 1]
            and batch[0].is_floating_point()
            and not batch[1].is_floating_point(),
            "Each batch of the data must be a pair of tensors: float images as (batch, channel, row, "
            "column), and a whole number as the label of each.",
        )
        yield batch[0], batch[1]
