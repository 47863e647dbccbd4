"""The winner that a run's journal gives, whether the run is finished, going or killed."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from lightning_nas import searchers
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import UserError
from lightning_nas.problem import Problem
from lightning_nas.searchers.winner import fittest
from lightning_nas.spaces import Space
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.task import Task


def fitter(leader: Trial | None, trial: Trial, space: Space, task: Task) -> Trial:
    """The one of two full evaluations that ranks higher."""
    if leader is None or leader.fitness_or_worst != trial.fitness_or_worst:
        return leader if leader and leader.fitness_or_worst > trial.fitness_or_worst else trial
    pair = sorted([leader, trial])
    genomes = np.array([space.parse(each.architecture).genes for each in pair])
    return pair[fittest(np.zeros(2), space.prune(genomes), partial(space.sizes, task=task)) or 0]


def stored_winner(folder: RunFolder, trials: Sequence[Trial], space: Space) -> Trial | None:
    """The trial that the search named, if it did so for exactly these trials, or else would name."""
    best: dict[str, Any] = {}
    with suppress(UserError):  # a damaged best.json loses nothing
        best = read_manifest(folder.best)
    named = next((trial for trial in trials if trial.index == best.get("index")), None)
    if named and _is_current(best, trials, named):
        return named
    return _choose_again(read_manifest(folder.manifest), trials, space) if trials else None


def checksum(trials: Iterable[Trial], winner: Trial) -> str:
    """Ties a winner to the trials from which it was chosen."""
    outcomes = [(each.index, each.architecture, each.epochs, each.fitness) for each in sorted(trials)]
    return hashlib.sha256(repr((outcomes, winner.index)).encode()).hexdigest()[:16]


def _is_current(best: Mapping[str, Any], trials: Sequence[Trial], named: Trial) -> bool:
    if best["format_version"] == 1:
        return best.get("evaluations") == len(trials) and best.get("fitness") == named.fitness
    return best.get("checksum") == checksum(trials, named)


def _choose_again(manifest: Mapping[str, Any], trials: Sequence[Trial], space: Space) -> Trial | None:
    """Our searchers choose by the history alone. For one of the user's own, the fittest wins."""
    identity, facts = manifest["identity"], manifest["facts"]
    problem = Problem(
        space,
        identity["seed_everything"],
        fit_module=lambda *_: None,
        task=Task(**manifest["task"]),
        schedules=(facts["epochs"],),
        noisy=facts.get("noisy", True),
    )
    for trial in trials:
        problem.history.append(space.parse(trial.architecture).genes, trial.epochs, trial.fitness_or_worst)
    searcher = getattr(searchers, identity["the searcher"], searchers.RandomSearch)()
    searcher.setup(problem)
    position = searcher.best()
    return None if position is None else trials[position]
