"""The Trainer that runs a search, and keeps its results in a run folder."""

import signal
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningDataModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger, TensorBoardLogger

from lightning_nas.engine.loop import EvolutionLoop, SearchCallback
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.recorder import Recorder
from lightning_nas.engine.run_folder import RunFolder, new_version, read_checkpoint
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.fitting import Runner, default_precision
from lightning_nas.quiet import quiet_lightning
from lightning_nas.reports.charts import Charts
from lightning_nas.reports.progress import Progress
from lightning_nas.reports.summary import Summary

Precision = Literal["32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16", 32, 16]
FIXED_SETTINGS = {"max_steps": -1, "limit_train_batches": None, "fast_dev_run": False, "overfit_batches": 0}
UNUSED_SETTINGS = {"gradient_clip_val": None, "accumulate_grad_batches": 1}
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
        for name, default in (FIXED_SETTINGS | UNUSED_SETTINGS).items():
            require(
                dict(kwargs).get(name, default) == default,
                f"trainer.{name} does not apply to a search. Remove it: model.budget sets the length of the "
                "search, and model.evaluator the training of candidates.",
            )
        self.folder = RunFolder(default_root_dir or new_version(Path("logs/search")))
        self.keeps_checkpoint = enable_checkpointing
        self.winner: Trial | None = None
        callbacks = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or [])
        reports = [Progress()] * enable_progress_bar + [Charts(), Summary(self.folder)]
        with quiet_lightning():
            super().__init__(
                default_root_dir=self.folder.path,
                precision=precision or _default_precision(kwargs),
                logger=TensorBoardLogger(self.folder.path, "", "", False, False, flush_secs=5)
                if logger is True
                else logger,
                callbacks=[*callbacks, *reports],
                max_epochs=max_epochs,
                enable_progress_bar=False,
                enable_model_summary=False,
                enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
                **kwargs,
            )

    def fit(  # type: ignore[override]
        self,
        model: SearchModule,
        datamodule: LightningDataModule | None = None,
        ckpt_path: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        config_text: str | None = None,
    ) -> None:
        """Run the search, or continue the one in the run folder. The result is `self.winner`.

        Args:
            model: The search.
            datamodule: Images, where the search needs them.
            ckpt_path: A checkpoint of this run. By default the run folder's own.
            settings: Values that must stay the same for the run to continue.
            config_text: What to save as the run's config.yaml.
        """
        with quiet_lightning():
            model.prepare(datamodule, Runner(self))
            checkpoint = Path(ckpt_path) if ckpt_path else self.folder.usable_checkpoint()
            if not self.is_global_zero:
                self._evolve(model, None, checkpoint)
                return
            search = Search(model, model.seed, self.world_size)
            with self.folder.opened():
                recorder = Recorder(self.folder, search, settings or {}, config_text)
                recorder.restore(read_checkpoint(checkpoint) if checkpoint else None)
                followers = [recorder, *(c for c in self.callbacks if isinstance(c, SearchCallback))]  # type: ignore[attr-defined]
                for follower in followers:
                    search.listeners.append(partial(follower.on_trial, search))
                    follower.on_search_start(self, search)
                interruption = self._evolve(model, search, checkpoint)
                search.stop_reason = interruption or search.stop_reason
                self.winner = search.finish()
                for follower in followers:
                    follower.on_search_end(search, self.winner)
        if interruption in signal.Signals.__members__:
            sys.exit(128 + signal.Signals[str(interruption)])

    def _evolve(self, model: SearchModule, search: Search | None, checkpoint: Path | None) -> str | None:
        save_to = self.folder.checkpoint if self.keeps_checkpoint else None
        self.fit_loop = loop = EvolutionLoop(self.fit_loop, model, search, save_to)
        super().fit(model, train_dataloaders=CLOCK, ckpt_path=checkpoint, weights_only=True)
        return loop.interruption


def _default_precision(settings: Mapping[str, Any]) -> Any:
    accelerator = settings.get("accelerator", "auto")
    if settings.get("plugins"):  # one of them may set it
        return None
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        return default_precision(torch.device("cuda"))
    return default_precision(torch.device("cpu"))
