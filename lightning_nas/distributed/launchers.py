"""What torchrun and SLURM say about this process, through its environment."""

import hashlib
import itertools
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from pytorch_lightning.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

from lightning_nas.errors import require
from lightning_nas.storage.run_folder import new_version

_searches = itertools.count()


def launched_ranks() -> tuple[int, int] | None:
    """The number of machines and of ranks on each. None unless torchrun or SLURM has started the ranks."""
    if TorchElasticEnvironment.detect():
        ranks, each = int(os.environ["WORLD_SIZE"]), int(os.environ["LOCAL_WORLD_SIZE"])
        require(ranks % each == 0, "The machines differ in ranks. Give each the same --nproc-per-node.")
        return ranks // each, each
    if SLURMEnvironment.detect() and (ranks := int(os.environ["SLURM_NTASKS"])) > 1:
        each = int(os.environ.get("SLURM_NTASKS_PER_NODE", 0))
        require(
            each and ranks % each == 0,
            f"SLURM started {ranks} tasks, but not a set number on each machine. In place of --ntasks, "
            "give --nodes and --ntasks-per-node.",
        )
        return ranks // each, each
    return None


def default_run_dir(parent: Path) -> Path:
    """A new folder. Under torchrun or SLURM it is named after the job, so that a restart finds it again."""
    job = SLURMEnvironment.job_id() or os.environ.get("TORCHELASTIC_RUN_ID")
    if not job:
        return new_version(parent)
    if job == "none":  # torchrun has no --rdzv-id, but its process id stays the same across restarts
        job = os.getppid()
    name = re.sub(r"\W", "_", str(job))[:40]
    search = ascii([job, sys.argv, next(_searches)])  # one job may run several searches
    return parent / f"job_{name}_{hashlib.sha256(search.encode()).hexdigest()[:8]}"


def is_restart() -> bool:
    return any(os.environ.get(f"{name}_RESTART_COUNT", "0") != "0" for name in ("SLURM", "TORCHELASTIC"))


def stop_signals() -> list[signal.Signals]:
    """SIGUSR1 is how a SLURM job is warned that its time is nearly up."""
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGUSR1] if SLURMEnvironment.job_id() else [])]


def requeue() -> None:
    job = os.environ["SLURM_JOB_ID"]
    if "SLURM_ARRAY_JOB_ID" in os.environ:  # the plain id may name the whole array
        job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    require(
        subprocess.call(["scontrol", "requeue", job]) == 0,
        f"SLURM would not requeue job {job}. Submit it again with --requeue and this run's --run_dir.",
    )
