"""Spreading an import over all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

from lightning_nas.distributed.cores import available_cores

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def map_on_all_cores(function: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    """Outcomes in order. Unlike `Executor.map`, it takes jobs only as needed, which bounds memory."""
    cores = available_cores()
    with ProcessPoolExecutor(cores) as pool:
        pending: deque[Future[Outcome]] = deque()
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
