"""The winner that a run's journal gives, whether the run is finished, going or killed."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lightning_nas import searchers
from lightning_nas.engine.trials import Trial, with_measures
from lightning_nas.errors import UserError
from lightning_nas.problem import Problem
from lightning_nas.searchers.winner import JUDGED, full_fitness
from lightning_nas.spaces import Space
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.task import Task


def stored_trials(folder: RunFolder, space: Space) -> list[Trial]:
    """The journal's trials, with every measure that is known of them."""
    manifest = read_manifest(folder.manifest)
    task = Task(**manifest["task"]) if manifest["facts"].get("knows_sizes", True) else None
    latencies = {record["architecture"]: record["latency_ms"] for record in folder.latencies.read()}
    return with_measures(folder.trials.trials(), space, task, latencies)


def stored_winner(folder: RunFolder, trials: Sequence[Trial], space: Space) -> Trial | None:
    """The trial that the search named, if it did so for exactly these trials, or else would name."""
    best: dict[str, Any] = {}
    with suppress(UserError):  # a damaged best.json loses nothing
        best = read_manifest(folder.best)
    named = next((trial for trial in trials if trial.index == best.get("index")), None)
    if named and _is_current(best, trials, named):
        return named
    position = winners_so_far(folder, trials, space)[-1] if trials else None
    return None if position is None else trials[position]


def winners_so_far(folder: RunFolder, trials: Sequence[Trial], space: Space) -> list[int | None]:
    """After each trial, the position of the one that the search would have returned."""
    searcher = _searcher(read_manifest(folder.manifest), trials, space)
    winners, winner = [], None
    for trial in trials:
        problem = searcher.problem
        problem.history.append(space.parse(trial.architecture).genes, trial.epochs, trial.fitness_or_worst)
        fitness = full_fitness(problem)
        if np.sum(fitness > fitness[-1]) < JUDGED:  # a lower result cannot change the choice
            winner = searcher.best()
        winners.append(winner)
    return winners


def checksum(trials: Iterable[Trial], winner: Trial) -> str:
    """Ties a winner to the trials from which it was chosen."""
    outcomes = [(each.index, each.architecture, each.epochs, each.fitness) for each in sorted(trials)]
    return hashlib.sha256(repr((outcomes, winner.index)).encode()).hexdigest()[:16]


def _is_current(best: Mapping[str, Any], trials: Sequence[Trial], named: Trial) -> bool:
    if best["format_version"] == 1:
        return best.get("evaluations") == len(trials) and best.get("fitness") == named.fitness
    return best.get("checksum") == checksum(trials, named)


def _searcher(manifest: Mapping[str, Any], trials: Sequence[Trial], space: Space) -> searchers.Searcher:
    """Our searchers choose by the history alone. For one of the user's own, the fittest wins."""
    identity, facts = manifest["identity"], manifest["facts"]
    latencies = {trial.architecture: trial.measure("latency_ms") for trial in trials}
    problem = Problem(
        space,
        identity["seed_everything"],
        fit_module=lambda *_: None,
        task=Task(**manifest["task"]),
        schedules=(facts["epochs"],),
        noisy=facts.get("noisy", True),
        minimize=facts.get("minimize"),
        latencies=lambda genomes: np.array([latencies[space.architecture(g).text] for g in genomes], float),
    )
    searcher = getattr(searchers, identity["the searcher"], searchers.RandomSearch)()
    searcher.setup(problem)
    return searcher
