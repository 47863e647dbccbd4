"""Lightning starts the ranks and gives each its device. A search needs nothing else of DDP."""

import sys
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy

from lightning_nas.distributed.launchers import launched_ranks
from lightning_nas.errors import require, require_positive


class PopulationStrategy(DDPStrategy):
    """DDP without a process group. Ranks share no weights, and a collective would hang if one died."""

    def setup_distributed(self) -> None:
        self.set_world_ranks()

    def configure_ddp(self) -> None:
        pass

    def reduce_boolean_decision(self, decision: bool, all: bool = True) -> bool:
        return decision  # only rank 0 runs generations, so it decides alone


def placement(settings: dict[str, Any]) -> dict[str, Any]:
    """The Trainer's `devices`, `num_nodes` and `strategy`, from its settings and the launcher's."""
    strategy = settings.get("strategy", "auto")
    require(
        strategy in ("auto", "ddp") or type(strategy) is DDPStrategy,
        f"A search cannot use the strategy {strategy}, since each rank has its own candidates. Use auto.",
    )
    devices, nodes = settings.get("devices", "auto"), settings.get("num_nodes", 1)
    if launched := launched_ranks():
        nodes = launched[0] if nodes == 1 else nodes
        devices = launched[1] if devices == "auto" else devices
    accelerator = settings.get("accelerator", "auto")
    each = Trainer(accelerator=accelerator, devices=devices, barebones=True).num_devices
    require_positive(devices=each)
    if launched:
        require(
            (nodes, each) == launched,
            f"trainer.num_nodes and trainer.devices ask for {nodes} x {each} ranks, but the launcher started "
            f"{launched[0]} x {launched[1]}. Leave both out, and they follow the launcher.",
        )
    require(
        launched or nodes * each == 1 or _can_run_again(),
        "Each further device runs the program again, which a notebook or an interactive session cannot do. "
        "Set devices=1, or put the search in a script and run that.",
    )
    # In a SLURM job of one task, Lightning would wait for SLURM to start the other ranks.
    environment = LightningEnvironment() if SLURMEnvironment.detect() and not launched else None
    population = PopulationStrategy(cluster_environment=environment)
    return {"devices": devices, "num_nodes": nodes, "strategy": population if nodes * each > 1 else "auto"}


def _can_run_again() -> bool:
    interactive = hasattr(sys, "ps1") or sys.flags.interactive
    return not interactive and bool(sys.modules["__main__"].__spec__ or Path(sys.argv[0]).is_file())
