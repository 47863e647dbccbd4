"""What each argument of Lightning's Trainer does in a search: it takes effect, or is refused by name."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

import torch
from pytorch_lightning import Trainer, plugins
from pytorch_lightning.profilers import PassThroughProfiler

from lightning_nas.errors import require
from lightning_nas.evaluators import Evaluator, Naswt
from lightning_nas.training.runner import default_precision

Precision = Literal["32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16", 32, 16]
UNSUPPORTED = {
    "max_steps min_steps min_epochs": "model.budget sets the length of the search, and "
    "model.evaluator.epochs that of a candidate's training",
    "fast_dev_run": "for a quick run, set model.budget.evaluations to 1",
    "limit_train_batches overfit_batches reload_dataloaders_every_n_epochs": "`data` and model.evaluator "
    "decide what a candidate trains on",
    "limit_val_batches val_check_interval check_val_every_n_epoch num_sanity_val_steps inference_mode": "the "
    "evaluator validates a candidate once, after its training, on the validation images of `data`",
    "limit_test_batches limit_predict_batches": "only `retrain` tests a network",
    "log_every_n_steps": "every trial is logged",
    "enable_model_summary": "the size of every candidate is in trials.jsonl",
    "benchmark": "candidates use repeatable kernels, so that a run can be continued",
    "sync_batchnorm use_distributed_sampler": "each candidate trains on one device",
    "barebones": "set trainer.logger, enable_checkpointing and enable_progress_bar to false instead",
    "model_registry": "a search keeps no weights, so upload the model that `retrain` writes",
}
"""The advice for each group of flags."""
ALREADY_SO = {
    "limit_train_batches": 1.0,
    "limit_val_batches": 1.0,
    "num_sanity_val_steps": 0,
    "inference_mode": False,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "benchmark": False,
    "use_distributed_sampler": False,
}
"""Values that ask for what a search does anyway."""
GRADIENT_FLAGS = {"gradient_clip_val": None, "accumulate_grad_batches": 1}


def check_flags(flags: dict[str, Any]) -> None:
    parameters = inspect.signature(Trainer).parameters
    for names, advice in UNSUPPORTED.items():
        for name in flags.keys() & names.split():
            default = parameters[name].default
            # By repr, since to Lightning 1 is one batch and 1.0 is all of them.
            harmless = flags[name] == default or repr(flags[name]) == repr(ALREADY_SO.get(name, default))
            require(harmless, f"trainer.{name} does not apply to a search. Remove it: {advice}.")
    require(
        not any(isinstance(plugin, plugins.LayerSync) for plugin in _plugins(flags)),
        "trainer.plugins cannot hold a LayerSync, since each candidate trains on one device. Remove it.",
    )


def check_gradient_flags(trainer: Trainer, evaluator: Evaluator) -> None:
    if evaluator.table or isinstance(evaluator, Naswt):
        for name, default in GRADIENT_FLAGS.items():
            require(
                getattr(trainer, name) in (default, 0),
                f"trainer.{name} does not apply, since {type(evaluator).__name__} trains no candidate. "
                "Remove it, or set model.evaluator to Training.",
            )


def chosen_precision(precision: Precision | None, flags: dict[str, Any]) -> Any:
    require(
        precision in (None, *get_args(Precision)),
        f"trainer.precision cannot be {precision}. Choose from 32-true, bf16-mixed and 16-mixed.",
    )
    if precision or any(isinstance(plugin, plugins.Precision) for plugin in _plugins(flags)):
        return precision
    on_gpu = flags.get("accelerator", "auto") in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    return default_precision(torch.device("cuda" if on_gpu else "cpu"))


@contextmanager
def for_candidates_only(trainer: Trainer) -> Iterator[None]:
    """Keep the training flags off the search's own empty step. A Runner made earlier has read them."""
    neutral = GRADIENT_FLAGS | {"profiler": PassThroughProfiler()}
    given = {name: getattr(trainer, name) for name in neutral}
    vars(trainer).update(neutral)
    try:
        yield
    finally:
        vars(trainer).update(given)


@contextmanager
def profiled(trainer: Trainer) -> Iterator[None]:
    """Profile the block, and then show the summary, which Lightning would log at a silenced level."""
    profiler = trainer.profiler  # type: ignore[attr-defined]
    profiler.setup("fit", trainer.global_rank if trainer.world_size > 1 else None, trainer.default_root_dir)
    with profiler.profile("search"):
        yield
    if profiler.filename:
        profiler.describe()
    elif summary := profiler.summary():
        print(summary)
    profiler.teardown("fit")


def _plugins(flags: dict[str, Any]) -> list[Any]:
    given = flags.get("plugins")
    return given if isinstance(given, list) else [given]
