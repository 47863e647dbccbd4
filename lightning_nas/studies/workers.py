"""Spreads independent tasks over processes that have one thread each."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from typing import Any

import torch

_work: Callable[..., None]


def run_tasks(work: Callable[..., None], shared: Any, tasks: Sequence[tuple], workers: int) -> Iterator[None]:
    """Call `work(shared, *task)` for each task, and yield as each one ends."""
    if min(workers, len(tasks)) <= 1:
        for task in tasks:
            work(shared, *task)
            yield
        return
    # Forked workers start at once, and share the tables and images that are already loaded.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(min(workers, len(tasks)), context, _start, (partial(work, shared),)) as pool:
        try:
            for future in as_completed([pool.submit(_run, task) for task in tasks]):
                yield future.result()
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _start(work: Callable[..., None]) -> None:
    global _work
    _work = work
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(task: tuple) -> None:
    _work(*task)


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
