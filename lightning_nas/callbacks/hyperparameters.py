"""Gives every logger the run's config, and the architecture and measures of each trial."""

import json
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import Trainer

from lightning_nas.callbacks.tensorboard import tensorboards
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial

SENDING_SECONDS = 30
TRAINER_SETTINGS = "precision gradient_clip_val gradient_clip_algorithm accumulate_grad_batches max_epochs"


class Hyperparameters(SearchCallback):
    """Loggers take text only as hyperparameters, so the architectures go there, as `trial/INDEX`.

    TensorBoard gets only the config and the winner from here, since `TrialRuns` gives it the trials.
    """

    config_text: str | None = None
    """None if the search was built in Python."""

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        self.boards = tensorboards(trainer)
        self.others = [logger for logger in trainer.loggers if logger not in self.boards]
        self.unsent = list(search.trials.values())
        self.sent_at = search.elapsed
        if trainer.enable_autolog_hparams:
            self._log_config(self._config(trainer, search), len(search.trials))

    def on_trial(self, search: Search, trial: Trial) -> None:
        metrics = {f"trial/{name}": value for name, value in named_measures(trial).items()}
        for logger in self.others:
            logger.log_metrics({"trial/index": trial.index} | metrics, len(search.trials))
        self.unsent.append(trial)
        # In batches, since a logger may rewrite a file or call a server each time.
        if search.elapsed - self.sent_at > SENDING_SECONDS:
            self._log_architectures(search)

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        self._log_architectures(search)
        if winner:
            self._log({"winner": winner.architecture})
        for board in self.boards:  # it never overwrites this file
            Path(board.log_dir, board.NAME_HPARAMS_FILE).unlink(missing_ok=True)
        for logger in [*self.boards, *self.others]:
            logger.save()

    def _config(self, trainer: Trainer, search: Search) -> dict[str, Any]:
        if self.config_text:
            config = yaml.safe_load(self.config_text)
            config.get("trainer", {}).pop("logger", None)  # its settings may hold an API key
            return config
        module = search.module
        config = module.settings | {f"model.budget.{name}": at for name, at in vars(module.budget).items()}
        config |= {f"trainer.{name}": getattr(trainer, name) for name in TRAINER_SETTINGS.split()}
        return config | {"table": module.truth_source, "seed_everything": module.seed}

    def _log_config(self, config: dict[str, Any], step: int) -> None:
        text = json.dumps(config, indent=2, default=str)
        self._log(json.loads(text))  # only plain values, which every logger can store
        for board in self.boards:
            board.experiment.add_text("config", f"```\n{text}\n```", step)

    def _log_architectures(self, search: Search) -> None:
        for logger in self.others if self.unsent else []:
            logger.log_hyperparams({f"trial/{trial.index}": trial.architecture for trial in self.unsent})
        self.unsent, self.sent_at = [], search.elapsed

    def _log(self, values: dict[str, Any]) -> None:
        for board in self.boards:  # with a metric, these would take the trials' place in the HParams tab
            board.log_hyperparams(values, metrics={})
        for logger in self.others:
            logger.log_hyperparams(values)


def named_measures(trial: Trial) -> dict[str, float]:
    fitness = {} if trial.fitness is None else {"fitness": trial.fitness}
    return {**fitness, **trial.measures, "cost_seconds": trial.cost_seconds}
