"""What the stock Trainer is given for a full training."""

import signal
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO
from tqdm import tqdm

from lightning_nas.distributed.launchers import requeue, stop_signals
from lightning_nas.errors import require
from lightning_nas.storage.tensor_files import write_tensors


class ExitOnSignal(Callback):
    """The last epoch is on disk, so there is nothing to agree on before leaving."""

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's own way waits for the device at every step, and hangs if only one rank is signalled.
        vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
        if threading.current_thread() is threading.main_thread():
            for number in stop_signals():  # Lightning puts the former handlers back
                signal.signal(number, partial(self._leave, trainer))

    def _leave(self, trainer: Trainer, number: int, frame: object) -> None:
        if number in (signal.SIGINT, signal.SIGTERM):
            sys.exit(128 + number)
        if trainer.is_global_zero:
            requeue()  # upon which SLURM sends SIGTERM


class SaveEachEpoch(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        require(
            torch.stack([parameter.isfinite().all() for parameter in module.parameters()]).all(),
            f"The training diverged in epoch {trainer.current_epoch + 1}. "
            "Lower --recipe.learning_rate, and name another --output_dir.",
        )
        trainer.save_checkpoint(self.path)


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own goes by way of the temporary folder, which may be on another disk."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_tensors(Path(path), checkpoint)


class Progress(Callback):
    """One bar for the whole training. Unlike the stock one, it reads nothing from the device in a step."""

    bar: tqdm | None = None

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar = tqdm(
            desc="training",
            total=trainer.max_steps,
            initial=trainer.global_step,
            bar_format="{percentage:3.0f}%|{bar}| {desc} [{elapsed}, {remaining} left]",
            dynamic_ncols=True,
            smoothing=0,
            mininterval=0.1 if sys.stderr.isatty() else 10,
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        assert self.bar is not None
        self.bar.update()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert self.bar is not None
        accuracy = trainer.callback_metrics["val_accuracy"]
        self.bar.set_description_str(f"epoch {trainer.current_epoch + 1}, validation {accuracy:.2%}", False)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    on_exception = on_train_end
