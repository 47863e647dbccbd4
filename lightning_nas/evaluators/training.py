"""Fitness by real training."""

import math

from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import move_data_to_device
from pytorch_lightning.utilities.data import sized_len

from lightning_nas.data import task_of
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.evaluators.base import Evaluator, Result
from lightning_nas.fitting import Runner, seeded
from lightning_nas.networks.candidate import Candidate
from lightning_nas.networks.recipe import Recipe
from lightning_nas.seeds import derive_seed
from lightning_nas.spaces import Architecture, Space


class Training(Evaluator):
    """Trains each candidate from scratch with Nesterov SGD and measures its validation accuracy.

    Args:
        epochs: The length of a full training.
        short_epochs: The length of a cheaper training with its own schedule, for searchers that use one.
        width: Channels of the trained network's stem. By default the space's own.
        cells_per_stage: Depth of the trained network. One is a cheap stand-in; null is the space's own.
        recipe: The optimiser's settings.
    """

    fitness_name = "validation accuracy"
    needs_images = True

    def __init__(
        self,
        epochs: int = 4,
        short_epochs: int | None = None,
        width: int | None = None,
        cells_per_stage: int | None = 1,
        recipe: Recipe = Recipe(),  # noqa: B008
    ) -> None:
        require_positive(epochs=epochs, width=width, cells_per_stage=cells_per_stage)
        require(
            short_epochs is None or 1 <= short_epochs < epochs,
            f"Training's short_epochs must be at least 1 and below epochs ({epochs}), not {short_epochs}.",
        )
        self.schedules = (epochs,) if short_epochs is None else (short_epochs, epochs)
        self.width = width
        self.cells_per_stage = cells_per_stage
        self.recipe = recipe

    def setup(self, space: Space, data: LightningDataModule | None, runner: Runner) -> None:
        super().setup(space, data, runner)
        if data is None:
            raise UserError("Training needs images. Add `data: CIFAR10` to the config.")
        self.task = task_of(data)
        self.trained_space = space.scaled(width=self.width, cells_per_stage=self.cells_per_stage)
        self.loaders = data.train_dataloader(), data.val_dataloader()
        require(
            sized_len(self.loaders[0]),
            f"Training plans its schedule, so the training loader of {type(data).__name__} needs a length.",
        )

    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        # Batches held in memory move once and stay. A DataLoader passes through untouched.
        training, validation = self.loaders = move_data_to_device(self.loaders, self.runner.device)
        with seeded(derive_seed(seed, architecture)):
            network = self.trained_space.build(architecture, *self.task)
            candidate = Candidate(network, self.recipe, steps=epochs * len(training))
            self.runner.fit(candidate, training, epochs)
            metrics = self.runner.validate(candidate, validation)
        if not math.isfinite(metrics["val_loss"]):
            raise FloatingPointError("the validation loss diverged")
        return Result(metrics["val_accuracy"])
