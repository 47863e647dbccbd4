"""From an architecture to the module that is trained, in a search and in `retrain` alike."""

from pytorch_lightning import LightningDataModule
from torch import nn

from lightning_nas.data import ClassCounts, task_of
from lightning_nas.networks.resizing import without_resizing
from lightning_nas.spaces.base import Architecture, Space
from lightning_nas.spaces.fidelity import FULL_FIDELITY, Fidelity
from lightning_nas.task import Task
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
        side = fidelity.image_size or self.task.image_size
        self.shrunk_task = (
            Task(self.task.num_classes, self.task.channels, side) if side < self.task.image_size else None
        )
        self.build_network = space.network_builder(fidelity)
        self.train_loader, self.val_loader = data.train_dataloader(), data.val_dataloader()
        self.counts = ClassCounts.of(self.train_loader, self.val_loader, self.task)

    def build(self, architecture: Architecture, steps: int, micro_batches: int = 1) -> Candidate:
        """With its first weights, and a schedule of so many optimiser steps."""
        network = self.build_network(architecture, self.shrunk_task or self.task)
        self.space.load_weights(without_resizing(network), architecture, self.train_loader)
        if self.shrunk_task:  # It is never exported, so it can average over uneven windows.
            network = nn.Sequential(nn.AdaptiveAvgPool2d(self.shrunk_task.image_size), network)
        return Candidate(network, self.task, self.recipe, steps, self.counts, micro_batches)
