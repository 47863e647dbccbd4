"""Whether the network to be trained, or one that was trained earlier, meets the limits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import nn

from lightning_nas.engine.limits import Limits
from lightning_nas.errors import require
from lightning_nas.export.latency import (
    DEVICE,
    FUNCTION,
    PYTORCH,
    NotExportable,
    all_from_onnx_runtime,
    asks_for_onnx_runtime,
    pytorch_latency,
)
from lightning_nas.networks.size import measure_size
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.task import Task
from lightning_nas.training.retrain.results import MEASURES

LATENCY_SETTINGS = ("model.space", DEVICE, FUNCTION)


def measure_limits(
    network: nn.Module, task: Task, limits: Limits, earlier: Mapping[str, Any]
) -> dict[str, Any]:
    """As the search measures them, without the preprocessing. An `earlier` latency is not retaken."""
    params, flops = measure_size(network, task)
    measured = {"params": params, "flops": flops} | _latency(network, task, limits, earlier)
    return against_limits(measured, limits)


def against_limits(measures: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    """The measures, with the limits and the names of those that they break."""
    broken = [name for name, bound in limits.bounds.items() if measures.get(name, 0) > bound]
    return {**measures, "limits": limits.bounds, "broken_limits": broken}


def latency_method(limits: Limits) -> dict[str, Any]:
    return {
        "latency_device": limits.latency_device,
        "latency_function": getattr(limits.latency_function, "__name__", None),
        "latency_method": limits.latency_method,
    }


def _latency(network: nn.Module, task: Task, limits: Limits, earlier: Mapping[str, Any]) -> dict[str, Any]:
    how = latency_method(limits)
    if earlier and all(earlier.get(name) == how[name] for name in ("latency_device", "latency_function")):
        method = earlier.get("latency_method") or how["latency_function"] or PYTORCH
        return how | {"latency_ms": earlier["latency_ms"], "latency_method": method}
    try:
        return how | {"latency_ms": limits.measure_latency(network, task)}
    except NotExportable:
        if limits.latency_ms:
            raise
    eager = replace(limits, latency_function=pytorch_latency)  # such a network is still worth training
    return how | {"latency_ms": eager.measure_latency(network, task), "latency_method": PYTORCH}


def shares_latencies(search: RunFolder, task: Task, settings: Mapping[str, Any]) -> bool:
    """Whether the search measures the same networks in the same way."""
    manifest = read_manifest(search.manifest)
    searched = {
        name: value for name, value in manifest.get("config", {}).items() if name.startswith(LATENCY_SETTINGS)
    }
    return (
        bool(searched)
        and all(settings.get(name, value) == value for name, value in searched.items())
        and Task(**manifest["task"]) == task
        and (not asks_for_onnx_runtime(settings) or all_from_onnx_runtime(search.latencies.read()))
    )


def searched_latency(
    search: RunFolder, architecture: str, task: Task, settings: Mapping[str, Any]
) -> float | None:
    """The search's measurement of this very network. Another could put its winner just over the limit."""
    records = search.latencies.read() if shares_latencies(search, task, settings) else []
    return {record["architecture"]: record["latency_ms"] for record in records}.get(architecture)


def require_within_limits(measured: Mapping[str, Any], network: str, remedy: str) -> None:
    bounds = measured["limits"]
    excesses = [
        f"{form.format(measured[name])}, where model.limits.{name} allows {form.format(bounds[name])}"
        for name, (_, form) in MEASURES.items()
        if name in measured["broken_limits"]
    ]
    require(not excesses, f"{network} breaks a limit: {'; '.join(excesses)}. {remedy}")
