"""Decoded images in a file: held on the device if they fit, and otherwise read batch by batch."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Self

import numpy as np
import torch
from torch import Tensor

CPU_BYTES = 1_500_000_000
GPU_SHARE = 0.25
"""Of the total memory, not the free memory, so that it does not depend on what ran before."""
_BATCHES_AHEAD = 2
_IMAGES_A_COPY = 128


@dataclass(frozen=True, eq=False)
class PixelFile:
    """Some images of a file. Indexing selects among them, and reads nothing."""

    file: BinaryIO
    """Stays open, so a run keeps its images when another process replaces the file."""
    offsets: np.ndarray
    image_shape: tuple[int, int, int]
    _held: dict[torch.device, Tensor] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.offsets), *self.image_shape

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return replace(self, offsets=self.offsets[chosen])

    def read(self) -> Tensor:
        return self._fill(torch.empty(self.shape, dtype=torch.uint8), np.arange(len(self.offsets)))

    def held_on(self, device: torch.device) -> Tensor | None:
        """All the images, read once, or None if the file is too large for the device."""
        if device not in self._held and os.fstat(self.file.fileno()).st_size <= _room_on(device):
            pixels = torch.empty(self.shape, dtype=torch.uint8, device=device)
            pieces = torch.arange(len(pixels)).split(_IMAGES_A_COPY)
            for target, piece in zip(pixels.split(_IMAGES_A_COPY), self.stream(pieces, device), strict=True):
                target.copy_(piece)
            self._held[device] = pixels
        return self._held.get(device)

    def stream(self, batches: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
        """The images of each batch of indices, while a thread reads the next."""
        waiting: deque[Future[Tensor]] = deque()
        with ThreadPoolExecutor(1) as reader:
            for chosen in batches:
                # Pinned, so that the copy to a GPU makes nobody wait.
                buffer = torch.empty(
                    len(chosen), *self.image_shape, dtype=torch.uint8, pin_memory=device.type == "cuda"
                )
                waiting.append(reader.submit(self._fill, buffer, chosen.numpy()))
                if len(waiting) > _BATCHES_AHEAD:
                    yield waiting.popleft().result().to(device, non_blocking=True)
            for read in waiting:
                yield read.result().to(device, non_blocking=True)

    def _fill(self, buffer: Tensor, chosen: np.ndarray) -> Tensor:
        # Plain reads, because the pages of a memory map would count as this process's memory.
        for image, offset in zip(buffer.numpy(), self.offsets[chosen].tolist(), strict=True):
            if os.preadv(self.file.fileno(), [image.data], offset) != image.nbytes:
                raise OSError(f"{self.file.name} was cut short while in use")
        return buffer


def _room_on(device: torch.device) -> float:
    if device.type == "cuda":
        return GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
    return CPU_BYTES
