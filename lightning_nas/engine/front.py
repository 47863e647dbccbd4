"""Trials in order of merit, and their front, read from their named measures."""

from collections.abc import Iterable

import numpy as np

from lightning_nas.engine.trials import Trial
from lightning_nas.problem import Cost
from lightning_nas.searchers import winner


def ranked(trials: Iterable[Trial], epochs: int, minimize: Cost | None = None) -> list[Trial]:
    """The trials of so many epochs that have a fitness, best first."""
    full, measures = _full_trials(trials, epochs, minimize)
    return [full[position] for position in winner.ranking(*measures)]


def front_of(trials: Iterable[Trial], epochs: int, minimize: Cost) -> list[Trial]:
    """The trials of so many epochs that no other beats on both fitness and `minimize`, cheapest first."""
    full, measures = _full_trials(trials, epochs, minimize)
    return [full[position] for position in winner.front(*measures)]


def column(trials: Iterable[Trial], measure: str) -> np.ndarray:
    """NaN where a trial lacks the measure."""
    return np.array([trial.measure(measure) for trial in trials], dtype=float)


def _full_trials(
    trials: Iterable[Trial], epochs: int, minimize: Cost | None
) -> tuple[list[Trial], list[np.ndarray]]:
    """With the measures that rank them, in the order in which they count."""
    full = sorted(trial for trial in trials if trial.epochs == epochs)
    return full, [column(full, name) for name in ("fitness", minimize, "params", "flops") if name]
