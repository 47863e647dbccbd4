"""A job is an evaluation to pay for, and a trial is what came of it."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from lightning_nas.errors import Interrupted
from lightning_nas.evaluators import Evaluator
from lightning_nas.spaces import Architecture, Space
from lightning_nas.task import Task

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

    def measure(self, name: str) -> float | None:
        """The fitness or one of `measures`. None if this trial lacks it."""
        return self.fitness if name == "fitness" else self.measures.get(name)

    @property
    def fitness_or_worst(self) -> float:
        """The fitness as searchers see it."""
        return -math.inf if self.fitness is None else self.fitness


def with_measures(
    trials: Sequence[Trial], space: Space, task: Task | None, latencies: Mapping[str, float]
) -> list[Trial]:
    """Add the sizes (if the task is known) and latencies that trials lack, as those of format 1 do."""
    known: list[dict[str, float]] = [{} for _ in trials]
    if task and (unsized := [row for row, trial in enumerate(trials) if "params" not in trial.measures]):
        genomes = np.array([space.parse(trials[row].architecture).genes for row in unsized])
        for row, (params, flops) in zip(unsized, space.sizes(genomes, task).tolist(), strict=True):
            known[row] |= {"params": params, "flops": flops}
    for measures, trial in zip(known, trials, strict=True):
        if trial.architecture in latencies:
            measures["latency_ms"] = latencies[trial.architecture]
        measures |= trial.measures
    return [trial._replace(measures=measures) for trial, measures in zip(trials, known, strict=True)]


def stops_a_search(final_failures: int, trials: int) -> bool:
    """Whether so many failures at the end mean that the fault is not the candidates'."""
    return final_failures >= FAILURES_IN_A_ROW or 0 < final_failures == trials


def run_job(job: Job, evaluator: Evaluator, seed: int, rank: int = 0) -> Trial:
    started = time.perf_counter()
    fitness = cost = error = None
    measures, losses = {}, ()
    try:
        fitness, cost = result = evaluator.evaluate(job.architecture, job.epochs, seed)
        measures = {name: float(value) for name, value in result.measures.items()}
        losses = tuple(map(float, result.losses))
        fitness = float(fitness) if fitness is not None and math.isfinite(fitness) else None
    except Exception as exception:
        fitness, error = None, f"{type(exception).__name__}: {exception}"
    if error:
        if evaluator.runner.should_stop():  # the same signal may have killed a loader's worker
            raise Interrupted
        torch.cuda.empty_cache()  # only here is the exception gone, and with it the network
    cost = (time.perf_counter() - started if cost is None else float(cost)) + job.scoring_seconds
    return Trial(
        job.number,
        str(job.architecture),
        "failed" if error else "ok",
        fitness,
        job.epochs,
        cost,
        error,
        rank,
        measures,
        losses,
    )
