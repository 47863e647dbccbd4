"""Batches cut from tensors on the device, in place of a DataLoader that transforms image by image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad


@dataclass(frozen=True, eq=False)
class Batches:
    """Normalised images and their labels, in order."""

    pixels: Tensor
    """Bytes, as (image, row, column, channel)."""
    labels: Tensor
    mean: Tensor
    """Of each channel, on the scale of the bytes. So is `std`."""
    std: Tensor
    batch_size: int

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        pixels, labels, mean, std = (
            tensor.to(device, non_blocking=non_blocking)
            for tensor in (self.pixels, self.labels, self.mean, self.std)
        )
        return replace(self, pixels=pixels, labels=labels, mean=mean, std=std)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Floats as (image, channel, row, column), which stay channels-last in memory."""
        return (pixels - self.mean).div_(self.std).permute(0, 3, 1, 2)

    def __len__(self) -> int:
        return -(-len(self.labels) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        images = map(self.normalise, self.pixels.split(self.batch_size))
        return zip(images, self.labels.split(self.batch_size), strict=True)


@dataclass(frozen=True, eq=False)
class TrainingBatches(Batches):
    """Shuffled, shifted and flipped anew each epoch. A short batch is dropped, unless it is the only one."""

    shift: int
    flip: bool

    def __len__(self) -> int:
        return max(len(self.labels) // self.batch_size, 1)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        count, height, width, _ = self.pixels.shape
        # Drawn on the CPU for the whole epoch: all devices see the same images, and no step waits for a copy.
        order = torch.randperm(count)
        top, left = torch.randint(2 * self.shift + 1, (2, count, 1))
        rows, columns = top + torch.arange(height), left + torch.arange(width)
        if self.flip:
            columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
        plans = (tensor.to(self.pixels.device).split(self.batch_size) for tensor in (order, rows, columns))
        for _, chosen, *window in zip(range(len(self)), *plans, strict=False):
            yield self.normalise(self._crop(self.pixels[chosen], *window)), self.labels[chosen]

    def _crop(self, pixels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        padded = pad(pixels, (0, 0, *[self.shift] * 4))
        images = torch.arange(len(pixels), device=pixels.device)
        return padded[images[:, None, None], rows[:, :, None], columns[:, None, :]]
