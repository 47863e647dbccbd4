"""A job is an evaluation to pay for, and a trial is what came of it."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from lightning_nas.errors import Interrupted
from lightning_nas.evaluators import Evaluator, Result
from lightning_nas.spaces import Architecture, Space
from lightning_nas.task import Task

Status = Literal["ok", "failed"]


class Job(NamedTuple):
    number: int
    architecture: Architecture
    epochs: int
    scoring_seconds: float = 0.0
    """Time spent on training-free scores to propose it."""
    measures: Mapping[str, float] = {}
    """Those that are known before it is evaluated."""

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
    status: Status
    fitness: float | None
    epochs: int
    cost_seconds: float
    error: str | None = None
    rank: int = 0
    measures: Mapping[str, float] = {}
    """By name: params and flops of the full-size network, latency_ms if measured, and the evaluator's own."""
    losses: Sequence[float] = ()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Trial":
        trial = cls(**record)
        numbers = trial.index, trial.epochs, trial.cost_seconds, trial.fitness_or_worst
        if not all(isinstance(number, int | float) for number in numbers):
            raise TypeError("its index, epochs, cost_seconds or fitness is not a number")
        return trial._replace(measures=dict(trial.measures), losses=tuple(trial.losses))

    def __hash__(self) -> int:
        return hash((self.index, self.architecture))  # `measures` has no hash

    def measure(self, name: str) -> float | None:
        """The fitness or one of `measures`. None if this trial lacks it."""
        return self.fitness if name == "fitness" else self.measures.get(name)

    @property
    def fitness_or_worst(self) -> float:
        """The fitness as searchers see it."""
        return -math.inf if self.fitness is None else self.fitness


def known_measures(
    architectures: Sequence[Architecture], space: Space, task: Task | None, latencies: Mapping[str, float]
) -> list[dict[str, float]]:
    """What needs no evaluation: the sizes if the task is known, and the latencies that were measured."""
    measures: list[dict[str, float]] = [{} for _ in architectures]
    if task and architectures:
        sizes = space.sizes(np.array([architecture.genes for architecture in architectures]), task)
        measures = [{"params": params, "flops": flops} for params, flops in sizes.tolist()]
    for known, architecture in zip(measures, architectures, strict=True):
        if architecture.text in latencies:
            known["latency_ms"] = latencies[architecture.text]
    return measures


def with_measures(
    trials: Sequence[Trial], space: Space, task: Task | None, latencies: Mapping[str, float]
) -> list[Trial]:
    """Fill in the measures of the trials that have none, as those of format 1."""
    bare = [trial for trial in trials if not trial.measures]
    known = known_measures([space.parse(trial.architecture) for trial in bare], space, task, latencies)
    filled = iter(known)
    return [trial if trial.measures else trial._replace(measures=next(filled)) for trial in trials]


def run_job(job: Job, evaluator: Evaluator, seed: int, rank: int = 0) -> Trial:
    started = time.perf_counter()
    fitness = cost = error = None
    measures: dict[str, float] = {}
    losses: Sequence[float] = ()
    try:
        fitness, cost = result = evaluator.evaluate(job.architecture, job.epochs, seed)
        fitness = float(fitness) if fitness is not None and math.isfinite(fitness) else None
        if isinstance(result, Result):  # and not a plain pair
            measures = {name: float(value) for name, value in result.measures.items()}
            losses = tuple(map(float, result.losses))
    except Exception as exception:
        fitness, error = None, f"{type(exception).__name__}: {exception}"
    if error:
        if evaluator.runner.should_stop():  # the same signal may have killed a loader's worker
            raise Interrupted
        torch.cuda.empty_cache()  # only here is the exception gone, and with it the network
    cost = (time.perf_counter() - started if cost is None else float(cost)) + job.scoring_seconds
    status: Status = "failed" if error else "ok"
    measures.update(job.measures)
    return Trial(
        job.number, job.architecture.text, status, fitness, job.epochs, cost, error, rank, measures, losses
    )
