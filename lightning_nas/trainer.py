"""The Trainer that runs a search, and keeps its results in a run folder."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger

from lightning_nas.engine.loop import METRICS, EvolutionLoop, SearchCallback
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.recorder import Recorder
from lightning_nas.engine.run_folder import RunFolder, new_version
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.fitting import Runner, default_precision
from lightning_nas.quiet import quiet_lightning
from lightning_nas.reports.charts import Charts
from lightning_nas.reports.progress import Progress
from lightning_nas.reports.summary import Summary

Precision = Literal["32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16", 32, 16]
NOT_FOR_A_SEARCH = {
    "max_steps": -1,
    "limit_train_batches": None,
    "fast_dev_run": False,
    "overfit_batches": 0,
    "gradient_clip_val": None,
    "accumulate_grad_batches": 1,
}
CLOCK = [0]
"""The one batch of an epoch."""


class SearchTrainer(Trainer):
    """A Trainer whose fit loop is evolution. An epoch is a generation, and devices share its candidates.

    Args:
        default_root_dir: The run folder. A run that it holds is continued.
        precision: For candidates. By default bf16-mixed where the hardware has it, otherwise 32-true.
        logger: By default TensorBoard, in the run folder.
        callbacks: Stock callbacks can monitor best_fitness, mean_fitness, evaluations and cost_seconds.
        max_epochs: The most generations.
        enable_progress_bar: Show a bar that advances with each evaluation.
        enable_checkpointing: Write the checkpoint that makes continuing quicker.
    """

    callbacks: list[Callback]

    def __init__(
        self,
        *,
        default_root_dir: str | Path | None = None,
        precision: Precision | None = None,
        logger: Logger | list[Logger] | bool = True,
        callbacks: list[Callback] | Callback | None = None,
        max_epochs: int = -1,
        enable_progress_bar: bool = True,
        enable_checkpointing: bool = True,
        **kwargs: Any,
    ) -> None:
        callbacks = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or [])
        _check(kwargs, callbacks)
        self.folder = RunFolder(default_root_dir or new_version(Path("logs/search")))
        self.keeps_checkpoint = enable_checkpointing
        self.winner: Trial | None = None
        if logger is True:
            logger = TensorBoardLogger(
                self.folder.path, name="", version="", default_hp_metric=False, flush_secs=5
            )
        stock_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        bar = [Progress()] if enable_progress_bar and not stock_bar else []
        with quiet_lightning():
            super().__init__(
                default_root_dir=self.folder.path,
                precision=precision or _default_precision(kwargs),
                logger=logger,
                callbacks=[*callbacks, Charts(), Summary(self.folder), *bar],
                max_epochs=max_epochs,
                enable_progress_bar=stock_bar,
                enable_model_summary=False,
                enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
                **kwargs,
            )

    def fit(  # type: ignore[override]
        self,
        model: SearchModule,
        datamodule: LightningDataModule | None = None,
        ckpt_path: str | Path | None = None,
        config: str | None = None,
    ) -> None:
        """Run the search, or continue the one in the run folder. The result is `self.winner`.

        Args:
            model: The search.
            datamodule: Images, where the search needs them.
            ckpt_path: A checkpoint of this run. By default the run folder's own.
            config: The text to save as the run's config.yaml.
        """
        try:
            with quiet_lightning():
                checkpoint = self.folder.checkpoint_to_continue(ckpt_path)
                model.prepare(datamodule, Runner(self))
                if not self.is_global_zero:
                    self._evolve(model, None, checkpoint)
                    return
                loop = self._lead(Search(model, model.seed, self.world_size), checkpoint, config)
        finally:
            self.folder.remove_if_empty()
        if loop.signal:
            sys.exit(128 + loop.signal)

    def _lead(self, search: Search, checkpoint: Path | None, config: str | None) -> EvolutionLoop:
        with self.folder.opened():
            recorder = Recorder(self.folder, search, config)
            recorder.restore(checkpoint)
            followers = [recorder, *(each for each in self.callbacks if isinstance(each, SearchCallback))]
            for follower in followers:
                search.listeners.append(partial(follower.on_trial, search))
                follower.on_search_start(self, search)
            loop = self._evolve(search.module, search, checkpoint)
            self.winner = search.finish()
            for follower in followers:
                follower.on_search_end(search, self.winner)
        return loop

    def _evolve(self, model: SearchModule, search: Search | None, checkpoint: Path | None) -> EvolutionLoop:
        save_to = self.folder.checkpoint if self.keeps_checkpoint else None
        self.fit_loop = loop = EvolutionLoop(self.fit_loop, model, search, save_to)
        super().fit(model, train_dataloaders=CLOCK, ckpt_path=checkpoint, weights_only=True)
        return loop


def _check(settings: dict[str, Any], callbacks: list[Callback]) -> None:
    for name, default in NOT_FOR_A_SEARCH.items():
        require(
            settings.get(name, default) == default,
            f"trainer.{name} does not apply to a search. Remove it: model.budget sets the length of the "
            "search, and model.evaluator the training of candidates.",
        )
    strategy = settings.get("strategy", "auto")
    require(
        not isinstance(strategy, str) or strategy in ("auto", "ddp"),
        f"A search cannot use the strategy {strategy}, since each rank has its own candidates. Use auto.",
    )
    for callback in callbacks:
        monitor = getattr(callback, "monitor", None)
        require(
            monitor in (None, "epoch", "step", *METRICS),
            f"{type(callback).__name__} cannot monitor {monitor}. Choose from {', '.join(METRICS)}.",
        )


def _default_precision(settings: dict[str, Any]) -> Any:
    if settings.get("plugins"):  # one of them may set it
        return None
    on_gpu = settings.get("accelerator", "auto") in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    return default_precision(torch.device("cuda" if on_gpu else "cpu"))
