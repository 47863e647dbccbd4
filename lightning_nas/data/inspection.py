"""What a search needs to know about any LightningDataModule whose batches are images and labels."""

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from lightning_nas.data.in_memory import InMemoryImages
from lightning_nas.errors import require
from lightning_nas.fitting import seeded
from lightning_nas.task import Task


def task_of(data: LightningDataModule) -> Task:
    """The module's `task`, or else what its batches show. Without `num_classes`, all labels are read."""
    if isinstance(task := getattr(data, "task", None), Task):
        return task
    _, channels, height, width = sample_images(data, 1, seed=0).shape
    require(height == width, f"Images must be square, but {type(data).__name__} gives {height}x{width}.")
    with seeded(0):
        num_classes = getattr(data, "num_classes", None) or 1 + max(
            int(labels.max()) for _, labels in data.train_dataloader()
        )
    return Task(num_classes, channels, height)


def sample_images(data: LightningDataModule, count: int, seed: int) -> Tensor:
    """Training images that depend on the seed alone. Other modules' come as their loader gives them."""
    if isinstance(data, InMemoryImages):
        return data.sample_images(count, seed)
    name = type(data).__name__
    images: list[Tensor] = []
    with seeded(seed):
        for batch in data.train_dataloader():
            require(
                isinstance(batch, tuple | list) and len(batch) == 2 and getattr(batch[0], "ndim", 0) == 4,
                f"Each batch of {name} must be a pair: images as (batch, channel, row, column), and labels.",
            )
            images.extend(batch[0])
            if len(images) >= count:
                break
    require(
        len(images) >= count, f"A batch of {count} images is needed, but {name} gives only {len(images)}."
    )
    return torch.stack(images[:count])
