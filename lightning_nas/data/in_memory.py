"""What all data sets that fit in memory share: the split, the batches and samples for scoring."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from lightning_nas.data.batches import Batches, TrainingBatches
from lightning_nas.errors import require
from lightning_nas.task import Task

Part = Literal["train", "test"]


class InMemoryImages(LightningDataModule, ABC):
    """Images kept as one tensor. A subclass gives `task`, `mean`, `std` and `read`.

    Args:
        batch_size: Images in a training step.
        train_images: Train on only this many images. By default, on all that are not held out.
        val_images: How many training images to hold out for validation. By default, a tenth.
        shift: Move each training image by up to this many pixels, filling with black.
        flip: Mirror half of the training images.
        split_seed: Decides which images are held out. The run's seed does not, so runs can be compared.
    """

    task: Task
    mean: tuple[float, ...]
    """Of each channel, from 0 to 255. So is `std`."""
    std: tuple[float, ...]

    def __init__(
        self,
        batch_size: int = 128,
        train_images: int | None = None,
        val_images: int | None = None,
        shift: int = 4,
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
        self.batch_size = batch_size
        self.train_images = train_images
        self.val_images = val_images
        self.shift = shift
        self.flip = flip
        self.split_seed = split_seed

    @abstractmethod
    def read(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """Bytes as (image, row, column, channel), and labels."""

    def setup(self, stage: str | None = None) -> None:
        if stage != "test":
            _ = self._split  # Bad files are reported now, not in the first trial.

    def train_dataloader(self) -> Batches:
        return self._placed(self._split[0])

    def val_dataloader(self) -> Batches:
        return self._placed(self._split[1])

    def test_dataloader(self) -> Batches:
        return self._placed(Batches(**self._fields(*self.read("test"))))

    def sample_images(self, count: int, seed: int) -> Tensor:
        """Different training images, normalised but not augmented."""
        training = self._split[0]
        available = len(training.labels)
        require(
            count <= available,
            f"A batch of {count} images is needed, but the data has {available} to train on. "
            "Lower the batch size, or raise the data's train_images.",
        )
        chosen = np.random.default_rng(seed).choice(available, count, replace=False)
        return training.normalise(training.pixels[torch.from_numpy(chosen)])

    @cached_property
    def _split(self) -> tuple[Batches, Batches]:
        pixels, labels = self.read("train")
        count = len(labels)
        held_out = self.val_images or max(count // 10, 1)
        kept = self.train_images or max(count - held_out, 2)
        require(
            held_out + kept <= count,
            f"{type(self).__name__} has {count:,} training images, too few to train on {kept:,} and "
            f"validate on {held_out:,}. Lower the data's train_images or val_images.",
        )
        # From opposite ends, so one set's size does not change the other. NumPy freezes this stream.
        order = np.random.RandomState(self.split_seed).permutation(count)
        train, val = (
            self._fields(pixels[chosen], labels[chosen]) for chosen in (order[:kept], order[-held_out:])
        )
        return TrainingBatches(**train, shift=self.shift, flip=self.flip), Batches(**val)

    def _fields(self, pixels: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        return {
            "pixels": torch.from_numpy(pixels).contiguous(),
            "labels": torch.from_numpy(labels).long(),
            "mean": torch.tensor(self.mean),
            "std": torch.tensor(self.std),
            "batch_size": self.batch_size,
        }

    def _placed(self, batches: Batches) -> Batches:
        return batches.to(self.trainer.strategy.root_device) if self.trainer else batches
