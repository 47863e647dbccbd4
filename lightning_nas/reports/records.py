"""A report's numbers, as the rows of its CSV files."""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy.stats import ks_2samp

from lightning_nas.reports.measures import Measure
from lightning_nas.reports.methods import Method, common_budget
from lightning_nas.reports.statistics import Floats, estimate, holm, mann_whitney
from lightning_nas.searchers.winner import front, ranking

Record = dict[str, Any]
ROUND_BUDGETS = (25, 50, 100, 500, 1_000, 5_000, 10_000)
TOP_TRIALS = 10


def checkpoints(methods: list[Method]) -> list[int]:
    """Round numbers of evaluations before the end, and the budgets at which some methods stop."""
    longest = max(method.reach["evaluations"] for method in methods)
    budgets = {method.facts["budget"].get("evaluations") or longest for method in methods}
    return sorted(int(budget) for budget in budgets.union(ROUND_BUDGETS) if budget < longest)


def results(measure: Measure, budgets: list[int]) -> list[Record]:
    records = []
    for method in measure.values:
        within = [budget for budget in budgets if budget <= method.reach["evaluations"]]
        estimates = zip(*measure.at(method, "evaluations", np.array(within, float)), strict=True)
        moments = [*zip(within, estimates, strict=True), ("end", estimate(measure.final(method)))]
        records += [
            _record(method, measure=measure.label, evaluations=moment, **_interval(method, *pair))
            for moment, pair in moments
        ]
    return records


def curves(measure: Measure) -> list[Record]:
    return [
        _record(method, measure=measure.label, axis=axis, budget=budget, **_interval(method, mean, margin))
        for method in measure.values
        for axis in method.reach
        for budget, mean, margin in np.transpose(measure.curve(method, axis)).tolist()
        if np.isfinite(mean)
    ]


def winners(method: Method) -> list[Record]:
    columns = ["seed", "best", "best_fitness", "best_val_accuracy", "best_test_accuracy", "regret"]
    rows = method.rows.select(columns).take(method.last_rows).to_pylist()
    return [
        _record(method, **row, **{axis: spent[last] for axis, spent in method.spent.items()})
        for row, last in zip(rows, method.last_rows, strict=True)
    ]


def seed_tests(measure: Measure) -> list[Record]:
    """Seeds are independent samples, which the trials within one search are not."""
    records = []
    sign = -1 if measure.is_regret else 1
    for pair in combinations([method for method in measure.values if len(method.seeds) > 1], 2):
        axis, budget = common_budget(*pair)
        first, second = (m.at(measure.values[m], axis, np.array([budget]))[:, 0] for m in pair)
        chance, p = mann_whitney(sign * first, sign * second)
        facts = {"axis": axis, "budget": budget, "mean": first.mean(), "other_mean": second.mean()}
        records.append(_record(*pair, measure=measure.label, **facts, chance_better=chance, p=p, p_holm=None))
    for record, adjusted in zip(records, holm([record["p"] for record in records]), strict=True):
        record["p_holm"] = adjusted
    return records


def distribution_tests(measure: Measure) -> list[Record]:
    records = []
    samples = {method: known for method in measure.values if len(known := measure.known(method)) > 1}
    for pair in combinations(samples, 2):
        first, second = (samples[method] for method in pair)
        statistic, p = ks_2samp(first, second, method="asymp")
        counts = {"trials": len(first), "other_trials": len(second)}
        records.append(_record(*pair, measure=measure.label, **counts, statistic=statistic, p=p))
    return records


def front_records(measure: Measure, cost: str) -> list[Record]:
    """The front of all methods' trials together, cheapest first."""
    records = []
    names = list(dict.fromkeys([cost, "params", "flops"]))
    for method, values in measure.values.items():
        rows = front(values, *map(method.column, names))
        details = method.rows.select(["seed", "architecture", *names]).take(rows).to_pylist()
        records += [
            _record(method, **detail, measure=measure.label, value=value)
            for detail, value in zip(details, values[rows], strict=True)
        ]
    common = front(*(np.array([record[key] for record in records], float) for key in ("value", *names)))
    return [records[position] for position in common]


def top_trials(method: Method) -> list[Record]:
    costs = (method.column(name) for name in (method.minimize, "params", "flops") if name)
    rows = ranking(method.full_fitness(), *costs)[:TOP_TRIALS]
    columns = ["index", "architecture", "fitness", "trial_val_accuracy", "trial_test_accuracy", "params"]
    return [_record(method, **row) for row in method.rows.select(columns).take(rows).to_pylist()]


def failures(method: Method) -> list[Record]:
    """One record for each reason, the commonest first."""
    failed = method.rows.filter(pc.equal(method.rows["status"], "failed"))
    errors = failed["error"].to_pylist()
    examples = dict(zip(reversed(errors), reversed(failed["architecture"].to_pylist()), strict=True))
    return [
        _record(method, trials=count, error=error, first_architecture=examples[error])
        for error, count in Counter(errors).most_common()
    ]


def _interval(method: Method, mean: float | Floats, margin: float | Floats) -> Record:
    return {"seeds": len(method.seeds), "mean": mean, "low": mean - margin, "high": mean + margin}


def _record(*methods: Method, **fields: Any) -> Record:
    """The warning is in every row, so that it stays with the numbers wherever they are copied."""
    names = dict(zip(("method", "other_method"), (method.name for method in methods), strict=False))
    on_test = any(method.searched_on_test for method in methods)
    return names | fields | {"note": "searched on test accuracy" if on_test else ""}
