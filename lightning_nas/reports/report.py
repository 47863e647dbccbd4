"""The report of a run or a study: which figures and tables it has, in the order of its page."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from PIL import Image

from lightning_nas.reports import records, sheets
from lightning_nas.reports.canvas import Picture, house_style, picture
from lightning_nas.reports.caveats import caveats
from lightning_nas.reports.distributions import ecdf_figure, histograms_figure
from lightning_nas.reports.figures import curves_figure, trials_figure
from lightning_nas.reports.front import front_figure
from lightning_nas.reports.measures import Measure, find_measures, full_fitness_measures
from lightning_nas.reports.methods import Method, split_methods
from lightning_nas.reports.output import csv_bytes, replace_files
from lightning_nas.reports.page import Block, page
from lightning_nas.reports.records import Record
from lightning_nas.reports.sheets import Sheet


def write_report(
    trials: pa.Table,
    facts: dict[str, Any],
    folder: Path,
    cell: Image.Image | None = None,
    samples: bytes | None = None,
) -> str:
    """Write PNGs, CSVs and `index.html` into the folder, and return a summary for the terminal."""
    methods = split_methods(trials, facts["methods"])
    report = Report(methods)
    with house_style():
        if report.is_run:
            report.add_run(methods[0], cell)
        else:
            report.add_study()
        if samples:
            report.add_images(facts["images"], samples)
        report.add_trials()
    warnings = caveats(methods)
    subtitle = f"Table: {facts['table']}" if facts["table"] else "No table: all results are as measured."
    html = page(facts["title"], subtitle, warnings, report.sections)
    replace_files(folder, report.files() | {"index.html": html.encode()})
    ending = "\n".join(map(sheets.printable, [*warnings, f"Report: {folder / 'index.html'}"]))
    return "\n\n".join([*map(sheets.sheet_text, report.headlines), ending])


class Report:
    def __init__(self, methods: list[Method]) -> None:
        self.methods, self.measures = methods, find_measures(methods)
        self.is_run = len(methods) == len(methods[0].seeds) == 1
        self.sections: dict[str, list[Block]] = defaultdict(list)
        self.headlines: list[Sheet] = []
        self.data: dict[str, list[Record]] = defaultdict(list)
        self.checkpoints = records.checkpoints(methods)
        self.results = {each: records.results(each, self.checkpoints) for each in self.measures.progress}
        self.data["results"] = [record for rows in self.results.values() for record in rows]
        self.data["curves"] = [record for each in self.results for record in records.curves(each)]
        self.data["winners"] = [record for method in methods for record in records.winners(method)]

    def add_run(self, method: Method, cell: Image.Image | None) -> None:
        self.headlines = [sheets.winner_sheet(method)]
        self._show("Result", *self.headlines, picture("winner", "The winning cell", cell) if cell else None)
        if method.minimize:  # as the search saw it, so that it is the front from which `retrain` picks
            [fitness] = full_fitness_measures([method])
            self.headlines += self._add_front("Front", fitness, method.minimize)
        self._show("Search", *(trials_figure(method, axis) for axis in method.spent))
        top = self._keep("top-trials", records.top_trials(method))
        self._show("Search", sheets.top_trials_sheet(method, top))
        if self.measures.accuracies:
            for measure in self.measures.progress:
                self._show("By the table", curves_figure(measure, [method], "evaluations"))

    def add_images(self, facts: dict[str, str], samples: bytes) -> None:
        caption = "Training images of each class, as the model gets them"
        self._show("Images", sheets.facts_sheet(facts), Picture("samples.png", caption, samples, wide=True))

    def add_study(self) -> None:
        tables = {m: sheets.results_sheet(m, rows, self.checkpoints) for m, rows in self.results.items()}
        self.headlines = [tables.pop(measure) for measure in self.measures.verdicts]
        self.headlines.append(sheets.endings_sheet(self.methods, self.measures.accuracies))
        self._show("Results", *self.headlines)
        for measure in [*self.measures.verdicts, *self.measures.accuracies]:
            for heading, suffix, methods in _groups(measure):
                for axis in methods[0].spent:
                    self._show(heading, curves_figure(measure, methods, axis, suffix))
        for measure in self.measures.oracles:  # not against cost, since nobody paid for what an oracle knows
            for _, suffix, methods in _groups(measure):
                if not all(method.by_accuracy for method in methods):
                    self._show("Oracle", curves_figure(measure, methods, "evaluations", suffix))
        self._show("Accuracy by evaluations", *tables.values())
        for measure in self.measures.verdicts:
            tests = self._keep("mann-whitney", records.seed_tests(measure))
            self._show("Which is better", sheets.seed_tests_sheet(measure, tests))

    def add_trials(self) -> None:
        minimised = {method.minimize for method in self.methods}
        minimize = minimised.pop() if len(minimised) == 1 else None
        for measure in self.measures.qualities:
            self._show("Distributions", histograms_figure(measure))
            for _, suffix, methods in _groups(measure):
                self._show("Distributions", ecdf_figure(measure, methods, suffix))
            tests = self._keep("kolmogorov-smirnov", records.distribution_tests(measure))
            self._show("Distributions", sheets.distribution_tests_sheet(measure, tests))
            if not (minimize and self.is_run):
                self._add_front("Front" if minimize else "Size", measure, minimize or "params")
        failures = [record for method in self.methods for record in records.failures(method)]
        self._show("Failures", sheets.failures_sheet(self._keep("failures", failures)))

    def files(self) -> dict[str, bytes]:
        blocks = [block for section in self.sections.values() for block in section]
        pictures = {block.name: block.png for block in blocks if isinstance(block, Picture)}
        return pictures | {f"{name}.csv": csv_bytes(rows) for name, rows in self.data.items() if rows}

    def _add_front(self, heading: str, measure: Measure, cost: str) -> list[Sheet]:
        """Returns its sheet, if there is a front."""
        front = self._keep("front", records.front_records(measure, cost))
        sheet = sheets.front_sheet(measure, front)
        self._show(heading, front_figure(measure, front, cost), sheet)
        return [sheet] if front else []

    def _keep(self, name: str, rows: list[Record]) -> list[Record]:
        self.data[name] += rows
        return rows

    def _show(self, heading: str, *blocks: Block | None) -> None:
        """What has no data is left out, and so is a section with nothing else."""
        for block in blocks:
            if isinstance(block, Picture) or (block and block.rows):
                self.sections[heading].append(block)


def _groups(measure: Measure) -> Iterator[tuple[str, str, list[Method]]]:
    """A heading, a suffix for files and the methods: all together, then each kind apart."""
    yield "Progress", "", list(measure.values)
    by_accuracy = [method for method in measure.values if method.by_accuracy]
    by_score = [method for method in measure.values if not method.by_accuracy]
    if by_accuracy and by_score:
        yield "Searches by accuracy", "-by-accuracy", by_accuracy
        yield "Searches by a score", "-by-score", by_score
