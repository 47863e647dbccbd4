"""Spreads independent tasks over processes that have one thread each, and on request one GPU."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from typing import Any, NamedTuple

import torch
from threadpoolctl import threadpool_limits

from lightning_nas.training.allocator import keep_freed_memory

_work: Callable[..., None] | bytes
"""In a worker, what it calls for each task. A spawned one gets it pickled."""


class Workers(NamedTuple):
    processes: int
    gpus: Sequence[str] = ()
    """As CUDA_VISIBLE_DEVICES names them. They are dealt out to the processes in turn."""


def visible_gpus() -> list[str]:
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))


def run_tasks(
    work: Callable[..., None], shared: Any, tasks: Sequence[tuple], workers: Workers
) -> Iterator[None]:
    """Call `work(shared, *task)` for each task, and yield as each one ends."""
    workers = workers._replace(processes=min(workers.processes, len(tasks)))
    if workers.processes <= 1:
        for task in tasks:
            work(shared, *task)
            yield
        return
    others = set(multiprocessing.active_children())
    with _pool(partial(work, shared), workers) as pool:
        try:
            for future in as_completed([pool.submit(_run, task) for task in tasks]):
                yield future.result()
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _pool(work: Callable[..., None], workers: Workers) -> ProcessPoolExecutor:
    # A forked worker starts at once and shares the loaded tables and images, but cannot use CUDA.
    forks = sys.platform == "linux" and not workers.gpus
    context = multiprocessing.get_context("fork" if forks else "spawn")
    started = context.Value("i", 0)
    arguments = (work if forks else pickle.dumps(work), workers.gpus, started)
    return ProcessPoolExecutor(workers.processes, context, _start, arguments)


def _start(work: Callable[..., None] | bytes, gpus: Sequence[str], started: Any) -> None:
    global _work
    _work = work
    if gpus:
        with started.get_lock():
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[started.value % len(gpus)]
            started.value += 1
    torch.set_num_threads(1)
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(task: tuple) -> None:
    global _work
    if isinstance(_work, bytes):  # loaded only now that the GPU is chosen, and an error can reach the parent
        _work = pickle.loads(_work)
        threadpool_limits(1, "blas")
    _work(*task)  # type: ignore[operator]


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
