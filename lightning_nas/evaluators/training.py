"""Fitness by real training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import move_data_to_device

from lightning_nas.data.batches import TrainingBatches
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.evaluators.base import Evaluator, Result
from lightning_nas.spaces import Architecture, Fidelity, Space
from lightning_nas.training.candidate_factory import CandidateFactory
from lightning_nas.training.out_of_memory import within_memory
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import Runner, seeded
from lightning_nas.training.seeds import derive_seed

USUAL_BATCHES, MOST_USUAL_EPOCHS, MOST_USUAL_CELLS = 700, 20, 3
FEWEST_EPOCHS_TO_SHIFT = 4
"""Shifted images guard against learning by heart. In a shorter training they only slow the learning."""
MOST_CURVE_POINTS = 50


class Training(Evaluator):
    """Trains each candidate and measures its validation accuracy, balanced for uneven classes.

    Args:
        epochs: The length of a full training. By default as many as make about 700 batches, from 1 to 20.
        short_epochs: The length of a cheaper training with its own schedule, for searchers that use one.
        image_size: Shrink the images to a square of this side. By default they stay as they are.
        width: Channels of the trained network's stem. By default the space's own.
        cells_per_stage: Depth of the trained network. By default the space's own, but at most three.
        recipe: The optimiser's settings.
        soft: Give part of the credit for a close call. It tells similar networks apart with fewer images.
        cuda_graphs: On a GPU, replay each training step with one launch.
        data_share: The share of the training batches that each epoch reads.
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
        data_share: float = 1.0,
    ) -> None:
        require_positive(short_epochs=short_epochs)
        self.epochs = epochs
        self.short_epochs = short_epochs
        self.image_size = image_size
        self.width = width
        self.cells_per_stage = cells_per_stage
        self.recipe = replace(recipe)  # A copy, because all calls share the default.
        self.soft = soft
        self.cuda_graphs = cuda_graphs
        self.data_share = data_share
        self.fidelity = self._fidelity()

    def setup(self, space: Space, data: LightningDataModule | None, runner: Runner) -> None:
        super().setup(space, data, runner)
        if data is None:
            raise UserError("Training needs images. Add `data: CIFAR10` to the config.")
        fidelity = self._fidelity()
        if not fidelity.cells_per_stage and hasattr(space, "cells_per_stage"):
            fidelity = replace(fidelity, cells_per_stage=min(space.cells_per_stage, MOST_USUAL_CELLS))
        self.candidates = CandidateFactory(space, data, self.recipe, fidelity)
        self.loaders = self.candidates.train_loader, self.candidates.val_loader
        batches = len(ShareOfBatches(self.candidates.train_loader, fidelity.data_share))
        epochs = fidelity.epochs or min(max(round(USUAL_BATCHES / batches), 1), MOST_USUAL_EPOCHS)
        require((self.short_epochs or 0) < epochs, f"short_epochs must be below epochs, which is {epochs}.")
        self.fidelity = replace(fidelity, epochs=epochs)
        self.schedules = (self.short_epochs, epochs) if self.short_epochs else (epochs,)
        balanced = self.candidates.counts.uneven
        self.fitness_name = "soft " * self.soft + "balanced " * balanced + "validation accuracy"

    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        # Batches held in memory move once and stay. A DataLoader passes through untouched.
        self.loaders = move_data_to_device(self.loaders, self.runner.device)
        fidelity = replace(self.fidelity, epochs=epochs)
        return within_memory(partial(self._train, architecture, fidelity, seed), architecture)

    def _fidelity(self) -> Fidelity:
        return Fidelity(self.epochs, self.data_share, self.image_size, self.width, self.cells_per_stage)

    def _train(self, architecture: Architecture, fidelity: Fidelity, seed: int, micro_batches: int) -> Result:
        epochs = fidelity.epochs or self.schedules[-1]
        training, validation = self.loaders
        if isinstance(training, TrainingBatches) and epochs < FEWEST_EPOCHS_TO_SHIFT:
            training = replace(training, shift=0)
        batches = ShareOfBatches(training, fidelity.data_share)
        steps = epochs * self.runner.steps_per_epoch(batches)
        with seeded(derive_seed(seed, architecture)):
            candidate = self.candidates.build(architecture, steps, micro_batches)
        candidate.replayable &= self.cuda_graphs
        with seeded(seed):  # The same batches for all candidates take some luck out of comparing them.
            losses = self.runner.fit(candidate, batches, epochs)
            measures = self.runner.validate(candidate, validation)
        if not math.isfinite(measures["val_loss"]):
            raise FloatingPointError("the validation loss diverged")
        fitness = measures["val_soft_accuracy" if self.soft else "val_accuracy"]
        return Result(fitness, measures=measures, losses=_loss_curve(losses))


@dataclass
class ShareOfBatches:
    """The first batches of each epoch, as with a Trainer's `limit_train_batches`."""

    loader: Any
    share: float

    def __len__(self) -> int:
        return math.ceil(self.share * len(self.loader))

    def __iter__(self) -> Iterator[Any]:
        return islice(self.loader, len(self))


def _loss_curve(losses: list[float]) -> tuple[float, ...]:
    """The means over equal stretches of the training, rounded to keep the journal small."""
    finite = list(filter(math.isfinite, losses))  # In 16 bits a batch can overflow, and is then skipped.
    stretches = np.array_split(finite, min(len(finite), MOST_CURVE_POINTS))
    return tuple(round(float(stretch.mean()), 4) for stretch in stretches)
