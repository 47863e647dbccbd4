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
        self.bar.set_description_str(self._text(search), refresh=False)
        self.bar.update(self._share(search) - self.bar.n)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def _text(self, search: Search) -> str:
        allowed, name = search.budget.evaluations, search.module.evaluator.fitness_name
        count = f"{len(search.trials)}/{allowed}" if allowed else len(search.trials)
        best = f", best {fitness_text(search.fittest.standing, name)}" if search.fittest else ""
        return f"{count} evaluations{best}"

    @staticmethod
    def _share(search: Search) -> float:
        return min(1.0, max(search.budget_shares().values(), default=0.0))
