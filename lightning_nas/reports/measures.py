"""What can be said of the trials: by the table if there is one, and otherwise by their own fitness."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightning_nas.reports.methods import Axis, Method
from lightning_nas.reports.statistics import Estimate, Floats, estimate

ACCURACIES = {"val_accuracy": "validation accuracy", "test_accuracy": "test accuracy"}
WINNER = "the architecture returned"
CURVE_POINTS = 500


class Curve(NamedTuple):
    budgets: Floats
    mean: Floats
    margin: Floats


@dataclass(frozen=True, eq=False)
class Measure:
    """A number for each trial of the methods that it applies to."""

    key: str
    """Its name in files."""
    name: str
    unit: str
    subject: str
    """Which architecture the number belongs to."""
    values: dict[Method, Floats]

    @property
    def heading(self) -> str:
        return self.name[:1].upper() + self.name[1:]

    @property
    def label(self) -> str:
        return self.heading + (f" ({self.unit})" if self.unit else "")

    @property
    def title(self) -> str:
        return f"{self.label} of {self.subject}"

    @property
    def is_regret(self) -> bool:
        """Whether it is a shortfall, so that lower is better."""
        return self.key.startswith(("regret", "gap"))

    @property
    def is_oracle(self) -> bool:
        return self.key.startswith("oracle")

    def known(self, method: Method) -> Floats:
        return self.values[method][np.isfinite(self.values[method])]

    def final(self, method: Method) -> Floats:
        return self.values[method][method.last_rows]

    def at(self, method: Method, axis: Axis, budgets: Floats) -> Estimate:
        return estimate(method.at(self.values[method], axis, budgets))

    def curve(self, method: Method, axis: Axis) -> Curve:
        budgets = _budgets(method, axis)
        return Curve(budgets, *self.at(method, axis, budgets))


class Measures(NamedTuple):
    verdicts: list[Measure]
    """What methods are judged by: gaps and regret, or without a table each kind of fitness."""
    accuracies: list[Measure]
    """The table's, of the architecture that the search would return."""
    oracles: list[Measure]
    qualities: list[Measure]
    """Of each trial's own architecture."""

    @property
    def progress(self) -> list[Measure]:
        return [*self.verdicts, *self.accuracies, *self.oracles]


def find_measures(methods: list[Method]) -> Measures:
    columns = [
        column
        for column in ACCURACIES
        if any(np.isfinite(method.column(f"trial_{column}")).any() for method in methods)
    ]
    if columns:
        return _by_table(methods, columns)
    verdicts = _each_fitness(methods, WINNER, lambda method: method.column("best_fitness"))
    return Measures(verdicts, [], [], full_fitness_measures(methods))


def _by_table(methods: list[Method], columns: list[str]) -> Measures:
    def accuracy(column: str, role: str, subject: str) -> Measure:
        values = {method: 100 * method.column(f"{role}_{column}") for method in methods}
        return Measure(column.replace("_", "-"), ACCURACIES[column], "%", subject, values)

    def oracle(column: str) -> Measure:
        trials = accuracy(column, "trial", "the best architecture seen")
        values = {method: method.running(np.fmax, trials.values[method]) for method in methods}
        return Measure(f"oracle-{trials.key}", f"oracle {trials.name}", "%", trials.subject, values)

    any_by_score = not all(method.by_accuracy for method in methods)
    regrets = {method: method.column("regret") for method in methods}
    return Measures(
        [
            *_gaps(methods),
            Measure("regret", f"regret in {ACCURACIES[columns[0]]}", "points", WINNER, regrets),
        ],
        [accuracy(column, "best", WINNER) for column in columns],
        [oracle(column) for column in columns if any_by_score],
        [accuracy(columns[0], "trial", "all paid trials")],
    )


def _gaps(methods: list[Method]) -> list[Measure]:
    """One for each measure that is minimised, if the table gives its true front."""
    gaps: dict[str, dict[Method, Floats]] = defaultdict(dict)
    for method in methods:
        if method.minimize and np.isfinite(method.column("gap")).any():
            gaps[method.minimize][method] = method.column("gap")
    return [
        Measure(f"gap-{cost}", "gap to the true front", "points", f"accuracy against {cost}", values)
        for cost, values in gaps.items()
    ]


def full_fitness_measures(methods: list[Method]) -> list[Measure]:
    return _each_fitness(methods, "all full trials", Method.full_fitness)


def _each_fitness(methods: list[Method], subject: str, read: Callable[[Method], Floats]) -> list[Measure]:
    """Unlike kinds of fitness are not compared, so each is a measure of its own."""
    names = dict.fromkeys(method.fitness_name for method in methods)
    return [
        fitness_measure(
            f"fitness-{number}" if len(names) > 1 else "fitness",
            subject,
            {method: read(method) for method in methods if method.fitness_name == name},
        )
        for number, name in enumerate(names, 1)
    ]


def fitness_measure(key: str, subject: str, values: dict[Method, Floats]) -> Measure:
    """The methods must share their kind of fitness."""
    first = next(iter(values))
    unit, scale = ("%", 100) if first.by_accuracy else ("", 1)
    return Measure(key, first.fitness_name, unit, subject, {m: scale * own for m, own in values.items()})


def _budgets(method: Method, axis: Axis) -> Floats:
    """Every early evaluation, then points that suit a logarithmic axis too."""
    reach, spent = method.reach[axis], method.spent[axis]
    if axis == "evaluations":
        early = np.arange(1.0, min(reach, CURVE_POINTS) + 1)
        return np.union1d(early, np.geomspace(early[-1], reach, CURVE_POINTS).round())
    if not spent.any():
        return np.empty(0)
    return np.unique(np.geomspace(min(spent[spent > 0].min(), reach), reach, CURVE_POINTS))
