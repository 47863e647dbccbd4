"""Fitness by real training."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import move_data_to_device
from pytorch_lightning.utilities.memory import is_oom_error
from torch import Tensor, nn

from lightning_nas.data import ClassCounts, task_of
from lightning_nas.data.batches import TrainingBatches
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.evaluators.base import Evaluator, Result
from lightning_nas.spaces import Architecture, Space
from lightning_nas.task import Task
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import Runner, seeded
from lightning_nas.training.seeds import derive_seed

USUAL_STEPS, MOST_USUAL_EPOCHS, MOST_USUAL_CELLS = 700, 20, 3
FEWEST_EPOCHS_TO_SHIFT = 4
"""Shifted images guard against learning by heart. In a shorter training they only slow the learning."""
PIECES = (1, 2, 4, 8, 16, 32, 64)
"""Into how many pieces a batch is cut, until a candidate fits in memory."""

log = logging.getLogger(__name__)


class Training(Evaluator):
    """Trains each candidate from scratch and measures its validation accuracy, balanced for uneven classes.

    Args:
        epochs: The length of a full training. By default as many as make about 700 steps, from 1 to 20.
        short_epochs: The length of a cheaper training with its own schedule, for searchers that use one.
        image_size: Shrink the images to this side. By default they stay as they are.
        width: Channels of the trained network's stem. By default the space's own.
        cells_per_stage: Depth of the trained network. By default the space's own, but at most three.
        recipe: The optimiser's settings.
        soft: Give part of the credit for a close call. It tells similar networks apart with fewer images.
        cuda_graphs: On a GPU, replay each training step with one launch.
    """

    fitness_name = "validation accuracy"
    needs_images = True

    def __init__(
        self,
        epochs: int | None = None,
        short_epochs: int | None = None,
        image_size: int | None = None,
        width: int | None = None,
        cells_per_stage: int | None = None,
        recipe: Recipe = Recipe(),  # noqa: B008
        soft: bool = False,
        cuda_graphs: bool = False,
    ) -> None:
        require_positive(epochs=epochs, short_epochs=short_epochs, image_size=image_size)
        require_positive(width=width, cells_per_stage=cells_per_stage)
        self.epochs = epochs
        self.short_epochs = short_epochs
        self.image_size = image_size
        self.width = width
        self.cells_per_stage = cells_per_stage
        self.recipe = recipe
        self.soft = soft
        self.cuda_graphs = cuda_graphs

    def setup(self, space: Space, data: LightningDataModule | None, runner: Runner) -> None:
        super().setup(space, data, runner)
        if data is None:
            raise UserError("Training needs images. Add `data: CIFAR10` to the config.")
        self.task = task_of(data)
        depth = self.cells_per_stage or min(getattr(space, "cells_per_stage", 1), MOST_USUAL_CELLS)
        self.trained_space = space.scaled(width=self.width, cells_per_stage=depth)
        self.loaders = data.train_dataloader(), data.val_dataloader()
        self.counts = ClassCounts.of(self.loaders[0], self.loaders[1], self.task)
        epochs = self.epochs or min(max(round(USUAL_STEPS / len(self.loaders[0])), 1), MOST_USUAL_EPOCHS)
        require((self.short_epochs or 0) < epochs, f"short_epochs must be below epochs, which is {epochs}.")
        self.schedules = (self.short_epochs, epochs) if self.short_epochs else (epochs,)
        self.fitness_name = "soft " * self.soft + "balanced " * self.counts.uneven + "validation accuracy"

    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        # Batches held in memory move once and stay. A DataLoader passes through untouched.
        self.loaders = move_data_to_device(self.loaders, self.runner.device)
        for pieces in PIECES[:-1]:
            try:
                return self._train(architecture, epochs, seed, pieces)
            except (MemoryError, RuntimeError) as error:
                if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or is_oom_error(error)):
                    raise
            torch.cuda.empty_cache()  # only here is the exception gone, and with it the network
            log.warning(f"{architecture} ran out of memory, and is tried with batches of half the size.")
        return self._train(architecture, epochs, seed, PIECES[-1])

    def _train(self, architecture: Architecture, epochs: int, seed: int, pieces: int) -> Result:
        training, validation = self.loaders
        if isinstance(training, TrainingBatches) and epochs < FEWEST_EPOCHS_TO_SHIFT:
            training = replace(training, shift=0)
        training, validation = InPieces(training, pieces), InPieces(validation, pieces)
        recipe = self.recipe.for_smaller_batches(pieces)
        with seeded(derive_seed(seed, architecture)):
            network = self._build(architecture)
            candidate = Candidate(network, self.task, recipe, epochs * len(training), self.counts)
        candidate.replayable &= self.cuda_graphs
        with seeded(seed):  # The same batches for all candidates take some luck out of comparing them.
            self.runner.fit(candidate, training, epochs)
            metrics = self.runner.validate(candidate, validation)
        if not math.isfinite(metrics["val_loss"]):
            raise FloatingPointError("the validation loss diverged")
        return Result(metrics["val_soft_accuracy" if self.soft else "val_accuracy"])

    def _build(self, architecture: Architecture) -> nn.Module:
        if not self.image_size or self.image_size >= self.task.image_size:
            return self.trained_space.build_for(architecture, self.task)
        shrunken = Task(self.task.num_classes, self.task.channels, self.image_size)
        network = self.trained_space.build_for(architecture, shrunken)
        return nn.Sequential(nn.AdaptiveAvgPool2d(self.image_size), network)


@dataclass
class InPieces:
    """Smaller batches from any loader. A piece keeps two images, which batch norm may need."""

    batches: Any
    pieces: int

    def __len__(self) -> int:
        return len(self.batches) * self.pieces

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for images, labels in self.batches:
            pieces = max(min(self.pieces, len(labels) // 2), 1)
            yield from zip(images.tensor_split(pieces), labels.tensor_split(pieces), strict=True)
