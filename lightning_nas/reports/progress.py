"""A bar that advances with each evaluation."""

import sys

from pytorch_lightning import LightningModule, Trainer
from tqdm import tqdm

from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.reports.wording import fitness_text


class Progress(SearchCallback):
    """Shows the best fitness so far, and the time left until the nearest end of the budget."""

    bar: tqdm | None = None

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        self.best: float | None = None
        for trial in search.trials.values():
            self._note(search, trial)
        budgeted = bool(search.budget_shares())
        self.bar = tqdm(
            desc=self._text(search),
            total=1,
            initial=self._share(search),
            bar_format="{percentage:3.0f}%|{bar}| {desc} [{elapsed}, {remaining} left]"
            if budgeted
            else "{desc} [{elapsed}]",
            dynamic_ncols=True,
            miniters=0,
            smoothing=0,
            mininterval=0.1 if sys.stderr.isatty() else 2,
        )

    def on_trial(self, search: Search, trial: Trial) -> None:
        assert self.bar is not None
        self._note(search, trial)
        self.bar.set_description_str(self._text(search), refresh=False)
        self.bar.update(self._share(search) - self.bar.n)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def _note(self, search: Search, trial: Trial) -> None:
        if trial.fitness is not None and trial.epochs == search.problem.schedules[-1]:
            self.best = trial.fitness if self.best is None else max(self.best, trial.fitness)

    def _text(self, search: Search) -> str:
        allowed, name = search.budget.evaluations, search.module.evaluator.fitness_name
        count = f"{len(search.trials)}/{allowed}" if allowed else len(search.trials)
        return f"{count} evaluations" + (
            "" if self.best is None else f", best {fitness_text(self.best, name)}"
        )

    @staticmethod
    def _share(search: Search) -> float:
        return min(1.0, max(search.budget_shares().values(), default=0.0))
