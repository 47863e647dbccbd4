"""Where a search stands: its trials, what they cost, and whether it may go on."""

import math
import time
from collections.abc import Callable

from lightning_nas.engine.failures import Failures
from lightning_nas.engine.front import ranked
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.trials import Trial


class SearchState:
    def __init__(self, module: SearchModule) -> None:
        self.module = module
        self.budget = module.budget
        self.trials: dict[int, Trial] = {}
        self.cost_seconds = 0.0
        self.fittest: Trial | None = None
        """The highest result of a full evaluation. The searcher may name another as the winner."""
        self.listeners: list[Callable[[Trial], None]] = []
        self.stop_reason: str | None = None
        self.interrupted = False
        """Whether a signal or a fault stopped it."""
        self._started = time.monotonic()
        self._failures = Failures()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def budget_shares(self) -> dict[str, float]:
        return self.budget.shares(len(self.trials), self.cost_seconds, self.elapsed)

    def out_of_time(self) -> bool:
        return self.elapsed >= (self.budget.wall_seconds or math.inf)

    def can_pay(self) -> bool:
        """Whether another evaluation may begin. If not, `stop_reason` names the budget that is used up."""
        for name, share in self.budget_shares().items():
            if share >= 1:
                self.stop_reason = self.stop_reason or f"budget.{name} is used up"
        return self.stop_reason is None and not self._failures.too_many

    def can_win(self, trial: Trial) -> bool:
        return trial.fitness is not None and trial.epochs == self.module.evaluator.schedules[-1]

    def record(self, trial: Trial) -> None:
        self._count(trial)
        self._failures.add(trial)
        for listener in self.listeners:
            listener(trial)

    def _count(self, trial: Trial) -> None:
        self.trials[trial.index] = trial
        self.cost_seconds += trial.cost_seconds
        if self.can_win(trial) and trial.fitness_or_worst >= (self.fittest or trial).fitness_or_worst:
            self.fittest = ranked([self.fittest or trial, trial], trial.epochs, self.module.minimize)[0]
