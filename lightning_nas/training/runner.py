"""The inner runner: fits one LightningModule after another with the device and flags of one Trainer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor

from lightning_nas.errors import Interrupted
from lightning_nas.training.hardware import has_bf16, repeatable_kernels
from lightning_nas.training.optimization import Optimization, TrainerFlags


def never() -> bool:
    return False


class Runner:
    """Trains and validates as a stock Trainer would, at a fraction of its cost per module and per step.

    It calls a module's `configure_optimizers` (one optimiser), `training_step`, `validation_step` and
    `transfer_batch_to_device`, and no other hook. The module may call `self.log`, but has no
    `self.trainer` and must not talk to other ranks. If its `replayable` is true, a GPU replays its
    training step as a CUDA graph.

    Args:
        trainer: Gives the device, precision, gradient clipping and accumulation, profiler and anomaly
            detection, as they are now. It need not be fitting.
        should_stop: Asked before every batch; true raises `Interrupted`.
    """

    def __init__(self, trainer: Trainer, should_stop: Callable[[], bool] = never) -> None:
        self.trainer = trainer
        self.should_stop = should_stop
        self.flags = TrainerFlags.of(trainer)

    @property
    def device(self) -> torch.device:
        return self.trainer.strategy.root_device

    def steps_per_epoch(self, batches: Sized) -> int:
        """Of the optimiser, which takes fewer steps than there are batches if gradients accumulate."""
        return math.ceil(len(batches) / self.flags.accumulate_grad_batches)

    def fit(self, module: LightningModule, batches: Iterable[Any], epochs: int) -> list[float]:
        """Train on `batches`, iterated once an epoch, and give the loss of every batch.

        A loss that diverges raises `FloatingPointError`.
        """
        optimization = Optimization(self._adopt(module).train(), self.flags)
        losses: list[float] = []
        anomalies = torch.autograd.set_detect_anomaly(self.flags.detect_anomaly)
        with anomalies, _logging_to(module, _discard), torch.enable_grad(), repeatable_kernels():
            for epoch in range(epochs):
                losses += optimization.run_epoch(self._on_device(module, batches))
                if losses and not math.isfinite(losses[-1]):
                    raise FloatingPointError(f"the training loss diverged in epoch {epoch + 1}")
        return losses

    def validate(self, module: LightningModule, batches: Iterable[Any]) -> dict[str, float]:
        """The mean of each value that `validation_step` logs, weighted by the `batch_size` logged with it."""
        means = _Means()
        self._adopt(module).eval()
        with _logging_to(module, means.add), torch.no_grad():
            for index, batch in enumerate(self._on_device(module, batches)):
                with self.flags.precision.val_step_context(), self.flags.profile(module, "validation_step"):
                    module.validation_step(batch, index)
        return means.compute()

    def _adopt(self, module: LightningModule) -> LightningModule:
        self.flags.precision.convert_module(module)
        return module.to(self.device)

    def _on_device(self, module: LightningModule, batches: Iterable[Any]) -> Iterator[Any]:
        device, precision = self.device, self.flags.precision
        for batch in batches:
            if self.should_stop():
                raise Interrupted
            yield module.transfer_batch_to_device(precision.convert_input(batch), device, 0)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generators for the CPU and the current GPU, and put them back afterwards."""
    # torch.manual_seed would reach every GPU, and other ranks own the others.
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    generators = [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)]
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def default_precision(device: torch.device) -> Literal["bf16-mixed", "32-true"]:
    return "bf16-mixed" if has_bf16(device) else "32-true"


@contextmanager
def _logging_to(module: LightningModule, log: Callable[..., None]) -> Iterator[None]:
    """Shadow `module.log`, which needs a Trainer that is running this very module."""
    vars(module)["log"] = log
    try:
        yield
    finally:
        del vars(module)["log"]


def _discard(*args: object, **kwargs: object) -> None:
    pass


class _Means:
    """Weighted means that stay on the device until they are computed."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor | float] = defaultdict(float)
        self.weights: dict[str, int] = defaultdict(int)

    def add(self, name: str, value: Tensor | float, batch_size: int | None = None, **_: object) -> None:
        weight = batch_size or 1
        self.sums[name] += weight * (value.float() if isinstance(value, Tensor) else value)
        self.weights[name] += weight

    def compute(self) -> dict[str, float]:
        return {name: float(total) / self.weights[name] for name, total in self.sums.items()}
