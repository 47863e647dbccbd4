"""The Trainer that runs a search, and keeps its results in a run folder."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only

from lightning_nas.callbacks.front import Front
from lightning_nas.callbacks.hyperparameters import Hyperparameters
from lightning_nas.callbacks.preview import Preview
from lightning_nas.callbacks.progress import Progress
from lightning_nas.callbacks.summary import Summary
from lightning_nas.callbacks.tensorboard import Charts
from lightning_nas.callbacks.trial_runs import TrialRuns
from lightning_nas.distributed.heartbeat import FAULT, Heartbeat
from lightning_nas.distributed.launchers import default_run_dir, is_restart, requeue
from lightning_nas.distributed.rendezvous import rendezvous
from lightning_nas.distributed.strategy import placement
from lightning_nas.engine.callback_checks import check_callback, require_unused
from lightning_nas.engine.evaluation_loop import EvaluationLoop
from lightning_nas.engine.loop import EvolutionLoop, SearchCallback
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.search import Search
from lightning_nas.engine.stopping import RankFailed, SearchStopped, passing_on_ctrl_c
from lightning_nas.engine.trainer_flags import (
    Precision,
    check_flags,
    check_gradient_flags,
    chosen_precision,
    for_candidates_only,
    profiled,
)
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.storage.recorder import Recorder
from lightning_nas.storage.run_folder import LOGS, RunFolder
from lightning_nas.training.quiet import quiet_lightning
from lightning_nas.training.runner import Runner

CLOCK = [0]
"""The one batch of an epoch."""

log = logging.getLogger(__name__)


class SearchTrainer(Trainer):
    """A Trainer whose fit loop is evolution. An epoch is a generation, and devices share its candidates.

    Precision, gradient clipping and accumulation, the profiler and anomaly detection apply to the
    candidates. A flag or callback that cannot take effect is refused.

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
        check_flags(kwargs)
        for callback in callbacks:
            check_callback(callback)
        precision = chosen_precision(precision, kwargs)
        with quiet_lightning():
            kwargs |= placement(kwargs) | {"enable_model_summary": False}
        self.folder = RunFolder(default_root_dir or rank_zero_only(default_run_dir)(LOGS) or LOGS)
        self.keeps_checkpoint = enable_checkpointing
        self.winner: Trial | None = None
        if logger is True:
            logger = TensorBoardLogger(
                self.folder.path, name="", version="", default_hp_metric=False, flush_secs=5
            )
        stock_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        self._hyperparameters = Hyperparameters()
        shown = [Preview(self.folder), Charts(), TrialRuns(), self._hyperparameters, Front(self.folder)]
        bar = [Progress()] if enable_progress_bar and not stock_bar else []
        with quiet_lightning():
            super().__init__(
                default_root_dir=self.folder.path,
                precision=precision,
                logger=logger,
                callbacks=[*callbacks, *shown, Summary(self.folder), *bar],
                max_epochs=max_epochs,
                enable_progress_bar=stock_bar,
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

        A signal raises `SearchStopped`, and the failure of a rank `UserError`, on every rank.

        Args:
            model: The search.
            datamodule: Images, where the search needs them.
            ckpt_path: A checkpoint of this run. By default the run folder's own.
            config: The text to save as the run's config.yaml.
        """
        require(
            isinstance(model, SearchModule), "SearchTrainer fits a SearchModule. Use Lightning's Trainer."
        )
        self.winner, self._hyperparameters.config_text = None, config
        with quiet_lightning(), rendezvous(self) as heartbeat:
            if self.is_global_zero:
                try:
                    self._lead(model, datamodule, ckpt_path, config, heartbeat)
                finally:
                    self.folder.remove_if_empty()
            else:
                self._prepare(model, datamodule)
                self._run_loop(EvaluationLoop(self.fit_loop, model, heartbeat))
            self._share_result(heartbeat)
        if (stop := heartbeat.stop()) and stop.status:
            raise RankFailed(stop) if stop.status == FAULT else SearchStopped(stop)

    def _prepare(self, model: SearchModule, data: LightningDataModule | None) -> None:
        model.prepare(data, Runner(self))
        check_gradient_flags(self, model.evaluator)

    def _lead(
        self,
        model: SearchModule,
        data: LightningDataModule | None,
        ckpt_path: str | Path | None,
        config: str | None,
        heartbeat: Heartbeat,
    ) -> None:
        folder = self.folder
        if self.state.fn is None:  # a second fit of this Trainer continues the same run
            for callback in self.callbacks:
                require_unused(callback)
        if is_restart() and not folder.manifest.exists():
            log.warning(f"This job was restarted, but {folder.path} holds no run, so it starts a new one.")
        checkpoint = folder.checkpoint_to_continue(ckpt_path)
        self._prepare(model, data)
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
        with profiled(self), for_candidates_only(self), passing_on_ctrl_c():
            super().fit(loop.module, train_dataloaders=CLOCK, ckpt_path=checkpoint, weights_only=True)

    def _share_result(self, heartbeat: Heartbeat) -> None:
        """Every rank runs the rest of a script, so every rank needs the winner and its folder."""
        result = heartbeat.share_result([str(self.folder.path), self.winner and self.winner._asdict()])
        if result and not self.is_global_zero:
            self.folder, self.winner = RunFolder(result[0]), result[1] and Trial.from_record(result[1])
