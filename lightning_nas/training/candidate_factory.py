"""From an architecture to the module that is trained, in a search and in `retrain` alike."""

from functools import partial

from pytorch_lightning import LightningDataModule

from lightning_nas.data import ClassCounts, task_of
from lightning_nas.networks.resizing import at_resolution, without_resizing
from lightning_nas.spaces.base import Architecture, Space
from lightning_nas.spaces.fidelity import FULL_FIDELITY, Fidelity
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.recipe import Recipe


class CandidateFactory:
    """Holds what all candidates have in common. `data` is already set up."""

    def __init__(
        self, space: Space, data: LightningDataModule, recipe: Recipe, fidelity: Fidelity = FULL_FIDELITY
    ) -> None:
        self.space = space
        self.recipe = recipe
        self.task = task_of(data)
        self.image_size = min(fidelity.image_size or self.task.image_size, self.task.image_size)
        self.build_network = space.network_builder(fidelity)
        self.train_loader, self.val_loader = data.train_dataloader(), data.val_dataloader()
        self.counts = ClassCounts.of(self.train_loader, self.val_loader, self.task)

    def build(self, architecture: Architecture, steps: int, micro_batches: int = 1) -> Candidate:
        """With its first weights, and a schedule of so many optimiser steps."""
        network = at_resolution(partial(self.build_network, architecture), self.task, self.image_size)
        self.space.load_weights(without_resizing(network), architecture, self.train_loader)
        return Candidate(network, self.task, self.recipe, steps, self.counts, micro_batches)
