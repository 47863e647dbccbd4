"""A network with its training recipe, as a LightningModule."""

from functools import partial

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot
from torch.utils.checkpoint import checkpoint

from lightning_nas.data.inspection import ClassCounts
from lightning_nas.networks.probing import in_fastest_layout, in_layout, probing
from lightning_nas.task import Task
from lightning_nas.training.recipe import Recipe

SHARPNESS = 2
"""Soft accuracy is the probability of the right class, from logits times this. Infinity gives accuracy."""


class Candidate(LightningModule):
    """An image classifier. It logs `train_loss`, `val_loss`, `val_accuracy` and `val_soft_accuracy`.

    Args:
        network: Takes images and gives logits.
        task: What it takes and gives.
        recipe: How it is trained.
        steps: The length of the schedule. None asks the Trainer, so the inner runner needs a number.
        counts: If these are uneven, every class counts the same: in training, and in both accuracies.
        micro_batches: The network takes each batch in so many parts, to need less memory.
    """

    prior: Tensor | None
    class_weights: Tensor | None

    def __init__(
        self,
        network: nn.Module,
        task: Task,
        recipe: Recipe,
        steps: int | None = None,
        counts: ClassCounts | None = None,
        micro_batches: int = 1,
    ) -> None:
        super().__init__()
        built_in = _has_only_built_in_layers(network)
        self.replayable = built_in and micro_batches == 1
        self.layout = torch.channels_last if built_in else _fastest_layout(network, task)
        self.network = network.to(memory_format=self.layout)  # type: ignore[call-overload]
        self.recipe = recipe
        self.steps = steps
        self.micro_batches = micro_batches
        uneven = counts if counts and counts.uneven else None
        self.register_buffer(
            "prior", uneven and uneven.train.clamp(min=1) / uneven.train.sum(), persistent=False
        )
        self.register_buffer("class_weights", uneven and _balancing_weights(uneven.val), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        images = in_layout(images, self.layout)
        if self.micro_batches == 1:
            return self.network(images)
        # A part keeps two images, which batch norm may need. Its activations are dropped and computed again
        # in the backward pass, so the steps and their learning rates stay those of whole batches.
        parts = images.tensor_split(max(min(self.micro_batches, len(images) // 2), 1))
        return torch.cat([checkpoint(self.network, part, use_reentrant=False) for part in parts])

    def training_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> Tensor:
        images, labels = batch
        logits = self(images)
        smoothing = self.recipe.label_smoothing
        if self.prior is None:
            loss = cross_entropy(logits, labels, label_smoothing=smoothing)
        else:
            # With the prior added, the network need not learn it (Menon et al., 2021). Smoothing goes towards
            # the prior too: spread evenly, it would make a rare class the answer to everything.
            targets = one_hot(labels, len(self.prior)).to(self.prior).lerp(self.prior, smoothing)
            loss = cross_entropy(logits + self.prior.log(), targets)
        self.log("train_loss", loss, batch_size=len(labels))
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        images, labels = batch
        logits = self(images)
        hits = (logits.argmax(dim=1) == labels).float()
        soft_hits = (SHARPNESS * logits.float()).softmax(dim=1).gather(1, labels[:, None]).squeeze(1)
        weights = 1 if self.class_weights is None else self.class_weights[labels]
        log = partial(self.log, batch_size=len(labels), sync_dist=True)
        log("val_loss", cross_entropy(logits, labels))
        log("val_accuracy", (weights * hits).mean(), prog_bar=True)
        log("val_soft_accuracy", (weights * soft_hits).mean())

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        recipe = self.recipe
        optimizer = recipe.optimizer(self.network)
        steps = self.steps or int(self.trainer.estimated_stepping_batches)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: recipe.schedule(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def _has_only_built_in_layers(network: nn.Module) -> bool:
    """A user's own layer may branch in Python, which a CUDA graph would miss, or assume a memory layout."""
    return all(
        type(layer).__module__.startswith(("torch.nn.", "lightning_nas.")) for layer in network.modules()
    )


def _fastest_layout(network: nn.Module, task: Task) -> torch.memory_format:
    def attempt(layout: torch.memory_format) -> torch.memory_format:
        images = torch.zeros(2, *task.input_shape)
        network.to(memory_format=layout)  # type: ignore[call-overload]
        for training in (True, False):
            with probing(network, training=training):
                network(images.clone(memory_format=layout))
        return layout

    return in_fastest_layout(attempt)


def _balancing_weights(counts: Tensor) -> Tensor:
    """Weights under which the mean over all images is the mean over the classes that have any."""
    return counts.sum() / (counts.count_nonzero() * counts.clamp(min=1))
