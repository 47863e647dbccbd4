"""The command in processes that cost no imports: each is forked from a server that has done them."""

import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from helpers import ROOT, TEST_MODULES, run
from pytorch_lightning.utilities import rank_zero_only

from lightning_nas.distributed.cores import available_cores

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    ["lightning_nas.cli.fit", "torch._dynamo", "torch.utils.tensorboard", "scipy.stats", "pytest"]
)
ENVIRONMENT = {"PYTHONPATH": TEST_MODULES, "OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
ENVIRONMENT["LANDSCAPE_PAUSE"] = "0.1"  # slow enough to disturb, while a run in the test's process is quick


class Command:
    """Runs in a process group of its own, after calling `before` there. A variable set to None is unset."""

    running = []  # noqa: RUF012

    def __init__(self, *arguments, before=None, **variables):
        descriptor, self._log = tempfile.mkstemp(".log", dir=Path.cwd())
        os.close(descriptor)
        variables = {**os.environ, **ENVIRONMENT, **variables}
        environment = {name: str(value) for name, value in variables.items() if value is not None}
        arguments = list(map(str, arguments))
        self._process = SERVER.Process(target=_main, args=(arguments, environment, self._log, before))
        self._process.start()
        self.pid = self._process.pid
        self.running.append(self)
        wait_until(lambda: self.group() or not self._process.is_alive())

    @property
    def output(self):
        return Path(self._log).read_text()

    def group(self):
        """The ids of the command's processes that are alive."""
        found = []
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    found.append(pid)
        return found

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def status(self, patience=120):
        """The exit status, once no process is left."""
        self._process.join(patience)
        assert not self._process.is_alive(), self.output
        wait_until(lambda: not self.group())
        self.running.remove(self)
        return self._process.exitcode

    @classmethod
    def kill_the_rest(cls):
        while cls.running:
            cls.running.pop().signal(signal.SIGKILL)


def slurm_tasks(*arguments, folders=(".", "."), **settings):
    """Two machines with a task each, as srun would start them."""
    job = {"SLURM_JOB_ID": 7, "SLURM_NNODES": 2, "SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 1}
    job |= {"SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": free_port()} | settings
    return [
        Command(
            *arguments,
            SLURM_PROCID=rank,
            SLURM_NODEID=rank // job["SLURM_NTASKS_PER_NODE"],
            SLURM_LOCALID=rank % job["SLURM_NTASKS_PER_NODE"],
            PWD=Path(folder).resolve(),
            **job,
        )
        for rank, folder in enumerate(folders)
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited for two minutes"
        time.sleep(0.05)


def _main(arguments, environment, log, before):
    os.setsid()
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    os.environ.clear()
    os.environ.update(environment)
    if "SLURM_PROCID" in environment:
        os.chdir(environment["PWD"])
    # What a new process would have worked out while importing.
    torch.set_num_threads(int(environment.get("OMP_NUM_THREADS", available_cores())))
    rank_zero_only.rank = int(environment.get("SLURM_PROCID", 0))
    sys.argv = [str(ROOT / "train.py"), *arguments]
    sys.modules["__main__"].__spec__ = None
    if before:
        before()
    run(*arguments)
