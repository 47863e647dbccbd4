"""The inner runner: fits one LightningModule after another with the device and precision of one Trainer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from torch.optim import Optimizer

from lightning_nas.errors import Interrupted
from lightning_nas.training.cuda_graphs import GraphedStep
from lightning_nas.training.hardware import has_bf16, keep_freed_memory, repeatable_kernels


def never() -> bool:
    return False


class Runner:
    """Trains and validates as a stock Trainer would, at a fraction of its cost per module and per step.

    It calls a module's `configure_optimizers` (one optimiser), `training_step`, `validation_step` and
    `transfer_batch_to_device`, and no other hook. The module may call `self.log`, but has no
    `self.trainer` and must not talk to other ranks. If its `replayable` is true, a GPU replays its
    training step as a CUDA graph.

    Args:
        trainer: Gives the device and the precision. It need not be fitting.
        should_stop: Asked before every batch; true raises `Interrupted`.
    """

    def __init__(self, trainer: Trainer, should_stop: Callable[[], bool] = never) -> None:
        self.trainer = trainer
        self.should_stop = should_stop

    @property
    def device(self) -> torch.device:
        return self.trainer.strategy.root_device

    def fit(self, module: LightningModule, batches: Iterable[Any], epochs: int) -> None:
        """Train on `batches`, iterated once an epoch. A loss that diverges raises `FloatingPointError`."""
        keep_freed_memory()
        precision = self.trainer.precision_plugin
        self._adopt(module).train()
        optimizer, schedulers = _optimization(module.configure_optimizers())
        # A scaler of its own, or one module's loss scale would carry over to the next.
        scaler = torch.amp.GradScaler(
            self.device.type, enabled=getattr(precision, "scaler", None) is not None
        )

        def step(batch: Any, index: int) -> Tensor:
            with precision.train_step_context():
                output: Any = module.training_step(batch, index)
            loss = output["loss"] if isinstance(output, Mapping) else output
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            return loss.detach()

        if self.device.type == "cuda" and getattr(module, "replayable", False) and not scaler.is_enabled():
            step = GraphedStep(step)  # type: ignore[assignment]
        with _logging_to(module, _discard), torch.enable_grad(), repeatable_kernels():
            for epoch in range(epochs):
                loss = torch.zeros(())
                for index, batch in enumerate(self._on_device(module, batches)):
                    loss = step(batch, index)
                    for scheduler in schedulers["step"]:
                        scheduler.step()
                for scheduler in schedulers["epoch"]:
                    scheduler.step()
                # Only once an epoch, because reading the loss waits for the device.
                if not loss.isfinite():
                    raise FloatingPointError(f"the training loss diverged in epoch {epoch + 1}")

    def validate(self, module: LightningModule, batches: Iterable[Any]) -> dict[str, float]:
        """The mean of each value that `validation_step` logs, weighted by the `batch_size` logged with it."""
        means = _Means()
        self._adopt(module).eval()
        with _logging_to(module, means.add), torch.no_grad():
            for index, batch in enumerate(self._on_device(module, batches)):
                with self.trainer.precision_plugin.val_step_context():
                    module.validation_step(batch, index)
        return means.compute()

    def _adopt(self, module: LightningModule) -> LightningModule:
        self.trainer.precision_plugin.convert_module(module)
        return module.to(self.device)

    def _on_device(self, module: LightningModule, batches: Iterable[Any]) -> Iterator[Any]:
        device, precision = self.device, self.trainer.precision_plugin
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


def _optimization(configured: Any) -> tuple[Optimizer, dict[str, list[Any]]]:
    """The optimiser, and the schedulers by interval, from any form that `configure_optimizers` may return."""
    if isinstance(configured, Mapping):
        configured = [configured["optimizer"]], [configured.get("lr_scheduler")]
    elif isinstance(configured, Optimizer):
        configured = [configured], []
    elif len(configured) == 1:
        return _optimization(configured[0])
    [optimizer], entries = configured
    schedulers: dict[str, list[Any]] = {"step": [], "epoch": []}
    for entry in filter(None, entries):
        config = entry if isinstance(entry, Mapping) else {"scheduler": entry}
        schedulers[config.get("interval", "epoch")].append(config["scheduler"])
    return optimizer, schedulers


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
