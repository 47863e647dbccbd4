"""The stock Trainer of a full training."""

from collections.abc import Mapping
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_nas.distributed.launchers import launched_ranks
from lightning_nas.errors import trainer_mistake
from lightning_nas.training.retrain.callbacks import AtomicCheckpoints, ExitOnSignal


def stock_trainer(options: Mapping[str, Any], distributed: bool = False) -> Trainer:
    """A Trainer with these options, which adds no logger, bar or checkpoint of its own accord."""
    options = {"logger": False, **options}
    callbacks = options.pop("callbacks", [])
    if launched := launched_ranks():
        options["num_nodes"], options["devices"] = launched
    # Dead edges get no gradient. A static graph is the cheapest way to allow that, but cannot accumulate.
    accumulating = options.get("accumulate_grad_batches", 1) > 1
    ddp = DDPStrategy(static_graph=not accumulating, find_unused_parameters=accumulating)
    # One SLURM task starts its own ranks.
    environment = [] if launched else [LightningEnvironment()]
    try:
        return Trainer(
            **options,
            strategy=ddp if distributed else "auto",
            callbacks=[ExitOnSignal(), *callbacks],
            plugins=[AtomicCheckpoints(), *environment],
            max_epochs=-1,
            num_sanity_val_steps=0,
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
            enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
            enable_model_summary=False,
        )
    except (MisconfigurationException, ValueError) as error:
        raise trainer_mistake(error) from error
