"""A job is an evaluation to pay for, and a trial is what came of it."""

import math
import time
from typing import Any, Literal, NamedTuple

import torch

from lightning_nas.errors import Interrupted
from lightning_nas.evaluators import Evaluator
from lightning_nas.spaces import Architecture

FAILURES_IN_A_ROW = 10


class Job(NamedTuple):
    number: int
    architecture: Architecture
    epochs: int
    scoring_seconds: float = 0.0
    """Time spent on training-free scores to propose it."""

    def row(self) -> list[Any]:
        """What `from_row` takes, in a form that JSON can carry."""
        return [self.number, self.architecture.text, self.architecture.genes, *self[2:]]

    @classmethod
    def from_row(cls, number: int, text: str, genes: list[int], *rest: Any) -> "Job":
        return cls(number, Architecture(text, tuple(genes)), *rest)


class Trial(NamedTuple):
    """One line of `trials.jsonl`."""

    index: int  # type: ignore[assignment]
    architecture: str
    status: Literal["ok", "failed"]
    fitness: float | None
    epochs: int
    cost_seconds: float
    error: str | None = None
    rank: int = 0

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Trial":
        trial = cls(**record)
        numbers = trial.index, trial.epochs, trial.cost_seconds, trial.fitness_or_worst
        if not all(isinstance(number, int | float) for number in numbers):
            raise TypeError("its index, epochs, cost_seconds or fitness is not a number")
        return trial

    @property
    def fitness_or_worst(self) -> float:
        """The fitness as searchers see it."""
        return -math.inf if self.fitness is None else self.fitness


def stops_a_search(final_failures: int, trials: int) -> bool:
    """Whether so many failures at the end mean that the fault is not the candidates'."""
    return final_failures >= FAILURES_IN_A_ROW or 0 < final_failures == trials


def run_job(job: Job, evaluator: Evaluator, seed: int, rank: int = 0) -> Trial:
    started = time.perf_counter()
    fitness = cost = error = None
    try:
        fitness, cost = evaluator.evaluate(job.architecture, job.epochs, seed)
        fitness = float(fitness) if fitness is not None and math.isfinite(fitness) else None
    except Exception as exception:
        fitness, error = None, f"{type(exception).__name__}: {exception}"
    if error:
        if evaluator.runner.should_stop():  # the same signal may have killed a loader's worker
            raise Interrupted
        torch.cuda.empty_cache()  # only here is the exception gone, and with it the network
    cost = (time.perf_counter() - started if cost is None else float(cost)) + job.scoring_seconds
    return Trial(
        job.number, str(job.architecture), "failed" if error else "ok", fitness, job.epochs, cost, error, rank
    )
