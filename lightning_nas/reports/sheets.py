"""A report's numbers, rounded and laid out for people."""

import math
from textwrap import indent
from typing import NamedTuple

from tabulate import tabulate

from lightning_nas.reports.measures import ACCURACIES, Measure
from lightning_nas.reports.methods import Method
from lightning_nas.reports.records import Record, winners
from lightning_nas.reports.statistics import estimate
from lightning_nas.reports.wording import duration_text, fitness_text

UNKNOWN = "n/a"
SIGNIFICANCE = 0.05
MOST_FAILURES = 20
LONGEST_ERROR = 400


class Sheet(NamedTuple):
    title: str
    rows: list[dict[str, str]]
    """Each maps the same headings to its cells."""
    note: str = ""
    words: tuple[str, ...] = ("Method",)
    """The headings of columns that hold words, not numbers."""


def results_sheet(measure: Measure, records: list[Record], budgets: list[int]) -> Sheet:
    headings = {budget: f"After {budget:,}" for budget in budgets} | {"end": "At the end"}
    rows = {m.name: {"Method": m.name} | dict.fromkeys(headings.values(), "") for m in measure.values}
    for record in records:
        cell = _estimate_text(measure, record["mean"], record["high"] - record["mean"])
        rows[record["method"]][headings[record["evaluations"]]] = cell
    several = any(len(method.seeds) > 1 for method in measure.values)
    note = "Mean across seeds ± half its 95% interval." if several else ""
    return Sheet(f"{measure.title}, by evaluations", list(rows.values()), note)


def endings_sheet(methods: list[Method], accuracies: list[Measure]) -> Sheet:
    mixed = len({method.fitness_name for method in methods}) > 1
    rows = [
        {
            "Method": method.name,
            **({"Searched by": method.fitness_name} if mixed else {}),
            "Seeds": str(len(method.seeds)),
            "Evaluations": f"{len(method.rows) / len(method.seeds):,.0f}",
            "Cost": _cost_text(method),
        }
        | {each.label: _estimate_text(each, *map(float, estimate(each.final(method)))) for each in accuracies}
        for method in methods
    ]
    note = "Means across seeds. A search that ends early carries its best forward."
    return Sheet("At the end", rows, note, ("Method", "Searched by"))


def seed_tests_sheet(measure: Measure, records: list[Record]) -> Sheet:
    def verdict(record: Record) -> str:
        better = record["method" if record["chance_better"] > 0.5 else "other_method"]
        return better if record["p_holm"] < SIGNIFICANCE else "undecided"

    def budget(record: Record) -> str:
        amount = record["budget"]
        return duration_text(amount) if record["axis"] == "seconds" else f"{amount:,.0f} evaluations"

    rows = [
        {
            "A": record["method"],
            "B": record["other_method"],
            "Compared at": budget(record),
            "Mean A": _estimate_text(measure, record["mean"]),
            "Mean B": _estimate_text(measure, record["other_mean"]),
            "A beats B": f"{record['chance_better']:.0%}",
            "p (Holm)": _p_text(record["p_holm"]),
            "Better": verdict(record),
        }
        for record in records
    ]
    note = (
        f"Two-sided Mann-Whitney tests with Holm's correction for all these pairs, at the {SIGNIFICANCE:.0%} "
        "level. Where budgets differ, a pair is compared at the smaller one. 'A beats B' is the share of "
        "pairs of seeds that A wins, ties counting half. A seed without a result ranks last."
    )
    return Sheet(f"{measure.label}: tests across seeds", rows, note, ("A", "B", "Better"))


def distribution_tests_sheet(measure: Measure, records: list[Record]) -> Sheet:
    rows = [
        {
            "A": record["method"],
            "B": record["other_method"],
            "Trials A": f"{record['trials']:,}",
            "Trials B": f"{record['other_trials']:,}",
            "Statistic": f"{record['statistic']:.3f}",
            "p": _p_text(record["p"]),
        }
        for record in records
    ]
    note = (
        f"{measure.title}, with all seeds pooled, whatever the budgets. The trials of one search are not "
        "independent, so these p-values are too small: judge methods by the tests across seeds."
    )
    return Sheet("Two-sample Kolmogorov-Smirnov tests", rows, note, ("A", "B"))


