"""What the stock Trainer is given for a full training."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO
from tqdm import tqdm

from lightning_nas.distributed.launchers import requeue
from lightning_nas.engine.stopping import noting_signals
from lightning_nas.errors import require
from lightning_nas.storage.tensor_files import write_tensors


class ExitOnSignal(Callback):
    """A signal to any rank stops them all after the next batch. The last finished epoch is on disk."""

    def __init__(self) -> None:
        self.caught: list[signal.Signals] = []
        self.handlers = ExitStack()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # These replace Lightning's handlers, which hang if only one rank is signalled.
        self.handlers.enter_context(noting_signals(self.caught))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        number: int = max(self.caught, default=0)
        if trainer.world_size > 1:
            own = torch.tensor(int(number), device=trainer.strategy.root_device)
            number = int(trainer.strategy.reduce(own, reduce_op="max"))
        if number:
            if signal.Signals(number).name == "SIGUSR1" and trainer.is_global_zero:
                requeue()
            trainer.strategy.barrier()  # The first rank to leave may get the others killed.
            sys.exit(128 + number)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_train_batch_end(trainer)
        self.handlers.close()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self.handlers.close()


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


class TrainingProgress(Callback):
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

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        assert self.bar is not None
        self.bar.update(trainer.global_step - self.bar.n)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert self.bar is not None
        accuracy = trainer.callback_metrics["val_accuracy"]
        self.bar.set_description_str(f"epoch {trainer.current_epoch + 1}, validation {accuracy:.2%}", False)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    on_exception = on_train_end
