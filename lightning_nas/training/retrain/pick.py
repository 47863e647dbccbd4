"""Which of a search's architectures to train: the best one that meets the limits."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, get_args

import numpy as np

from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.problem import Cost
from lightning_nas.spaces import Architecture
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.task import Task
from lightning_nas.training.retrain.limits import LATENCY_SETTINGS, require_within_limits


def bounds_of(limits: Limits) -> dict[str, float]:
    return {name: bound for name in get_args(Cost) if (bound := getattr(limits, name))}


def first_within_limits(
    candidates: list[Architecture], checker: LimitChecker, search: RunFolder, settings: Mapping[str, Any]
) -> Architecture:
    """Or a `UserError` that names the smallest. The checker has the space and task that will be trained."""
    bounds, refused = bounds_of(checker.limits), []
    if _shares_latencies(search, checker, settings):
        checker.store_in(search.latencies)  # so that the same command picks the same network again
    with closing(search.latencies):
        for architecture in candidates:
            measures = _measures(architecture, checker, bounds)
            if not (broken := _broken(measures, bounds)):
                return architecture
            excess = max(measures[name] / bounds[name] for name in broken)
            refused.append((excess, architecture, measures | {"limits": bounds, "broken_limits": broken}))
    _, smallest, measured = min(refused, key=lambda each: each[0])
    require_within_limits(
        measured,
        f"Even the smallest network that the search in {search.path} evaluated in full, {smallest},",
        "Nothing was trained. Raise the limit, or search with it.",
    )
    return smallest


def _measures(
    architecture: Architecture, checker: LimitChecker, bounds: Mapping[str, float]
) -> dict[str, Any]:
    """Latency takes time to measure, so a network that is too large goes without."""
    genomes = np.array([architecture.genes])
    [(params, flops)] = checker.space.sizes(genomes, checker.task).tolist()
    measures = {"params": params, "flops": flops}
    if "latency_ms" in bounds and not _broken(measures, bounds):
        measures["latency_ms"] = checker.latency(genomes[0])
    return measures


def _broken(measures: Mapping[str, float], bounds: Mapping[str, float]) -> list[str]:
    return [name for name, value in measures.items() if value > bounds.get(name, np.inf)]


def _shares_latencies(search: RunFolder, checker: LimitChecker, settings: Mapping[str, Any]) -> bool:
    """Whether the search measures the same networks in the same way."""
    manifest = read_manifest(search.manifest)
    searched = {
        name: value for name, value in manifest["config"].items() if name.startswith(LATENCY_SETTINGS)
    }
    methods = {record.get("latency_method") for record in search.latencies.read()}
    return (
        bool(searched)
        and all(settings.get(name, value) == value for name, value in searched.items())
        and Task(**manifest["task"]) == checker.task
        and methods <= {checker.limits.latency_method}
    )
