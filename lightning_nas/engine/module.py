"""The search as a LightningModule: what is searched, how, and for how long."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, LightningModule
from torch import Tensor, nn

from lightning_nas.data import Images, make_ready, task_of
from lightning_nas.engine.budget import Budget
from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.engine.trials import Job, Trial, run_job
from lightning_nas.errors import require
from lightning_nas.evaluators import Evaluator, Naswt, TableLookup
from lightning_nas.problem import Cost
from lightning_nas.searchers import GuidedEvolution, Searcher
from lightning_nas.spaces import Space
from lightning_nas.storage.settings import (
    FINGERPRINT,
    SHAPE,
    VIEW,
    first_change,
    object_settings,
    outdated_view,
    shape_text,
    view_text,
)
from lightning_nas.tables import open_table
from lightning_nas.task import Task
from lightning_nas.training.runner import Runner

DEFAULT_SEARCHER = GuidedEvolution
SIGNAL_BATCH_SIZE = 32
PARTS = ("space", "searcher", "evaluator", "limits", "merge_equivalent", "minimize")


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
        minimize: Search the whole trade-off between fitness and this measure.
    """

    def __init__(
        self,
        space: Space,
        evaluator: Evaluator,
        searcher: Searcher | None = None,
        budget: Budget | None = None,
        limits: Limits | None = None,
        report_table: str | None = None,
        merge_equivalent: bool = True,
        seed: int = 0,
        minimize: Cost | None = None,
    ) -> None:
        super().__init__()
        require(0 <= seed < 2**32, f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")
        self.space = space
        self.searcher = searcher or DEFAULT_SEARCHER()
        self.evaluator = evaluator
        self.budget = budget or Budget()
        self.limits = limits or Limits()
        self.minimize = minimize
        self.report_table = report_table
        self.merge_equivalent = merge_equivalent
        self.seed = int(seed)
        # Lightning wants something to optimise. Candidates are never children, or DDP would wrap them.
        self.anchor = nn.Parameter(torch.zeros(()))
        self.epoch_metrics: dict[str, float] = {}

    def prepare(self, data: LightningDataModule | None, runner: Runner) -> None:
        """Load tables and images, and raise `UserError` for whatever would go wrong later."""
        self.runner = runner
        uses_images = self.evaluator.needs_images or self.searcher.needs_images
        require(data is not None or not uses_images, "This search needs images. Add `--data CIFAR10`.")
        given, data = data, data if uses_images else None
        self.parts = {f"model.{name}": getattr(self, name) for name in PARTS} | {"data": given}
        """The objects whose settings and code decide the trials, by their names in a config."""
        # Where only the images' shape is wanted, a data set that states it need not be downloaded or read.
        if given is not None and (uses_images or not isinstance(getattr(given, "task", None), Task)):
            make_ready(given)
        self.fingerprint: str | None = getattr(data, "fingerprint", None)
        self.images = data if isinstance(data, Images) else None
        self.evaluator.setup(self.space, data, runner)
        table = self.evaluator.table
        require(
            not (self.budget.seconds and table and "train_seconds" not in table.columns),
            "budget.seconds counts training time, which this table lacks. Give budget.evaluations instead.",
        )
        self.settings = object_settings({part: getattr(self, part) for part in PARTS}, data)
        self.truth = open_table(self.report_table, self.space) if self.report_table else table
        self._choose_task(given)
        self.scorer = Naswt(SIGNAL_BATCH_SIZE) if self.searcher.needs_images else None
        if self.scorer:
            self.scorer.setup(self.space, data, runner)

    def _choose_task(self, data: LightningDataModule | None) -> None:
        """Sizes are those of the networks that `retrain` would build, so `data` comes before the table."""
        table = self.evaluator.table
        task = task_of(data) if data is not None else table.task if table else Task()
        self.knows_sizes = task is not None
        """If not, `task` only serves to tell larger networks from smaller ones, and no size is reported."""
        self.task = task or Task()
        require(
            self.knows_sizes or not self._is_limited,
            f"model.limits needs the image shape and the number of classes of {table and table.dataset}, "
            "which its table does not give. Name the images, as in `--data ImageFolder --data.root FOLDER`.",
        )

    @property
    def _is_limited(self) -> bool:
        return bool(self.limits.params or self.limits.flops or self.limits.latency_ms)

    @property
    def thinks_with_torch(self) -> bool:
        """Whether proposing runs networks. They would share random numbers with a training beside them."""
        measures_latency = self.limits.latency_ms or self.minimize == "latency_ms"
        return bool(self.searcher.uses_torch or self.scorer or measures_latency)

    def run_job(self, job: Job, seed: int, rank: int = 0) -> Trial:
        """Evaluate on this rank. Beside a training, measuring the latency too costs little."""
        trains = self.evaluator.needs_images and job.epochs > 0
        trial = run_job(job, self.evaluator, seed, rank)
        if trains and not trial.error and "latency_ms" not in trial.measures:
            with suppress(Exception):  # nothing depends on this figure, so it must not cost the training
                latency = LimitChecker(self.limits, self.space, self.task).latency(
                    np.array(job.architecture.genes)
                )
                return trial._replace(measures={**trial.measures, "latency_ms": latency})
        return trial

    @property
    def truth_source(self) -> str | None:
        """The name or path of the table that has the true accuracies."""
        return self.report_table or (
            self.evaluator.source if isinstance(self.evaluator, TableLookup) else None
        )

    def identity(self) -> dict[str, str | None]:
        """What stored trials depend on, as far as it can be told without a config."""
        table, latency_function = self.evaluator.table, self.limits.latency_function
        return {
            "the space": self.space.name,
            "the list of the space's operations": ", ".join(self.space.operations),
            "the searcher": type(self.searcher).__name__,
            FINGERPRINT: self.fingerprint,
            VIEW: view_text(self.images),
            "the fitness": self.evaluator.fitness_name,
            "the content of model.evaluator.table": f"{table.dataset} {table.digest}" if table else None,
            SHAPE: shape_text(self.task) if self._is_limited or self.evaluator.needs_images else None,
            "model.limits.latency_function's name": getattr(latency_function, "__name__", None),
        }

    def identity_change(self, stored: Mapping[str, Any]) -> str | None:
        """Name what differs from a stored identity."""
        table = self.evaluator.table
        # Format 1 has no shape. It applied a table search's limits to the table's data set, or to CIFAR-10.
        former = {SHAPE: shape_text(table.task or Task())} if table and self._is_limited else {}
        return outdated_view(stored, self.images) or first_change({**former, **stored}, self.identity())

    def facts(self) -> dict[str, Any]:
        """What a report must know to read this search's trials."""
        return {
            "fitness_name": self.evaluator.fitness_name,
            "simulated_cost": self.evaluator.table is not None,
            "epochs": self.evaluator.schedules[-1],
            "noisy": self.evaluator.noisy,
            "knows_sizes": self.knows_sizes,
            "minimize": self.minimize,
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
            "params": params if self.knows_sizes else None,
            "flops": flops if self.knows_sizes else None,
        }
        for column in ("val_accuracy", "test_accuracy") if self.truth else ():
            assert self.truth
            [accuracy] = self.truth.means([self.space.table_key(architecture)], column).tolist()
            facts |= {f"table_{column}": accuracy} if np.isfinite(accuracy) else {}
        return facts

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        """The one step of an epoch, which shows its metrics to callbacks such as EarlyStopping."""
        # `self.log` would build a metric object for each, which takes longer than an epoch on a table.
        self.trainer.callback_metrics.update(
            {name: torch.tensor(value) for name, value in self.epoch_metrics.items()}
        )
        return self.anchor * 0

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.anchor], lr=0.0)
