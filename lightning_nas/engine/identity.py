"""What a search's trials depend on, beyond the settings of its parts."""

from collections.abc import Mapping
from typing import Any

from lightning_nas.engine.module import SearchModule
from lightning_nas.storage.settings import (
    FINGERPRINT,
    SHAPE,
    VIEW,
    first_change,
    outdated_view,
    shape_text,
    view_text,
)
from lightning_nas.task import Task

UNLESS_STORED = {
    "model.minimize": None,
    "trainer.gradient_clip_val": 0,
    "trainer.gradient_clip_algorithm": "norm",
    "trainer.accumulate_grad_batches": 1,
}
"""What format 1, which does not store these, always had."""


def identity(module: SearchModule) -> dict[str, Any]:
    """By the names that an error message gives them."""
    table, flags = module.evaluator.table, module.runner.flags
    return {
        "the space": module.space.name,
        "the list of the space's operations": ", ".join(module.space.operations),
        "the searcher": type(module.searcher).__name__,
        FINGERPRINT: module.fingerprint,
        VIEW: view_text(module.images),
        "the fitness": module.evaluator.fitness_name,
        "the content of model.evaluator.table": f"{table.dataset} {table.digest}" if table else None,
        "model.minimize": module.minimize,
        SHAPE: shape_text(module.task) if module.needs_sizes or module.evaluator.needs_images else None,
        "model.limits.latency_function's name": getattr(module.limits.latency_function, "__name__", None),
        "trainer.gradient_clip_val": flags.gradient_clip_val,
        "trainer.gradient_clip_algorithm": flags.gradient_clip_algorithm.value
        if flags.gradient_clip_val
        else "norm",
        "trainer.accumulate_grad_batches": flags.accumulate_grad_batches,
    }


def identity_change(stored: Mapping[str, Any], module: SearchModule) -> str | None:
    """Name what differs from a stored identity."""
    before, table = dict(UNLESS_STORED), module.evaluator.table
    if table and module.needs_sizes:  # format 1 applied limits to the table's data set, or to CIFAR-10
        before[SHAPE] = shape_text(table.task or Task())
    return outdated_view(stored, module.images) or first_change(before | dict(stored), identity(module))
