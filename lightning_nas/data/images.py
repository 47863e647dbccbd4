"""What all built-in data sets share: the split, the batches and samples for scoring."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from lightning_nas.data.batches import Batches, Pixels, TrainingBatches
from lightning_nas.data.listing import some
from lightning_nas.data.listing.entries import escaped
from lightning_nas.data.pixels.view import View
from lightning_nas.data.splitting import TEST, TRAIN, VAL, Catalogue, Split, cut, shuffled
from lightning_nas.errors import require, require_positive
from lightning_nas.task import Task


class Images(LightningDataModule, ABC):
    """Labelled images, split three ways. A subclass reads them, and gives the attributes declared here.

    Args:
        batch_size: Images in a training step. By default 128, and fewer if they are large or few.
        train_images: Train on only this many images. By default, on all that are not held out.
        val_images: Validate on this many images. By default on the data set's own, or else on a tenth.
        shift: Move each training image by up to this many pixels, filling with black. By default an eighth.
        flip: Mirror half of the training images. By default only if they show that this keeps the class.
        split_seed: Decides which images are held out. The run's seed does not, so runs can be compared.
    """

    task: Task
    view: View
    class_names: list[str]
    mean: tuple[float, ...]
    """Of each channel, from 0 to 255. So is `std`."""
    std: tuple[float, ...]

    def __init__(
        self,
        batch_size: int | None = None,
        train_images: int | None = None,
        val_images: int | None = None,
        shift: int | None = None,
        flip: bool | None = None,
        split_seed: int = 0,
    ) -> None:
        super().__init__()
        for name, value, least in (
            ("batch_size", batch_size, 2),
            ("train_images", train_images, 2),
            ("val_images", val_images, 1),
            ("shift", shift, 0),
            ("split_seed", split_seed, 0),
        ):
            require(
                value is None or value >= least, f"The data's {name} must be at least {least}, not {value}."
            )
        require(split_seed < 2**32, f"The data's split_seed must be below {2**32}, not {split_seed}.")
        require_positive(batch_size=batch_size)
        # `setup` fills in the three that depend on the images.
        self.batch_size = cast(int, batch_size)
        self.shift = cast(int, shift)
        self.flip = flip
        self.train_images = train_images
        self.val_images = val_images
        self.split_seed = split_seed
        self._parts: list[tuple[Pixels, Tensor]] = []

    @abstractmethod
    def catalogue(self) -> Catalogue:
        """Find the images, and set `class_names`."""

    @abstractmethod
    def decode(self, training: np.ndarray, labels: np.ndarray) -> Pixels:
        """All images. `task`, `view`, `mean` and `std` follow from these training rows and their labels."""

    def split(self, catalogue: Catalogue) -> Split:
        """Which images are for training, validation and the test. Override it to give your own."""
        return cut(catalogue, self.class_names, self.val_images, self.split_seed)

    def setup(self, stage: str | None = None) -> None:
        if not self._parts:
            self._arrange()
        size, available = self.task.image_size, len(self._parts[TRAIN][1])
        count = self.train_images or available
        require(
            count <= available,
            f"{type(self).__name__} has {available:,} images that are not held out, too few to train on "
            f"{count:,}. Lower the data's train_images or val_images.",
        )
        if self.batch_size is None:  # Small enough for the memory, and for 16 steps an epoch.
            self.batch_size = 2 ** int(np.log2(np.clip(min(8192 / size, count / 16), 8, 128)))
        if self.shift is None:
            self.shift = size // 8
        require(
            self.shift < size, f"The data's shift must be below the image size, {size}, not {self.shift}."
        )

    def train_dataloader(self) -> Batches:
        return self._placed(TrainingBatches(**self._fields(TRAIN), shift=self.shift, flip=self.view.flip))

    def val_dataloader(self) -> Batches:
        return self._placed(Batches(**self._fields(VAL)))

    def test_dataloader(self) -> Batches:
        return self._placed(Batches(**self._fields(TEST)))

    def sample_images(self, count: int, seed: int) -> Tensor:
        """Different training images, normalised but not augmented."""
        training = Batches(**self._fields(TRAIN))
        available = len(training.labels)
        require(
            count <= available,
            f"A batch of {count} images is needed, but the data has {available} to train on. "
            "Lower the batch_size that NASWT is given, or use more images.",
        )
        chosen = np.random.default_rng(seed).choice(available, count, replace=False)
        [(images, _)] = replace(
            training, pixels=training.pixels[chosen], labels=training.labels[chosen], batch_size=count
        )
        return images

    @property
    def summary(self) -> dict[str, str]:
        train, val, test = (len(labels) for _, labels in self._parts)
        names = list(map(escaped, self.class_names))
        found = (
            f"{len(names)} classes ({some(names)}); "
            f"{self.train_images or train:,} to train, {val:,} to validate, {test:,} kept for the test"
        )
        return {"Images": found, "The model sees": str(self.view)}

    @property
    def alters_pixels(self) -> bool:
        """Whether the view does more than resize small square pictures, as any view would."""
        return False

    @property
    def fingerprint(self) -> str:
        return self.fingerprint_for(self.task)

    def fingerprint_for(self, task: Task) -> str:
        """Tells which images and labels are in which part, wherever they are stored."""
        train, val, _ = self._split
        digest = hashlib.sha256(repr((task[:3], self.class_names, len(train), len(val))).encode())
        for rows in self._split:
            digest.update(self._catalogue.checksums[rows].tobytes() + self._catalogue.labels[rows].tobytes())
        return digest.hexdigest()[:16]

    def examples(self, count: int) -> list[Tensor]:
        """For each class, the bytes of up to so many training images."""
        pixels, labels = self._parts[TRAIN]
        by_class = labels.argsort(stable=True).split(
            labels.bincount(minlength=len(self.class_names)).tolist()
        )
        chosen = (pixels[rows[:count].numpy()] for rows in by_class)
        return [each if isinstance(each, Tensor) else each.read() for each in chosen]

    def records(self) -> Iterator[dict[str, Any]]:
        """Each image's class, part and group."""
        parts = np.full(len(self._catalogue.labels), "unused", dtype=object)
        for name, rows in zip(Split._fields, self._split, strict=True):
            parts[rows[: self.train_images if name == "train" else None]] = name
        for row, (label, group) in enumerate(
            zip(self._catalogue.labels, self._catalogue.groups, strict=True)
        ):
            yield {"image": row, "class": self.class_names[label], "part": parts[row], "group": group}

    def _arrange(self) -> None:
        catalogue = self.catalogue()
        labels = catalogue.labels.astype(np.int64)
        self._catalogue = catalogue._replace(labels=labels)
        train, val, test = map(np.asarray, self.split(self._catalogue))
        # In this order, the first so many images are a stratified subset.
        train = shuffled(train, labels, self.split_seed)
        val = shuffled(val, labels, self.split_seed)[: self.val_images]
        self._split = Split(train, val, test)
        pixels = self.decode(train, labels[train])
        self._parts = [(pixels[rows], torch.from_numpy(labels[rows])) for rows in self._split]

    def _fields(self, part: int) -> dict[str, Any]:
        self.setup()
        pixels, labels = self._parts[part]
        if part == TRAIN and self.train_images:
            pixels, labels = pixels[: self.train_images], labels[: self.train_images]
        mean, std = torch.tensor(self.mean), torch.tensor(self.std)
        return {"pixels": pixels, "labels": labels, "mean": mean, "std": std, "batch_size": self.batch_size}

    def _placed(self, batches: Batches) -> Batches:
        return batches.to(self.trainer.strategy.root_device) if self.trainer else batches
