"""What all built-in data sets share: the split, the batches and samples for scoring."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from lightning_nas.data.batches import Batches, Pixels, TrainingBatches
from lightning_nas.data.listing import some
from lightning_nas.data.splitting import TEST, TRAIN, VAL, Catalogue, Split, cut, shuffled
from lightning_nas.errors import require, require_positive
from lightning_nas.task import Task


class Contents(NamedTuple):
    """All the images of a data set."""

    pixels: Pixels
    catalogue: Catalogue
    checksums: np.ndarray
    """One for each image, which changes when the image does."""


class Images(LightningDataModule, ABC):
    """Labelled images, split three ways. A subclass gives `load`, and the attributes declared here.

    Args:
        batch_size: Images in a training step. By default 128, and fewer if they are large or few.
        train_images: Train on only this many images. By default, on all that are not held out.
        val_images: Validate on this many images. By default on the data set's own, or else on a tenth.
        shift: Move each training image by up to this many pixels, filling with black. By default an eighth.
        flip: Mirror half of the training images. Turn it off where left and right matter, as in text.
        split_seed: Decides which images are held out. The run's seed does not, so runs can be compared.
    """

    task: Task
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
        flip: bool = True,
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
        # `setup` fills in the two that depend on the images.
        self.batch_size = cast(int, batch_size)
        self.shift = cast(int, shift)
        self.train_images = train_images
        self.val_images = val_images
        self.flip = flip
        self.split_seed = split_seed
        self._parts: list[tuple[Pixels, Tensor]] = []

    @abstractmethod
    def load(self) -> Contents: ...

    def split(self, catalogue: Catalogue) -> Split:
        """Which images are for training, validation and the test. Override it to give your own."""
        return cut(catalogue, self.class_names, self.val_images, self.split_seed)

    def measure(self, training: np.ndarray) -> None:
        """Set `mean` and `std` from the images with these indices, unless they are known."""

    def setup(self, stage: str | None = None) -> None:
        if not self._parts:
            self._arrange(self.load())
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
        return self._placed(TrainingBatches(**self._fields(TRAIN), shift=self.shift, flip=self.flip))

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
    def description(self) -> str:
        train, val, test = (len(labels) for _, labels in self._parts)
        names = [name if name.isprintable() else ascii(name) for name in self.class_names]
        return (
            f"{len(names)} classes ({some(names)}) at {self.task.image_size} pixels; "
            f"{self.train_images or train:,} to train, {val:,} to validate, {test:,} kept for the test"
        )

    def _arrange(self, contents: Contents) -> None:
        labels = contents.catalogue.labels.astype(np.int64)
        train, val, test = map(np.asarray, self.split(contents.catalogue))
        # In this order, the first so many images are a stratified subset.
        train = shuffled(train, labels, self.split_seed)
        val = shuffled(val, labels, self.split_seed)[: self.val_images]
        self.measure(train)
        digest = hashlib.sha256(repr((self.task[:3], self.class_names, len(train), len(val))).encode())
        for rows in (train, val, test):
            digest.update(contents.checksums[rows].tobytes() + labels[rows].tobytes())
        self.fingerprint = digest.hexdigest()[:16]
        """Tells which images and labels are in which part, wherever they are stored."""
        self._parts = [(contents.pixels[rows], torch.from_numpy(labels[rows])) for rows in (train, val, test)]

    def _fields(self, part: int) -> dict[str, Any]:
        self.setup()
        pixels, labels = self._parts[part]
        if part == TRAIN and self.train_images:
            pixels, labels = pixels[: self.train_images], labels[: self.train_images]
        mean, std = torch.tensor(self.mean), torch.tensor(self.std)
        return {"pixels": pixels, "labels": labels, "mean": mean, "std": std, "batch_size": self.batch_size}

    def _placed(self, batches: Batches) -> Batches:
        return batches.to(self.trainer.strategy.root_device) if self.trainer else batches
