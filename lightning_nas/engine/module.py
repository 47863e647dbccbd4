"""The search as a LightningModule: what is searched, how, and for how long."""

from contextlib import suppress
from copy import copy
from typing import Any, get_args

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, LightningModule
from torch import Tensor, nn

from lightning_nas.data import Images, make_ready, task_of
from lightning_nas.engine.budget import Budget
from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.engine.naswt_scores import NaswtScores
from lightning_nas.engine.trials import Job, Trial, run_job
from lightning_nas.errors import require
from lightning_nas.evaluators import Evaluator, Naswt, TableLookup
from lightning_nas.problem import Cost, Problem
from lightning_nas.searchers import GuidedEvolution, Searcher
from lightning_nas.spaces import Space
from lightning_nas.storage.settings import object_settings
from lightning_nas.tables import Table, open_table
from lightning_nas.task import Task
from lightning_nas.training.runner import Runner

DEFAULT_SEARCHER = GuidedEvolution
SIGNAL_BATCH_SIZE = 32
PARTS = ("space", "searcher", "evaluator", "limits", "merge_equivalent")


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
        budget: Budget = Budget(),  # noqa: B008
        limits: Limits = Limits(),  # noqa: B008
        report_table: str | None = None,
        merge_equivalent: bool = True,
        seed: int = 0,
        minimize: Cost | None = None,
    ) -> None:
        super().__init__()
        require(0 <= seed < 2**32, f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")
        require(
            minimize in (None, *get_args(Cost)),
            f"minimize cannot be {minimize!r}. Choose from {', '.join(get_args(Cost))}.",
        )
        self.space = space
        self.searcher = searcher or DEFAULT_SEARCHER()
        self.evaluator = evaluator
        # Copies, since all calls share the defaults. Dataclass defaults make them groups on the command line.
        self.budget = copy(budget or Budget())
        self.limits = copy(limits or Limits())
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
        images = self._ready_images(data)
        self.fingerprint: str | None = getattr(images, "fingerprint", None)
        self.images = images if isinstance(images, Images) else None
        self.evaluator.setup(self.space, images, runner)
        self.scorer = Naswt(SIGNAL_BATCH_SIZE) if self.searcher.needs_images else None
        if self.scorer:
            self.scorer.setup(self.space, images, runner)

        parts = {name: getattr(self, name) for name in PARTS}
        self.settings = object_settings(parts, images)
        self.parts = {f"model.{name}": part for name, part in parts.items()} | {"data": data}
        """The objects whose settings and code decide the trials, by their names in a config."""

        table = self.evaluator.table
        self.truth = open_table(self.report_table, self.space) if self.report_table else table
        # Sizes are those of the networks that `retrain` would build, so `data` comes before the table.
        self.sized_task = task_of(data) if data is not None else table.task if table else Task()
        """None if the images' shape is unknown. `task` then only tells larger networks from smaller ones."""
        self.task = self.sized_task or Task()
        if table:
            self._check_table(table)

    def _ready_images(self, data: LightningDataModule | None) -> LightningDataModule | None:
        """`data` if the search looks at images. For their shape alone, one that states it is not read."""
        uses_images = self.evaluator.needs_images or self.searcher.needs_images
        require(data is not None or not uses_images, "This search needs images. Add `--data CIFAR10`.")
        if data is not None and (uses_images or not isinstance(getattr(data, "task", None), Task)):
            make_ready(data)
        return data if uses_images else None

    def _check_table(self, table: Table) -> None:
        require(
            not self.budget.seconds or "train_seconds" in table.columns,
            "budget.seconds counts training time, which this table lacks. Give budget.evaluations instead.",
        )
        require(
            self.sized_task or not self.needs_sizes,
            f"model.{'minimize' if self.minimize else 'limits'} needs the image shape and the number of "
            f"classes of {table.dataset}, which its table does not give. Name the images, as in "
            "`--data ImageFolder --data.root FOLDER`.",
        )

    def problem(self, seed: int, devices: int, checker: LimitChecker, scores: NaswtScores | None) -> Problem:
        """What the searcher of one search is handed."""
        problem = Problem(
            self.space,
            seed,
            fit_module=self.runner.fit,
            task=self.task,
            schedules=self.evaluator.schedules,
            noisy=self.evaluator.noisy,
            naswt=scores,
            merge_equivalent=self.merge_equivalent,
            devices=devices,
            minimize=self.minimize,
            latencies=checker.estimated_latency,
        )
        if self.limits.bounds:
            problem.within_limits, problem.smallest = checker.screen, checker.smallest
        return problem

    @property
    def needs_sizes(self) -> bool:
        return bool(self.limits.bounds or self.minimize)

    @property
    def measures_latency(self) -> bool:
        """Whether the search's choices depend on latencies."""
        return bool(self.limits.latency_ms) or self.minimize == "latency_ms"

    @property
    def thinks_with_torch(self) -> bool:
        """Whether proposing runs networks. They would share random numbers with a training beside them."""
        return bool(self.searcher.uses_torch or self.scorer or self.measures_latency)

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

    def facts(self) -> dict[str, Any]:
        """What a report must know to read this search's trials."""
        return {
            "fitness_name": self.evaluator.fitness_name,
            "simulated_cost": self.evaluator.table is not None,
            "epochs": self.evaluator.schedules[-1],
            "noisy": self.evaluator.noisy,
            "knows_sizes": self.sized_task is not None,
            "minimize": self.minimize,
            "budget": vars(self.budget),
        }

    def describe(self, trial: Trial) -> dict[str, Any]:
        """A trial, with its measures, and its true accuracies where a table has them."""
        facts = {name: getattr(trial, name) for name in ("architecture", "fitness", "index", "epochs")}
        facts |= {"fitness_name": self.evaluator.fitness_name, "params": None, "flops": None}
        if self.truth:
            key = self.space.table_key(self.space.parse(trial.architecture))
            for column in ("val_accuracy", "test_accuracy"):
                [accuracy] = self.truth.means([key], column).tolist()
                facts |= {f"table_{column}": accuracy} if np.isfinite(accuracy) else {}
        return facts | {name: value for name, value in trial.measures.items() if facts.get(name) is None}

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        """The one step of an epoch, which shows its metrics to callbacks such as EarlyStopping."""
        # `self.log` would build a metric object for each, which takes longer than an epoch on a table.
        self.trainer.callback_metrics.update(
            {name: torch.tensor(value) for name, value in self.epoch_metrics.items()}
        )
        return self.anchor * 0

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.anchor], lr=0.0)
