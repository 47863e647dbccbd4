"""Refuses the callbacks that would do nothing in a search, or the wrong thing."""

from collections.abc import Mapping, Sequence

from pytorch_lightning import Callback
from pytorch_lightning import callbacks as stock

from lightning_nas.engine.epochs import METRICS
from lightning_nas.errors import UserError, require

SUPPORTED = (stock.EarlyStopping, stock.Checkpoint, stock.Timer, stock.ProgressBar)
UNSUPPORTED: dict[type[Callback], str] = {
    stock.BaseFinetuning: "model.evaluator decides how a candidate is trained.",
    stock.BasePredictionWriter: "The results are in trials.jsonl.",
    stock.BatchSizeFinder: "Set data.batch_size instead.",
    stock.DeviceStatsMonitor: "Set trainer.profiler instead.",
    stock.GradientAccumulationScheduler: "Set trainer.accumulate_grad_batches instead.",
    stock.LearningRateFinder: "model.evaluator.recipe sets the learning rate.",
    stock.LearningRateMonitor: "model.evaluator.recipe sets the learning rate.",
    stock.ModelPruning: "For a smaller network, set model.limits.",
    stock.ModelSummary: "The size of every candidate is in trials.jsonl.",
    stock.OnExceptionCheckpoint: "A search stores every trial, and continues from its run folder.",
    stock.SpikeDetection: "A candidate that diverges becomes a failed trial.",
    stock.StochasticWeightAveraging: "To average the winner's weights, give `retrain` EMAWeightAveraging.",
    stock.ThroughputMonitor: "Set trainer.profiler instead.",
    stock.WeightAveraging: "To average the winner's weights, give it to `retrain`.",
}
CANDIDATE_HOOKS = [
    name
    for name in vars(Callback)
    if name.startswith(("on_train_batch", "on_before", "on_after", "on_validation", "on_sanity_check"))
]
"""Whoever writes one of these expects to see a network's batches, gradients or validation."""


def check_callback(callback: Callback) -> None:
    name = type(callback).__name__
    refuse_kinds(callback, UNSUPPORTED, "a search or its candidates")
    check_monitor(callback, METRICS, higher_is_better=("best_fitness", "mean_fitness"))
    for setting in ("check_on_train_epoch_end", "save_on_train_epoch_end"):
        require(
            getattr(callback, f"_{setting}", None) is not False,
            f"{name} would wait for a validation loop, and a search has none. Remove its {setting}.",
        )
    hooks = [hook for hook in CANDIDATE_HOOKS if _overrides(callback, hook)]
    require(
        isinstance(callback, SUPPORTED) or not hooks,
        f"{name} has {' and '.join(hooks)}, which a search never calls for its candidates. Use "
        "on_train_epoch_end to follow the generations, or on_trial of lightning_nas.engine.loop."
        "SearchCallback to follow the candidates.",
    )


def require_unused(callback: Callback) -> None:
    """These callbacks remember their best score, their folder or their clock from an earlier fit."""
    used = (
        (isinstance(callback, stock.EarlyStopping) and callback.best_score.isfinite())
        or (isinstance(callback, stock.ModelCheckpoint) and callback.best_model_path)
        or (isinstance(callback, stock.Timer) and callback.end_time())
    )
    name = type(callback).__name__
    require(not used, f"This {name} holds the state of an earlier fit. Make a new {name} for each search.")


def refuse_kinds(callback: Callback, advice: Mapping[type[Callback], str], where: str) -> None:
    for kind, remedy in advice.items():
        if isinstance(callback, kind):
            raise UserError(f"{type(callback).__name__} does not apply to {where}. Remove it. {remedy}")


def check_monitor(callback: Callback, metrics: Sequence[str], higher_is_better: Sequence[str]) -> None:
    name, monitor = type(callback).__name__, getattr(callback, "monitor", None)
    require(
        monitor in (None, "epoch", "step", *metrics),
        f"{name} cannot monitor {monitor}. Choose from {', '.join(metrics)}.",
    )
    require(
        monitor not in higher_is_better or getattr(callback, "mode", "max") == "max",
        f"{name} has the mode min, which is Lightning's default, but a higher {monitor} is better. "
        "Set its mode to max.",
    )


def _overrides(callback: Callback, hook: str) -> bool:
    """Also true of a LambdaCallback, whose hooks are plain functions."""
    return getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
