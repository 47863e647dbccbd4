"""The search as a LightningModule: what is searched, how, and for how long."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, LightningModule
from torch import Tensor, nn

from lightning_nas.data import Images, make_ready, task_of
from lightning_nas.engine.budget import Budget
from lightning_nas.engine.limits import Limits
from lightning_nas.engine.settings import FINGERPRINT, object_settings
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.evaluators import Evaluator, Naswt, TableLookup
from lightning_nas.fitting import Runner
from lightning_nas.searchers import GuidedEvolution, Searcher
from lightning_nas.spaces import Space
from lightning_nas.tables import open_table
from lightning_nas.task import Task

DEFAULT_SEARCHER = GuidedEvolution
SIGNAL_BATCH_SIZE = 32


class SearchModule(LightningModule):
    """One architecture search.

    Args:
        space: What is searched.
        evaluator: How an architecture is measured.
        searcher: The algorithm. By default GuidedEvolution.
        budget: When to stop.
        limits: Bounds on the full-size network.
        report_table: True accuracies, for reports only. By default the evaluator's table.
        merge_equivalent: Answer for an architecture from memory if an equivalent one was evaluated.
        seed: Decides everything random.
    """

    def __init__(
        self,
        space: Space,
        evaluator: Evaluator,
        searcher: Searcher | None = None,
        budget: Budget = Budget(),  # noqa: B008
        limits: Limits = Limits(),  # noqa: B008
        report_table: str | None = None,
        merge_equivalent: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require(0 <= seed < 2**32, f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")
        self.space = space
        self.searcher = searcher or DEFAULT_SEARCHER()
        self.evaluator = evaluator
        self.budget = budget
        self.limits = limits
        self.report_table = report_table
        self.merge_equivalent = merge_equivalent
        self.seed = int(seed)
        # Lightning wants something to optimise. Candidates are never children, or DDP would wrap them.
        self.anchor = nn.Parameter(torch.zeros(()))
        self.generation_metrics: dict[str, float] = {}

    def prepare(self, data: LightningDataModule | None, runner: Runner) -> None:
        """Load tables and images, and raise `UserError` for whatever would go wrong later."""
        self.runner = runner
        uses_images = self.evaluator.needs_images or self.searcher.needs_images
        require(data is not None or not uses_images, "This search needs images. Add `--data CIFAR10`.")
        data = data if uses_images else None
        if data is not None:
            make_ready(data)
        self.fingerprint: str | None = getattr(data, "fingerprint", None)
        self.data_description = data.description if isinstance(data, Images) else None
        self.evaluator.setup(self.space, data, runner)
        table = self.evaluator.table
        require(
            not (self.budget.seconds and table and "train_seconds" not in table.columns),
            "budget.seconds counts training time, which this table lacks. Give budget.evaluations instead.",
        )
        parts = ("space", "searcher", "evaluator", "limits", "merge_equivalent")
        self.settings = object_settings({part: getattr(self, part) for part in parts}, data)
        self.truth = open_table(self.report_table, self.space) if self.report_table else table
        self.task = table.task if table else task_of(data) if data is not None else Task()
        self.scorer = Naswt(SIGNAL_BATCH_SIZE) if self.searcher.needs_images else None
        if self.scorer:
            self.scorer.setup(self.space, data, runner)

    @property
    def truth_source(self) -> str | None:
        """The name or path of the table that has the true accuracies."""
        return self.report_table or (
            self.evaluator.source if isinstance(self.evaluator, TableLookup) else None
        )

    def identity(self) -> dict[str, str | None]:
        """What stored trials depend on, as far as it can be told without a config."""
        table = self.evaluator.table
        return {
            "the space": self.space.name,
            "the list of the space's operations": ", ".join(self.space.operations),
            "the searcher": type(self.searcher).__name__,
            FINGERPRINT: self.fingerprint,
            "the fitness": self.evaluator.fitness_name,
            "the content of model.evaluator.table": f"{table.dataset} {table.digest}" if table else None,
        }

    def facts(self) -> dict[str, Any]:
        """What a report must know to read this search's trials."""
        return {
            "fitness_name": self.evaluator.fitness_name,
            "simulated_cost": self.evaluator.table is not None,
            "epochs": self.evaluator.schedules[-1],
            "budget": vars(self.budget),
        }

    def describe(self, trial: Trial) -> dict[str, Any]:
        """A trial, with its full-size network's size and its true accuracies where they are known."""
        architecture = self.space.parse(trial.architecture)
        params, flops = self.space.sizes(np.array([architecture.genes]), self.task)[0].tolist()
        facts = {
            "architecture": trial.architecture,
            "fitness": trial.fitness,
            "fitness_name": self.evaluator.fitness_name,
            "index": trial.index,
            "epochs": trial.epochs,
            "params": params,
            "flops": flops,
        }
        for column in ("val_accuracy", "test_accuracy") if self.truth else ():
            assert self.truth
            [accuracy] = self.truth.means([self.space.table_key(architecture)], column).tolist()
            facts |= {f"table_{column}": accuracy} if np.isfinite(accuracy) else {}
        return facts

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        """The one step of a generation, which shows its metrics to callbacks such as EarlyStopping."""
        # `self.log` would build a metric object for each, which takes longer than a generation on a table.
        self.trainer.callback_metrics.update(
            {name: torch.tensor(value) for name, value in self.generation_metrics.items()}
        )
        return self.anchor * 0

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.anchor], lr=0.0)
