"""Fitness without training."""

import math
from functools import lru_cache, partial

import torch
from pytorch_lightning import LightningDataModule

from lightning_nas.data import sample_images, task_of
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.evaluators.base import Evaluator, Result
from lightning_nas.networks.naswt import naswt
from lightning_nas.spaces import Architecture, Fidelity, Space
from lightning_nas.training.runner import Runner, seeded
from lightning_nas.training.seeds import derive_seed


class Naswt(Evaluator):
    """Scores the untrained network on one batch of images, the same for the whole run, in float32.

    Args:
        batch_size: Images in the batch. Scores are comparable only at equal sizes.
        width: Channels of the scored network's stem. By default 16 for NasBench101, else the space's own.
    """

    fitness_name = "NASWT score"
    needs_images = True

    def __init__(self, batch_size: int = 128, width: int | None = None) -> None:
        require(
            batch_size >= 2, f"Naswt compares images, so batch_size must be at least 2, not {batch_size}."
        )
        require_positive(batch_size=batch_size, width=width)
        self.batch_size = batch_size
        self.width = width

    def setup(self, space: Space, data: LightningDataModule | None, runner: Runner) -> None:
        super().setup(space, data, runner)
        if data is None:
            raise UserError("Naswt needs images. Add `data: CIFAR10` to the config.")
        self.task = task_of(data)
        self.build_network = space.network_builder(Fidelity(width=self.width or space.scoring_width))
        self.images = lru_cache(maxsize=16)(partial(sample_images, data, self.batch_size))
        self.images(0)  # Too few images are reported now, not in the first trial.

    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        device = self.runner.device
        with seeded(derive_seed(seed, architecture)):
            network = self.build_network(architecture, self.task)
            score = naswt(network.to(device), self.images(seed).to(device, torch.float32))
        return Result(score if math.isfinite(score) else None)
