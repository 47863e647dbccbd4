"""Figures of all the paid trials together: histograms, ECDFs, and quality against size."""

import numpy as np

from lightning_nas.reports.canvas import GREY, INK, Picture, finish, log_ticks, look, new_axes, wrapped
from lightning_nas.reports.figures import padded, worthwhile_floor
from lightning_nas.reports.measures import Measure
from lightning_nas.reports.methods import Method
from lightning_nas.reports.records import Record
from lightning_nas.reports.statistics import Floats

MOST_BINS = 80
ECDF_POINTS = 1000


def histograms_figure(name: str, measure: Measure, methods: list[Method]) -> Picture | None:
    """A row for each method, since overlaid histograms hide one another."""
    if not (samples := _samples(measure, methods)):
        return None
    low, high = _span(samples)
    bins = int(np.clip(2 * np.sqrt(min(map(len, samples.values()))), 10, MOST_BINS))
    edges = np.linspace(low, high, bins + 1)
    axes = new_axes(f"Distribution of {measure.subject}", measure.label, "", max(3.3, 0.45 * len(samples)))
    for row, (method, values) in enumerate(samples.items()):
        counts = np.histogram(values, edges)[0]
        heights = 0.85 * counts / max(counts.max(), 1)
        axes.stairs(heights - row, edges, baseline=-row, fill=True, color=look(method)["color"], alpha=0.75)
        (median,) = axes.plot(np.median(values), -row, "^", color=INK, markeredgecolor="white", markersize=7)
        if hidden := np.mean(values < low):
            share = f"{hidden:.0%}" if hidden >= 0.01 else "under 1%"
            axes.text(low, 0.88 - row, f" ← {share} lower", size=7.5, color="#555555", va="top")
    axes.set_yticks(-np.arange(len(samples)), [wrapped(method.name) for method in samples], va="bottom")
    axes.set(xlim=(low, high), ylim=(0.85 - len(samples), 1))
    axes.tick_params(axis="y", length=0)
    note = "Each histogram is scaled to its own peak."
    return finish(axes, name, samples, [(median, "Median")], note)


def ecdf_figure(name: str, measure: Measure, methods: list[Method]) -> Picture | None:
    if not (samples := _samples(measure, methods)):
        return None
    x = np.linspace(*_span(samples), ECDF_POINTS)
    axes = new_axes(f"ECDF of {measure.subject}", measure.label, "Share of trials at or below")
    legend = []
    for order, (method, values) in enumerate(samples.items()):
        shares = np.searchsorted(values, x, side="right") / len(values)
        (line,) = axes.plot(x, shares, markevery=(0.02 + 0.16 * order / len(samples), 0.16), **look(method))
        legend.append((line, method.name))
    axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.02))
    return finish(axes, name, samples, legend)


def size_figure(measure: Measure, front: list[Record]) -> Picture | None:
    if not front:
        return None
    sizes = np.concatenate([method.column("params") for method in measure.values]) / 1e6
    values = np.concatenate(list(measure.values.values()))
    points = np.unique((sizes + 1j * values)[np.isfinite(sizes + values)])  # seeds meet the same cells
    axes = new_axes(f"Size and quality of {measure.subject}", "Parameters (millions)", measure.label)
    dot = 4.5 if len(points) < 500 else 2.5
    (cloud,) = axes.plot(points.real, points.imag, "o", color=GREY, markersize=dot, markeredgewidth=0)
    x, y = np.array([(record["params"] / 1e6, record["value"]) for record in front]).T
    (line,) = axes.plot(
        x, y, "o-", drawstyle="steps-post", color=INK, linewidth=1.1, markersize=3.5, zorder=3
    )
    legend = [(cloud, "Evaluated"), (line, "Front")]
    for method, own in measure.values.items():
        if rows := method.winner_rows():
            style = look(method) | {"linestyle": "", "fillstyle": "none", "markersize": 7}
            (marks,) = axes.plot(method.column("params")[rows] / 1e6, own[rows], **style)
            legend.append((marks, f"Returned by {method.name}"))
    smallest, largest = points.real.min(), points.real.max()
    if largest > 30 * smallest > 0:
        axes.set_xscale("log")
        log_ticks(axes.xaxis, smallest, largest)
    low = min(worthwhile_floor(points.imag), y[len(y) // 4])
    axes.set_ylim(padded(low, y[-1]))
    hidden = np.sum(points.imag < axes.get_ylim()[0])
    note = f"{hidden:,} of {len(points):,} points lie below the axis." if hidden else ""
    return finish(axes, f"{measure.key}-size", measure.values, legend, note)


def _samples(measure: Measure, methods: list[Method]) -> dict[Method, Floats]:
    return {method: np.sort(known) for method in methods if len(known := measure.known(method))}


def _span(samples: dict[Method, Floats]) -> tuple[float, float]:
    """The upper three quarters of every method, and the bulk of all together."""
    quartile = min(np.quantile(values, 0.25) for values in samples.values())
    pooled = np.concatenate(list(samples.values()))
    return padded(min(quartile, worthwhile_floor(pooled)), pooled.max(), 0.02)
