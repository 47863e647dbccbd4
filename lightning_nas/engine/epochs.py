"""The Trainer's epochs. They follow the order in which the searcher is told, so timing never changes them."""

import itertools
from collections import deque
from statistics import fmean

import torch

from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial

METRICS = ("best_fitness", "mean_fitness", "evaluations", "cost_seconds")
NO_FITNESS = torch.finfo(torch.float32).min  # EarlyStopping would end the run at an infinite metric


class Epochs:
    """An epoch is one generation, or with a lag the trials of about half of it.

    Args:
        search: Has the stored trials.
        shown: How many trials the callbacks have had in whole epochs. By default all that are stored.
    """

    def __init__(self, search: Search, shown: int | None = None) -> None:
        self.search = search
        self.ended: deque[list[Trial]] = deque()
        """The epochs that callbacks have yet to see."""
        first_gap = next(index for index in itertools.count() if index not in search.trials)
        self.shown = self._grouped = first_gap if shown is None else min(shown, first_gap)
        self._best, self._evaluations, self._cost = NO_FITNESS, 0, 0.0
        self.metrics([search.trials[index] for index in range(self.shown)])

    def update(self) -> None:
        """Call after each of the search's steps."""
        trials, full = self.search.seen[self._grouped :], self.search.problem.schedules[-1]
        # Callbacks should see no epoch of short trainings alone, in which the best cannot improve.
        if len(trials) >= self.search.lag // 2 and any(trial.epochs == full for trial in trials):
            self.ended.append(trials)
            self._grouped += len(trials)

    def take(self) -> list[Trial]:
        """The next epoch's trials. If none has ended, the search was cut short, and these are the rest."""
        if not self.ended:
            return [trial for index, trial in sorted(self.search.trials.items()) if index >= self.shown]
        self.shown += len(self.ended[0])
        return self.ended.popleft()

    def metrics(self, trials: list[Trial]) -> dict[str, float]:
        """Add an epoch's trials to the totals, and give what callbacks can monitor."""
        fitness = [trial.fitness_or_worst for trial in trials if self.search.can_win(trial)] or [NO_FITNESS]
        self._best = max(self._best, *fitness)
        self._evaluations += len(trials)
        self._cost += sum(trial.cost_seconds for trial in trials)
        values = self._best, fmean(fitness), float(self._evaluations), self._cost
        return dict(zip(METRICS, values, strict=True))
