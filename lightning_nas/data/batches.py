"""Batches cut and augmented on the device, in place of a DataLoader that transforms image by image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from lightning_nas.data.pixels.pixel_file import PixelFile
from lightning_nas.errors import require

Pixels = Tensor | PixelFile
"""Bytes, as (image, row, column, channel)."""


@dataclass(frozen=True, eq=False)
class Batches:
    """Normalised images and their labels, in order."""

    pixels: Pixels
    labels: Tensor
    mean: Tensor
    """Of each channel, on the scale of the bytes. So is `std`."""
    std: Tensor
    batch_size: int

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=non_blocking)

        pixels = move(self.pixels) if isinstance(self.pixels, Tensor) else self.pixels
        return replace(
            self, pixels=pixels, labels=move(self.labels), mean=move(self.mean), std=move(self.std)
        )

    def shard(self, rank: int, world_size: int) -> Self:
        """One rank's images. Together the ranks have each image once, and a rank may have none."""
        own = slice(rank, None, world_size)
        return replace(self, pixels=self.pixels[own], labels=self.labels[own])

    def normalise(self, pixels: Tensor) -> Tensor:
        """Floats as (image, channel, row, column), which stay channels-last in memory."""
        offset, scale = self._row_offset_and_scale
        return torch.addcmul(offset, pixels.flatten(2), scale).view(pixels.shape).permute(0, 3, 1, 2)

    def __len__(self) -> int:
        return -(-len(self.labels) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for pixels, labels in self._take(torch.arange(len(self.labels))):
            yield self.normalise(pixels), labels

    def _take(self, order: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The bytes and labels of these images, batch by batch."""
        device = self.labels.device
        on_device = order.to(device, non_blocking=True)
        held = self.pixels if isinstance(self.pixels, Tensor) else self.pixels.held_on(device)
        if held is not None:
            pixels: Iterator[Tensor] = (held.index_select(0, chosen) for chosen in self._cut(on_device))
        else:
            assert isinstance(self.pixels, PixelFile)
            pixels = self.pixels.stream(self._cut(order), device)
        return zip(pixels, self._cut(self.labels[on_device]), strict=True)

    def _cut(self, tensor: Tensor) -> Sequence[Tensor]:
        return tensor.split(self.batch_size)[: len(self)]

    @cached_property
    def _row_offset_and_scale(self) -> tuple[Tensor, Tensor]:
        """Repeated along a row, because a CPU vectorises badly over only three channels."""
        width = self.pixels.shape[2]
        return (-self.mean / self.std).repeat(width), self.std.reciprocal().repeat(width)


@dataclass(frozen=True, eq=False)
class TrainingBatches(Batches):
    """Shuffled, shifted and flipped anew each epoch. A short batch is dropped, unless it is the only one."""

    shift: int
    flip: bool
    rank: int = 0
    world_size: int = 1

    def shard(self, rank: int, world_size: int) -> Self:
        """One rank's equal share of each epoch, if all ranks seed torch alike. Batches keep their size."""
        require(
            len(self.labels) >= 2 * world_size,
            f"{len(self.labels)} training images are too few for {world_size} devices. Use fewer devices.",
        )
        return replace(self, rank=rank, world_size=world_size)

    def __len__(self) -> int:
        return max(len(self.labels) // self.world_size // self.batch_size, 1)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        count = len(self.labels)
        own = slice(self.rank, count - count % self.world_size, self.world_size)
        # Drawn on the CPU for the whole epoch: all devices see the same images, and no step waits for a copy.
        order = torch.randperm(count)[own]
        corners = torch.randint(2 * self.shift + 1, (count, 2))[own]
        places = torch.column_stack([torch.arange(len(order)) % self.batch_size, corners])
        places = places.to(self.labels.device, non_blocking=True)
        for (pixels, labels), windows in zip(self._take(order), self._cut(places), strict=True):
            if self.shift:
                pixels = self._crop(pixels, windows)
            if self.flip:  # The order is random, so the first half is a random half.
                half = pixels[: len(pixels) // 2]
                half.copy_(half.flip(2))
            yield self.normalise(pixels), labels

    def _crop(self, pixels: Tensor, windows: Tensor) -> Tensor:
        """`windows` are rows of (image, top, left). Choosing among views copies whole rows of pixels."""
        _, height, width, channels = pixels.shape
        padded = pad(pixels.flatten(2), [self.shift * channels] * 2 + [self.shift] * 2)
        views = padded.unfold(1, height, 1).unfold(2, width * channels, channels)
        return views[windows.unbind(1)].reshape(pixels.shape)
