"""A trained network with its preprocessing and class names."""

import itertools
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lightning_nas.data.pixels.view import View
from lightning_nas.errors import UserError, require
from lightning_nas.export.resizing import resized
from lightning_nas.networks.probing import in_layout
from lightning_nas.task import Task

PREDICTION_BATCH_SIZE = 64


class Classifier(nn.Module):
    """Gives a probability for each of `class_names`.

    It takes bytes as (image, row, column, channel), of any height and width. Without `mean` and `std`,
    it takes floats as (image, channel, row, column), prepared as its training loader prepared them.
    """

    mean: Tensor | None
    std: Tensor | None

    def __init__(
        self,
        network: nn.Module,
        task: Task,
        class_names: Sequence[str],
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
        view: View | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.task = task
        self.view = view or View(task.image_size, task.channels)
        self.class_names = list(class_names)
        for name, values in {"mean": mean, "std": std}.items():
            self.register_buffer(name, None if values is None else torch.tensor(values).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if self.mean is not None and self.std is not None:
            self._require_bytes(images)
            images = (self.resized(images) - self.mean) / self.std
        return self.network(in_layout(images)).softmax(dim=1)

    @torch.inference_mode()
    def predict(self, paths: str | Path | Iterable[str | Path]) -> list[str]:
        """The likeliest class of each image file, read as the training images were."""
        if self.mean is None:
            raise UserError(
                "This model does not know how its DataModule prepared images, so it cannot read files. "
                "Prepare a batch as that did, and call the model on it."
            )
        files = iter(paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths])
        labels: list[int] = []
        while batch := list(itertools.islice(files, PREDICTION_BATCH_SIZE)):
            require(
                all(isinstance(path, str | PathLike) for path in batch),
                "predict takes the paths of image files. For pixels, call the model on a uint8 tensor of "
                "shape (batch, height, width, channel).",
            )
            pixels = np.stack([self.read(path) for path in batch])
            labels += self(torch.from_numpy(pixels).to(self.mean.device)).argmax(dim=1).tolist()
        return [self.class_names[label] for label in labels]

    def read(self, path: str | Path) -> np.ndarray:
        """What the model sees of an image file: bytes as (row, column, channel)."""
        return self.view.read(path)

    def resized(self, images: Tensor) -> Tensor:
        if not torch.compiler.is_exporting() and images.shape[1:3] == (self.view.size, self.view.size):
            return images.permute(0, 3, 1, 2)
        return resized(images, self.view)

    def _require_bytes(self, images: Tensor) -> None:
        if not (images.dtype == torch.uint8 and images.ndim == 4 and images.shape[3] == self.task.channels):
            raise UserError(
                f"Give the images as uint8 of shape (batch, height, width, {self.task.channels}), not as "
                f"{images.dtype} of shape {tuple(images.shape)}. The model resizes and normalises them."
            )