def winner_sheet(method: Method) -> Sheet:
    """Of a single run."""
    (end,) = winners(method)
    facts = {"Searcher": method.name, "Winner": end["best"] or "none yet"}
    for row in method.winner_rows():
        (trial,) = method.rows.slice(row, 1).to_pylist()
        facts["Fitness"] = f"{fitness_text(end['best_fitness'], method.fitness_name)} {method.fitness_name}"
        facts |= {heading: text for heading, text in _table_cells(trial).items() if text != UNKNOWN}
        if end["regret"] is not None:
            facts["Regret"] = f"{end['regret']:.2f} points below the table's best allowed architecture"
        if math.isfinite(trial["params"]):
            facts["Size"] = f"{trial['params'] / 1e6:.3f} M parameters, {trial['flops'] / 1e6:,.2f} M FLOPs"
    short = int((~method.is_full).sum())
    facts["Evaluations"] = f"{len(method.rows):,}" + (f", {short:,} of them short" if short else "")
    facts["Cost"] = _cost_text(method)
    return facts_sheet(facts)


def facts_sheet(facts: dict[str, str]) -> Sheet:
    return Sheet("", [{"": label, " ": text} for label, text in facts.items()], words=("", " "))


def top_trials_sheet(method: Method, records: list[Record]) -> Sheet:
    rows = [
        {
            "Index": str(record["index"]),
            "Architecture": record["architecture"],
            "Fitness": fitness_text(record["fitness"], method.fitness_name),
            **_table_cells(record),
            "Parameters": f"{record['params']:,}" if math.isfinite(record["params"]) else UNKNOWN,
        }
        for record in records
    ]
    known = {heading for row in rows for heading, text in row.items() if text != UNKNOWN}
    rows = [{heading: text for heading, text in row.items() if heading in known} for row in rows]
    return Sheet(f"The best full trials, by {method.fitness_name}", rows, words=("Architecture",))


def front_sheet(measure: Measure, records: list[Record]) -> Sheet:
    rows = [
        {
            "Architecture": record["architecture"],
            "Parameters": f"{record['params']:,}",
            "FLOPs": f"{record['flops'] / 1e6:,.1f} M",
            measure.label: _estimate_text(measure, record["value"]),
            **({"Latency (ms)": f"{record['latency_ms']:.3g}"} if "latency_ms" in record else {}),
        }
        for record in records
    ]
    return Sheet("The front", rows, "Nothing as small was found to do better.", ("Architecture",))


def failures_sheet(records: list[Record]) -> Sheet:
    rows = [
        {
            "Method": record["method"],
            "Trials": f"{record['trials']:,}",
            "Reason": (record["error"] or "")[:LONGEST_ERROR],
            "First architecture": record["first_architecture"],
        }
        for record in sorted(records, key=lambda record: -record["trials"])[:MOST_FAILURES]
    ]
    note = "failures.csv has every reason in full."
    return Sheet("The commonest reasons", rows, note, ("Method", "Reason", "First architecture"))


def sheet_text(sheet: Sheet) -> str:
    """Aligned columns, for a terminal."""
    headings = list(sheet.rows[0])
    cells = [[printable(row[heading]) for heading in headings] for row in sheet.rows]
    alignments = ["left" if heading in sheet.words else "right" for heading in headings]
    table = tabulate(cells, headings, "plain", colalign=alignments, disable_numparse=True)
    return "\n".join(filter(None, [printable(sheet.title), indent(table.lstrip("\n"), "  "), sheet.note]))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _estimate_text(measure: Measure, mean: float, margin: float = math.nan) -> str:
    if math.isnan(mean):
        return UNKNOWN
    mean_format, margin_format = (".2f", ".2f") if measure.unit else (".6g", ".3g")
    return f"{mean:{mean_format}}" + ("" if math.isnan(margin) else f" ± {margin:{margin_format}}")


def _p_text(p: float) -> str:
    return "< 1e-300" if p < 1e-300 else f"{p:.2g}"


def _cost_text(method: Method) -> str:
    seconds = method.spent["seconds"][method.last_rows].mean()
    kind = "simulated" if method.simulated_cost else "measured"
    return f"{duration_text(seconds)} {kind}" if seconds else UNKNOWN


def _table_cells(trial: Record) -> dict[str, str]:
    means = {name: trial[f"trial_{column}"] for column, name in ACCURACIES.items()}
    return {f"Table's {name}": UNKNOWN if mean is None else f"{mean:.2%}" for name, mean in means.items()}
