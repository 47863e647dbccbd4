"""Lightning's automatic optimisation for one module: backward pass, accumulation, clipping and step."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.plugins import Precision
from pytorch_lightning.profilers import Profiler
from pytorch_lightning.utilities import GradClipAlgorithmType
from torch import Tensor
from torch.optim import Optimizer

from lightning_nas.training.cuda_graphs import GraphedStep


@dataclass(frozen=True)
class TrainerFlags:
    """The settings of a Trainer that apply to each module that it fits."""

    precision: Precision
    gradient_clip_val: float
    gradient_clip_algorithm: GradClipAlgorithmType
    accumulate_grad_batches: int
    profiler: Profiler
    detect_anomaly: bool

    @classmethod
    def of(cls, trainer: Trainer) -> Self:
        return cls(
            trainer.precision_plugin,
            trainer.gradient_clip_val or 0,
            trainer.gradient_clip_algorithm or GradClipAlgorithmType.NORM,
            trainer.accumulate_grad_batches,
            trainer.profiler,  # type: ignore[attr-defined]
            trainer._detect_anomaly,
        )

    def profile(self, module: LightningModule, action: str) -> AbstractContextManager[object]:
        return self.profiler.profile(f"[Runner]{type(module).__name__}.{action}")


class Optimization:
    """Trains a module that is already on its device, an epoch at a time."""

    def __init__(self, module: LightningModule, flags: TrainerFlags) -> None:
        self.module = module
        self.flags = flags
        self.optimizer, self.schedulers = _optimizer_and_schedulers(module.configure_optimizers())
        # A scaler of its own, or one module's loss scale would carry over to the next.
        scaling = getattr(flags.precision, "scaler", None) is not None
        self.scaler = torch.amp.GradScaler(module.device.type, enabled=scaling)
        same_every_step = not (scaling or flags.detect_anomaly or flags.accumulate_grad_batches > 1)
        replayable = module.device.type == "cuda" and getattr(module, "replayable", False)
        self.graph = GraphedStep() if replayable and same_every_step else None

    def run_epoch(self, batches: Iterable[Any]) -> list[float]:
        """The loss of each batch. They are read at the end, because reading waits for the device."""
        losses: list[Tensor] = []
        for index, batch in enumerate(batches):
            losses.append(self.graph(self._step, batch, index) if self.graph else self._step(batch, index))
            if self._completes_a_step(index):
                self._advance_schedulers("step")
        if losses and not self._completes_a_step(len(losses) - 1):
            self._update_weights()
            self._advance_schedulers("step")
        self._advance_schedulers("epoch")
        return torch.stack(losses).tolist() if losses else []

    def _completes_a_step(self, index: int) -> bool:
        return (index + 1) % self.flags.accumulate_grad_batches == 0

    def _step(self, batch: Any, index: int) -> Tensor:
        flags, module = self.flags, self.module
        with flags.precision.train_step_context(), flags.profile(module, "training_step"):
            output: Any = module.training_step(batch, index)
        loss = output["loss"] if isinstance(output, Mapping) else output
        with flags.profile(module, "backward"):
            self.scaler.scale(loss / flags.accumulate_grad_batches).backward()
        if self._completes_a_step(index):
            self._update_weights()
        return loss.detach().reshape(())

    def _update_weights(self) -> None:
        flags, optimizer = self.flags, self.optimizer
        with flags.profile(self.module, "optimizer_step"):
            if flags.gradient_clip_val:
                self.scaler.unscale_(optimizer)
                flags.precision.clip_gradients(
                    optimizer, flags.gradient_clip_val, flags.gradient_clip_algorithm
                )
            self.scaler.step(optimizer)
            self.scaler.update()
            optimizer.zero_grad()

    def _advance_schedulers(self, interval: str) -> None:
        for scheduler in self.schedulers[interval]:
            scheduler.step()


def _optimizer_and_schedulers(configured: Any) -> tuple[Optimizer, dict[str, list[Any]]]:
    """The schedulers are by interval. Takes any form that `configure_optimizers` may return."""
    if isinstance(configured, Mapping):
        configured = [configured["optimizer"]], [configured.get("lr_scheduler")]
    elif isinstance(configured, Optimizer):
        configured = [configured], []
    elif len(configured) == 1:
        return _optimizer_and_schedulers(configured[0])
    [optimizer], entries = configured
    schedulers: dict[str, list[Any]] = {"step": [], "epoch": []}
    for entry in filter(None, entries):
        config = entry if isinstance(entry, Mapping) else {"scheduler": entry}
        schedulers[config.get("interval", "epoch")].append(config["scheduler"])
    return optimizer, schedulers
