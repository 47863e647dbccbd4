"""The Trainer that runs a search, and keeps its results in a run folder."""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only

from lightning_nas.callbacks.preview import Preview
from lightning_nas.callbacks.progress import Progress
from lightning_nas.callbacks.summary import Summary
from lightning_nas.callbacks.tensorboard import Charts
from lightning_nas.distributed.heartbeat import FAULT, Heartbeat
from lightning_nas.distributed.launchers import default_run_dir, is_restart, requeue
from lightning_nas.distributed.rendezvous import is_child, rendezvous
from lightning_nas.distributed.strategy import placement
from lightning_nas.engine.evaluation_loop import EvaluationLoop
from lightning_nas.engine.loop import METRICS, EvolutionLoop, SearchCallback
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.storage.recorder import Recorder
from lightning_nas.storage.run_folder import LOGS, RunFolder
from lightning_nas.training.quiet import quiet_lightning
from lightning_nas.training.runner import Runner, default_precision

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

log = logging.getLogger(__name__)
# Lightning's only word on why it kills a run whose rank has died.
logging.getLogger("lightning_fabric.strategies.launchers.subprocess_script").setLevel(logging.INFO)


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
        with quiet_lightning():
            kwargs |= placement(kwargs)
        self.folder = RunFolder(default_root_dir or rank_zero_only(default_run_dir)(LOGS) or LOGS)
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
                callbacks=[*callbacks, Preview(self.folder), Charts(), Summary(self.folder), *bar],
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
        with quiet_lightning(), rendezvous(self) as heartbeat:
            if self.is_global_zero:
                try:
                    self._lead(model, datamodule, ckpt_path, config, heartbeat)
                finally:
                    self.folder.remove_if_empty()
            else:
                model.prepare(datamodule, Runner(self))
                self._run_loop(EvaluationLoop(self.fit_loop, model, heartbeat))
        if (stop := heartbeat.stop()) and stop.status:
            if is_child(self):  # Lightning would answer a failure by killing rank 0
                sys.exit(0)
            require(
                stop.status != FAULT,
                f"The search stopped because {stop.reason}. The stored trials are safe: continue the run.",
            )
            sys.exit(stop.status)

    def _lead(
        self,
        model: SearchModule,
        data: LightningDataModule | None,
        ckpt_path: str | Path | None,
        config: str | None,
        heartbeat: Heartbeat,
    ) -> None:
        folder = self.folder
        if is_restart() and not folder.manifest.exists():
            log.warning(f"This job was restarted, but {folder.path} holds no run, so it starts a new one.")
        checkpoint = folder.checkpoint_to_continue(ckpt_path)
        model.prepare(data, Runner(self))
        search = Search(model, model.seed, self.world_size)
        with folder.opened():
            recorder = Recorder(folder, search, config)
            recorder.restore(checkpoint)
            followers = [recorder, *(each for each in self.callbacks if isinstance(each, SearchCallback))]
            for follower in followers:
                search.listeners.append(partial(follower.on_trial, search))
                follower.on_search_start(self, search)
            save_to = folder.checkpoint if self.keeps_checkpoint else None
            self._run_loop(EvolutionLoop(self.fit_loop, search, heartbeat, save_to), checkpoint)
            self.winner = search.finish()
            for follower in followers:
                follower.on_search_end(search, self.winner)
        if search.stop_reason == "SIGUSR1":
            requeue()

    def _run_loop(self, loop: EvaluationLoop, checkpoint: Path | None = None) -> None:
        self.fit_loop = loop
        super().fit(loop.module, train_dataloaders=CLOCK, ckpt_path=checkpoint, weights_only=True)


def _check(settings: dict[str, Any], callbacks: list[Callback]) -> None:
    for name, default in NOT_FOR_A_SEARCH.items():
        require(
            settings.get(name, default) == default,
            f"trainer.{name} does not apply to a search. Remove it: model.budget sets the length of the "
            "search, and model.evaluator the training of candidates.",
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
