"""The trials of each method, and where each of its seeds stood at a given budget."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_nas.reports.statistics import Floats

Axis = Literal["evaluations", "seconds"]
"""What a search spends, named as in its budget."""


class Method:
    def __init__(self, name: str, position: int, facts: dict[str, Any], rows: pa.Table) -> None:
        self.name, self.position, self.facts = name, position, facts
        self.fitness_name: str = facts["fitness_name"]
        self.by_accuracy = self.fitness_name.endswith("accuracy")
        self.searched_on_test = self.fitness_name == "test accuracy"
        self.minimize: str | None = facts.get("minimize")
        self.simulated_cost: bool = facts["simulated_cost"]
        self.rows = rows.sort_by("seed")  # stable, so each seed's trials stay in order
        self.seeds, starts = np.unique(self.rows["seed"].to_numpy(), return_index=True)
        bounds = [*starts.tolist(), len(rows)]
        self.runs = [slice(*pair) for pair in pairwise(bounds)]
        self.last_rows = np.array(bounds[1:]) - 1
        self.is_full = self.column("epochs") >= facts["epochs"]
        self.spent: dict[Axis, Floats] = {
            "evaluations": self.running(np.add, np.ones(len(rows))),
            "seconds": self.running(np.add, np.nan_to_num(self.column("cost_seconds"))),
        }
        self.reach = {axis: float(spent.max()) for axis, spent in self.spent.items()}
        """How far the method's results speak for it. Beyond that it was not allowed to search."""

    def column(self, name: str) -> Floats:
        """NaN where there is no value."""
        return self.rows[name].cast(pa.float64(), safe=False).to_numpy()

    def full_fitness(self) -> Floats:
        """NaN for the short trainings, which cannot win."""
        return np.where(self.is_full, self.column("fitness"), np.nan)

    def winner_rows(self) -> list[int]:
        """The full trial of the architecture returned, for each seed that has one."""
        rows = []
        for run in self.runs:
            same = pc.equal(self.rows["architecture"][run], self.rows["best"][run.stop - 1]).fill_null(False)
            rows += (run.start + np.flatnonzero(same.to_numpy() & self.is_full[run])[:1]).tolist()
        return rows

    def running(self, operation: np.ufunc, values: Floats) -> Floats:
        """Accumulate within each seed."""
        return np.concatenate([operation.accumulate(values[run]) for run in self.runs])

    def at(self, values: Floats, axis: Axis, budgets: Floats) -> Floats:
        """Seeds by budgets: the value after the last trial finished by then, and NaN before the first."""
        standings = []
        for run in self.runs:
            finished = np.searchsorted(self.spent[axis][run], budgets, side="right")
            standings.append(np.concatenate([[np.nan], values[run]])[finished])
        return np.array(standings)


def split_methods(trials: pa.Table, facts: dict[str, dict[str, Any]]) -> list[Method]:
    methods = [
        Method(name, position, facts[name], rows)
        for position, name in enumerate(facts)
        if len(rows := trials.filter(pc.equal(trials["method"], name)))
    ]
    for axis in methods[0].reach:
        longest = max(method.reach[axis] for method in methods)
        for method in methods:
            if budget := method.facts["budget"].get(axis):  # it stands by its best, even if it stopped early
                method.reach[axis] = float(min(budget, longest))
    return methods


def common_budget(first: Method, second: Method) -> tuple[Axis, float]:
    """The most that both were allowed: in seconds if that limited either, and their seconds are alike."""
    timed = _limited_by_seconds(first) or _limited_by_seconds(second)
    axis: Axis = "seconds" if timed and first.simulated_cost == second.simulated_cost else "evaluations"
    return axis, min(first.reach[axis], second.reach[axis])


def _limited_by_seconds(method: Method) -> bool:
    budget = method.facts["budget"]
    if not budget.get("seconds"):
        return False
    return not budget.get("evaluations") or method.spent["seconds"].max() >= budget["seconds"]
