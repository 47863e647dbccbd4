"""What a table says that a search could have found: its best allowed architecture, and its true front."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lightning_nas.engine.front import column
from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.engine.trials import Trial
from lightning_nas.problem import Cost
from lightning_nas.searchers.winner import ranking
from lightning_nas.spaces import Genomes, Space
from lightning_nas.storage.journal import Journal
from lightning_nas.tables import Table
from lightning_nas.task import Task

GAP_LIMITS = 20
SMALLEST_PERCENTILE = 5
UNEXPLORED_PERCENTILE = 10


class Truth:
    """Judges trials by a table's mean accuracies. What the table cannot tell is NaN."""

    def __init__(self, table: Table, space: Space, task: Task, limits: Limits) -> None:
        self.table = table
        self.space = space
        self.task = task
        self.limits = limits
        self.column = "val_accuracy" if "val_accuracy" in table.columns else "test_accuracy"

    def means(self, trials: Sequence[Trial], column: str) -> np.ndarray:
        keys = [self.space.table_key(self.space.parse(trial.architecture)) for trial in trials]
        return self.table.means(keys, column)

    def best_allowed(self, latencies: Journal | None = None) -> float:
        """The highest mean within the limits. A latency limit needs a journal for its measurements."""
        if self.limits.latency_ms:
            return self._best_fast_enough(latencies) if latencies else np.nan
        if not self.limits.bounds:
            return self.table.best(self.column)
        return float(np.fmax.reduce(self._accuracies[self._allowed], initial=np.nan))

    def gaps(self, trials: Sequence[Trial], epochs: int, minimize: Cost) -> np.ndarray:
        """After each trial, the points by which the best-looking trial under a limit falls short.

        It is the mean over limits that are log-spaced from a small architecture's cost to the largest's.
        """
        if minimize == "latency_ms" or self.limits.latency_ms:
            return np.full(len(trials), np.nan)
        known = self._allowed & np.isfinite(self._accuracies) & np.isfinite(self._sizes(minimize))
        if not known.any():
            return np.full(len(trials), np.nan)
        costs, accuracies = self._sizes(minimize)[known], self._accuracies[known]
        fitness, own_costs, *sizes = (
            column(trials, name) for name in ("fitness", minimize, "params", "flops")
        )
        fitness[[trial.epochs != epochs for trial in trials]] = np.nan
        order, means = ranking(fitness, own_costs, *sizes), self.means(trials, self.column)
        shortfalls = []
        for limit in np.geomspace(np.percentile(costs, SMALLEST_PERCENTILE), costs.max(), GAP_LIMITS):
            available = accuracies[costs <= limit]
            found = np.full(len(trials), np.percentile(available, UNEXPLORED_PERCENTILE))
            for row in order[own_costs[order] <= limit][::-1]:  # a better one takes over from its row on
                found[row:] = means[row]
            shortfalls.append(available.max() - found)
        return 100 * np.mean(shortfalls, axis=0)

    def _best_fast_enough(self, latencies: Journal) -> float:
        """Measure from the most accurate down, passing over those that are plainly too slow."""
        if self._genomes is None:
            return np.nan
        checker = LimitChecker(self.limits, self.space, self.task)
        checker.store_in(latencies)
        for row in ranking(np.where(self._allowed, self._accuracies, np.nan)):
            genomes = self.space.prune(self._genomes[[row]])
            if checker.screen(genomes)[0] and checker.admit(genomes)[0]:
                return float(self._accuracies[row])
        return np.nan

    @cached_property
    def _keys(self) -> list[str]:
        return self.table.keys

    @cached_property
    def _accuracies(self) -> np.ndarray:
        return self.table.means(self._keys, self.column)

    @cached_property
    def _allowed(self) -> np.ndarray:
        """By parameters and FLOPs."""
        allowed = np.ones(len(self._keys), dtype=bool)
        for name in ("params", "flops"):
            if bound := getattr(self.limits, name):
                allowed &= self._sizes(name) <= bound
        return allowed

    @cached_property
    def _genomes(self) -> Genomes | None:
        """None if the table's keys are hashes."""
        if self.space.table_column != "architecture":
            return None
        return np.array([self.space.read(key) for key in self._keys])

    def _sizes(self, name: str) -> np.ndarray:
        if self._genomes is not None:
            params, flops = self.space.sizes(self._genomes, self.task).T
            return params if name == "params" else flops
        # A hash cannot be sized. The table's own count serves if the space builds the table's networks.
        sample = self.space.prune(self.space.sample(100, np.random.default_rng(0)))
        params, _ = self.space.sizes(sample, self.task).T
        listed = self.table.means(
            [self.space.table_key(self.space.architecture(g)) for g in sample], "params"
        )
        # Two orders of one cell's vertices may differ a little in size, so most must agree, not all.
        same = name == "params" and 2 * np.sum(params == listed) > np.sum(listed > 0)
        return self.table.means(self._keys, "params") if same else np.full(len(self._keys), np.nan)
