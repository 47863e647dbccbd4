"""A network with its training recipe, as a LightningModule."""

import math
from functools import partial

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


class Candidate(LightningModule):
    """An image classifier trained by Nesterov SGD, with a linear warm-up and then a cosine decay.

    Args:
        network: Takes images and gives logits.
        steps: The length of the schedule. None asks the Trainer, so the inner runner needs a number.
        learning_rate: The peak of the schedule.
        momentum: Nesterov momentum.
        weight_decay: L2 penalty on all parameters.
        warmup: The fraction of the steps over which the learning rate rises.
        label_smoothing: The probability spread over all classes in the training loss.
    """

    def __init__(
        self,
        network: nn.Module,
        steps: int | None = None,
        learning_rate: float = 0.1,
        momentum: float = 0.9,
        weight_decay: float = 5e-4,
        warmup: float = 0.2,
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.steps = steps
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.warmup = warmup
        self.label_smoothing = label_smoothing

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.contiguous(memory_format=torch.channels_last))

    def training_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> Tensor:
        images, labels = batch
        loss = cross_entropy(self(images), labels, label_smoothing=self.label_smoothing)
        self.log("train_loss", loss, batch_size=len(labels))
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        self._measure("val", *batch)

    def test_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> None:
        self._measure("test", *batch)

    def _measure(self, split: str, images: Tensor, labels: Tensor) -> None:
        logits = self(images)
        log = partial(self.log, batch_size=len(labels), sync_dist=True)
        log(f"{split}_loss", cross_entropy(logits, labels))
        log(f"{split}_accuracy", (logits.argmax(dim=1) == labels).float().mean(), prog_bar=True)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        optimizer = torch.optim.SGD(
            self.parameters(),
            lr=self.learning_rate,
            momentum=self.momentum,
            weight_decay=self.weight_decay,
            nesterov=self.momentum > 0,
            foreach=True,
        )
        steps = self.steps or int(self.trainer.estimated_stepping_batches)
        factor = partial(_warm_cosine, warm_steps=int(self.warmup * steps), steps=steps)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def _warm_cosine(step: int, warm_steps: int, steps: int) -> float:
    if step < warm_steps:
        return (step + 1) / warm_steps
    return (1 + math.cos(math.pi * (step - warm_steps) / (steps - warm_steps))) / 2
