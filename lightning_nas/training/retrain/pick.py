"""Which of a search's architectures to train: the best one that meets the limits."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from lightning_nas.engine.limits import LimitChecker
from lightning_nas.spaces import Architecture
from lightning_nas.storage.run_folder import RunFolder
from lightning_nas.training.retrain.limits import against_limits, require_within_limits, shares_latencies


def first_within_limits(
    candidates: list[Architecture], checker: LimitChecker, search: RunFolder, settings: Mapping[str, Any]
) -> Architecture:
    """Or a `UserError` that names the smallest. The checker has the space and task that will be trained."""
    bounds, refused = checker.limits.bounds, []
    if shares_latencies(search, checker.task, settings):
        checker.store_in(search.latencies)  # so that the same command picks the same network again
    with closing(search.latencies):
        for architecture in candidates:
            measured = _measure(architecture, checker)
            if not (broken := measured["broken_limits"]):
                return architecture
            refused.append((max(measured[name] / bounds[name] for name in broken), architecture, measured))
    _, smallest, measured = min(refused, key=lambda each: each[0])
    require_within_limits(
        measured,
        f"Even the smallest network that the search in {search.path} evaluated in full, {smallest},",
        "Nothing was trained. Raise the limit, or search with it.",
    )
    return smallest


def _measure(architecture: Architecture, checker: LimitChecker) -> dict[str, Any]:
    """Latency takes time to measure, so a network that is too large goes without."""
    genomes, limits = np.array([architecture.genes]), checker.limits
    [(params, flops)] = checker.space.sizes(genomes, checker.task).tolist()
    sizes = against_limits({"params": params, "flops": flops}, limits)
    if sizes["broken_limits"] or not limits.latency_ms:
        return sizes
    return against_limits(sizes | {"latency_ms": checker.latency(genomes[0])}, limits)
