"""Whether the network to be trained, or one that was trained earlier, meets the limits."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from lightning_nas.engine.limits import Limits
from lightning_nas.errors import require
from lightning_nas.networks.size import measure_size
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.task import Task
from lightning_nas.training.retrain.results import MEASURES

LATENCY_SETTINGS = ("model.space", "model.limits.latency_device", "model.limits.latency_function")


def measure_limits(
    network: nn.Module, task: Task, limits: Limits, earlier: Mapping[str, Any]
) -> dict[str, Any]:
    """As the search measures them, without the preprocessing. An `earlier` latency is not retaken."""
    params, flops = measure_size(network, task)
    method = latency_method(limits)
    comparable = "latency_ms" in earlier and all(earlier.get(name) == method[name] for name in method)
    latency = earlier["latency_ms"] if comparable else limits.measure_latency(network, task)
    measured = {"params": params, "flops": flops, "latency_ms": latency}
    bounds = {name: bound for name in measured if (bound := getattr(limits, name))}
    broken = [name for name, bound in bounds.items() if measured[name] > bound]
    return measured | method | {"limits": bounds, "broken_limits": broken}


def latency_method(limits: Limits) -> dict[str, str | None]:
    function = getattr(limits.latency_function, "__name__", None)
    return {"latency_device": limits.latency_device, "latency_function": function}


def searched_latency(
    search: RunFolder, architecture: str, task: Task, settings: Mapping[str, Any]
) -> float | None:
    """The search's measurement of this very network. Another could put its winner just over the limit."""
    manifest = read_manifest(search.manifest)
    searched = {name: value for name, value in manifest.get("config", {}).items() if name in settings}
    same = all(
        value == settings[name] for name, value in searched.items() if name.startswith(LATENCY_SETTINGS)
    )
    if not (searched and same and Task(**manifest["task"]) == task):
        return None
    return {row["architecture"]: row["latency_ms"] for row in search.latencies.read()}.get(architecture)


def require_within_limits(measured: Mapping[str, Any], network: str, remedy: str) -> None:
    bounds = measured["limits"]
    excesses = [
        f"{form.format(measured[name])}, where model.limits.{name} allows {form.format(bounds[name])}"
        for name, (_, form) in MEASURES.items()
        if name in measured["broken_limits"]
    ]
    require(not excesses, f"{network} breaks a limit: {'; '.join(excesses)}. {remedy}")
