"""The full training of one network, by a stock Trainer on one device or many."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from lightning_nas.engine.stopping import passing_on_ctrl_c
from lightning_nas.errors import UserError, require_positive, trainer_mistake
from lightning_nas.spaces import Architecture
from lightning_nas.storage.retrain_folder import RetrainFolder
from lightning_nas.training.candidate_factory import CandidateFactory
from lightning_nas.training.hardware import repeatable_kernels
from lightning_nas.training.out_of_memory import is_out_of_memory, within_memory
from lightning_nas.training.retrain.callback_checks import check_callback
from lightning_nas.training.retrain.callbacks import SaveEachEpoch, TrainingProgress
from lightning_nas.training.retrain.loaders import RankShard, SeededEpochs
from lightning_nas.training.retrain.schedule import CPU_SECONDS, FULL_EPOCHS, Schedule, Stopwatch
from lightning_nas.training.retrain.trainer import stock_trainer
from lightning_nas.training.runner import Runner, default_precision, seeded

FORWARD_SHARE = 0.4
"""What validating an image costs, compared with training on it."""


class FullTraining:
    """Every rank makes one, and calls the same methods. `options` are a Trainer's."""

    def __init__(self, seed: int, options: Mapping[str, Any]) -> None:
        self.seed = seed
        self.options = dict(options)
        self.shows_progress = self.options.pop("enable_progress_bar", None) is not False
        # The rehearsal gets none of these.
        self.observers = {name: self.options.pop(name, None) for name in ("logger", "profiler")}
        given = self.options.pop("callbacks", None) or []
        self.callbacks = [given] if isinstance(given, Callback) else given
        for callback in self.callbacks:
            check_callback(callback)
        self.micro_batches = 1
        self._started = time.monotonic()
        self._launchers: list[Any] = []
        trainer = stock_trainer(self.options)
        require_positive(devices=trainer.num_devices)
        self.device = trainer.strategy.root_device
        self.is_global_zero, self.world_size = trainer.is_global_zero, trainer.world_size
        self.options["precision"] = self.options.get("precision") or default_precision(self.device)

    def setup(self, candidates: CandidateFactory, architecture: Architecture) -> None:
        self.candidates = candidates
        self.architecture = architecture

    def plan(self, epochs: int | None, wall_seconds: float | None) -> Schedule:
        """Time a rehearsal on a network that is thrown away, and fit the schedule to its pace."""
        if self.device.type == "cpu" and not epochs:
            wall_seconds = wall_seconds or CPU_SECONDS
        trainer = self._new_trainer()
        steps_per_epoch = Runner(trainer).steps_per_epoch(self._batches(trainer))
        steps = (epochs or FULL_EPOCHS) * steps_per_epoch
        stopwatch = Stopwatch(steps, wall_seconds)
        trainer = self._fit(max(steps, 100), callbacks=[stopwatch], limit_val_batches=0)
        counts = self.candidates.counts
        validating = FORWARD_SHARE * float(counts.val.sum() / counts.train.sum())
        schedule = Schedule(steps, steps_per_epoch, stopwatch.seconds_per_step * (1 + validating))
        if wall_seconds:
            schedule = schedule.fitted(wall_seconds, time.monotonic() - self._started)
        return trainer.strategy.broadcast(schedule)

    def train(
        self, steps: int, folder: RetrainFolder, hyperparameters: Mapping[str, Any]
    ) -> tuple[nn.Module, int]:
        """Continue from the folder's checkpoint. Gives the network, and the steps that it has had."""
        settings: dict[str, Any] = self.observers | {"max_steps": steps, "default_root_dir": folder.path}
        if settings["logger"] in (None, True):
            settings["logger"] = TensorBoardLogger(folder.path, name="", version="", default_hp_metric=False)
        own_bar = self.shows_progress and not any(isinstance(each, ProgressBar) for each in self.callbacks)
        bar = [TrainingProgress()] if own_bar else []
        settings["callbacks"] = [SaveEachEpoch(folder.checkpoint), *self.callbacks, *bar]
        for logger in self._new_trainer(**settings).loggers:
            logger.log_hyperparams(dict(hyperparameters))
        trainer = self._fit(steps, folder.sound_checkpoint, **settings)
        return trainer.lightning_module.get_submodule("network"), trainer.global_step

    @contextmanager
    def ranks(self) -> Iterator[None]:
        """Afterwards rank 0 is on its own, and leaves no other rank waiting for it."""
        try:
            yield
        except BaseException:
            for launcher in filter(None, self._launchers):
                launcher.kill(signal.SIGKILL)
            raise
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()

    def _new_trainer(self, **settings: Any) -> Trainer:
        trainer = stock_trainer(self.options | settings, distributed=self.world_size > 1)
        self._launchers.append(trainer.strategy.launcher)
        return trainer

    def _batches(self, trainer: Trainer) -> SeededEpochs:
        return SeededEpochs(self.candidates.train_loader, trainer, self.seed)

    def _fit(self, steps: int, checkpoint: Callable[[], Any] = lambda: None, **settings: Any) -> Trainer:
        def attempt(micro_batches: int) -> Trainer:
            self.micro_batches = micro_batches
            trainer = self._new_trainer(**settings)
            batches, validation = self._batches(trainer), RankShard(self.candidates.val_loader, trainer)
            with seeded(self.seed), repeatable_kernels(), passing_on_ctrl_c():
                candidate = self.candidates.build(self.architecture, steps, micro_batches)
                trainer.fit(candidate, batches, validation, ckpt_path=checkpoint(), weights_only=True)
            return trainer

        try:
            if self.world_size == 1:
                return within_memory(attempt, "The network", self.micro_batches)
            # One rank cannot start again while the others wait for it, so each tries a step alone first.
            return attempt(within_memory(self._try_one_step, "The network", self.micro_batches))
        except MisconfigurationException as error:
            raise trainer_mistake(error) from error
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise UserError("The full-size network ran out of memory. Lower --data.batch_size.") from error

    def _try_one_step(self, micro_batches: int) -> int:
        trainer = self._new_trainer()
        candidate = self.candidates.build(self.architecture, 1, micro_batches)
        Runner(trainer).fit(candidate, islice(self._batches(trainer), 1), epochs=1)
        return micro_batches
