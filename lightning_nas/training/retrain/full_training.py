"""The full training of one network, by a stock Trainer on one device or many."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from lightning_nas.data import ClassCounts
from lightning_nas.distributed.launchers import launched_ranks
from lightning_nas.errors import UserError, require_positive, trainer_mistake
from lightning_nas.task import Task
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.hardware import keep_freed_memory, repeatable_kernels
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.retrain.callbacks import AtomicCheckpoints, ExitOnSignal, Progress, SaveEachEpoch
from lightning_nas.training.retrain.loaders import OwnPart, SeededEpochs
from lightning_nas.training.retrain.schedule import CPU_SECONDS, FULL_EPOCHS, Schedule, Stopwatch
from lightning_nas.training.runner import default_precision, seeded

FORWARD_SHARE = 0.4
"""What validating an image costs, compared with training on it."""


class FullTraining:
    """Every rank makes one, and calls the same methods. `options` are a Trainer's."""

    world_size = 1

    def __init__(self, recipe: Recipe, seed: int, options: Mapping[str, Any]) -> None:
        self.recipe = recipe
        self.seed = seed
        self.options = dict(options)
        self.shows_progress = self.options.pop("enable_progress_bar") is not False
        self.logger = self.options.pop("logger", None)
        self.callbacks = self.options.pop("callbacks", None) or []
        self._launched = launched_ranks()
        if self._launched:
            self.options["num_nodes"], self.options["devices"] = self._launched
        self._started = time.monotonic()
        self._trainers: list[Trainer] = []
        try:
            self.device = self._new_trainer().strategy.root_device
            self.options["precision"] = self.options["precision"] or default_precision(self.device)
            trainer = self._new_trainer()
        except (MisconfigurationException, ValueError) as error:
            raise trainer_mistake(error) from error
        require_positive(devices=trainer.num_devices)
        self.leads, self.world_size = trainer.is_global_zero, trainer.world_size

    def setup(self, build: Callable[[], nn.Module], data: LightningDataModule, task: Task) -> None:
        self.build = build
        self.task = task
        self.train_loader, self.val_loader = data.train_dataloader(), data.val_dataloader()
        self.counts = ClassCounts.of(self.train_loader, self.val_loader, task)

    def plan(self, epochs: int | None, wall_seconds: float | None) -> Schedule:
        """Time a rehearsal on a network that is thrown away, and fit the schedule to its pace."""
        if self.device.type == "cpu" and not epochs:
            wall_seconds = wall_seconds or CPU_SECONDS
        trainer = self._new_trainer(limit_val_batches=0)
        batches = SeededEpochs(self.train_loader, trainer, self.seed)
        steps = (epochs or FULL_EPOCHS) * len(batches)
        self._fit(trainer, [stopwatch := Stopwatch(steps, wall_seconds)], batches, steps=max(steps, 100))
        validating = FORWARD_SHARE * float(self.counts.val.sum() / self.counts.train.sum())
        schedule = Schedule(steps, len(batches), stopwatch.seconds_per_step * (1 + validating))
        if wall_seconds:
            schedule = schedule.fitted(wall_seconds, time.monotonic() - self._started)
        return trainer.strategy.broadcast(schedule)

    def train(self, steps: int, checkpoint: Path, continuing: bool) -> nn.Module:
        logger = TensorBoardLogger(checkpoint.parent, name="", version="", default_hp_metric=False)
        trainer = self._new_trainer(max_steps=steps, logger=logger, default_root_dir=checkpoint.parent)
        callbacks = [SaveEachEpoch(checkpoint), *([Progress()] if self.shows_progress else [])]
        batches = SeededEpochs(self.train_loader, trainer, self.seed)
        return self._fit(trainer, callbacks, batches, steps, checkpoint if continuing else None)

    @contextmanager
    def ranks(self) -> Iterator[None]:
        """Afterwards rank 0 is on its own, and leaves no other rank waiting for it."""
        try:
            yield
        except BaseException:
            for trainer in self._trainers:
                if trainer.strategy.launcher:
                    trainer.strategy.launcher.kill(signal.SIGKILL)
            raise
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()

    def _new_trainer(self, logger: TensorBoardLogger | bool = False, **settings: Any) -> Trainer:
        # One SLURM task starts its own ranks.
        environment = [] if self._launched else [LightningEnvironment()]
        return Trainer(
            **self.options,
            **settings,
            # A static graph lets DDP bear the parameters of dead edges, which get no gradient.
            strategy=DDPStrategy(static_graph=True) if self.world_size > 1 else "auto",
            logger=logger,
            plugins=[AtomicCheckpoints(), *environment],
            max_epochs=-1,
            num_sanity_val_steps=0,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )

    def _fit(
        self,
        trainer: Trainer,
        callbacks: list[Callback],
        batches: SeededEpochs,
        steps: int,
        checkpoint: Path | None = None,
    ) -> nn.Module:
        keep_freed_memory()
        self._trainers.append(trainer)
        trainer.callbacks += [ExitOnSignal(), *callbacks]  # type: ignore[attr-defined]
        validation = OwnPart(self.val_loader, trainer)
        with seeded(self.seed), repeatable_kernels():
            candidate = Candidate(self.build(), self.task, self.recipe, steps, self.counts)
            try:
                trainer.fit(candidate, batches, validation, ckpt_path=checkpoint, weights_only=True)
            except torch.OutOfMemoryError as error:
                raise UserError(
                    "The full-size network ran out of memory. Lower --data.batch_size."
                ) from error
        return candidate.network
