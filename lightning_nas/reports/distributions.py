"""Figures of all the paid trials together: histograms, ECDFs, and quality against size."""

from typing import Any

import numpy as np

from lightning_nas.reports.canvas import (
    GREY,
    HEIGHT,
    INK,
    Picture,
    finish,
    log_ticks,
    look,
    new_axes,
    staggered,
    wrapped,
)
from lightning_nas.reports.figures import padded, worthwhile_floor
from lightning_nas.reports.measures import Measure
from lightning_nas.reports.methods import Method
from lightning_nas.reports.records import Record
from lightning_nas.reports.statistics import Floats

MOST_BINS = 80
ECDF_POINTS = 1000
RING: dict[str, Any] = {
    "linestyle": "",
    "fillstyle": "none",
    "markersize": 8,
    "markeredgewidth": 1.5,
    "zorder": 4,
}


def histograms_figure(measure: Measure) -> Picture | None:
    """A row for each method, since overlaid histograms hide one another."""
    if not (samples := _samples(measure, list(measure.values))):
        return None
    low, high = _span(samples)
    bins = int(np.clip(2 * np.sqrt(min(map(len, samples.values()))), 10, MOST_BINS))
    edges = np.linspace(low, high, bins + 1)
    axes = new_axes(
        f"Distribution over {measure.subject}", measure.label, "", max(HEIGHT, 0.45 * len(samples))
    )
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
    note = "Each histogram is scaled to its own peak." if len(samples) > 1 else ""
    return finish(axes, f"{measure.key}-distribution", samples, [(median, "Median")], note)


def ecdf_figure(measure: Measure, methods: list[Method], suffix: str) -> Picture | None:
    if not (samples := _samples(measure, methods)):
        return None
    x = np.linspace(*_span(samples), ECDF_POINTS)
    axes = new_axes(
        f"Cumulative distribution over {measure.subject}", measure.label, "Share of trials at or below"
    )
    legend = []
    for order, (method, values) in enumerate(samples.items()):
        shares = np.searchsorted(values, x, side="right") / len(values)
        (line,) = axes.plot(x, shares, markevery=staggered(order, len(samples)), **look(method))
        legend.append((line, method.name))
    axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.02))
    return finish(axes, f"{measure.key}-ecdf{suffix}", samples, legend)


def size_figure(measure: Measure, front: list[Record]) -> Picture | None:
    if not front:
        return None
    sizes = np.concatenate([method.column("params") for method in measure.values]) / 1e6
    values = np.concatenate(list(measure.values.values()))
    points = np.unique((sizes + 1j * values)[np.isfinite(sizes + values)])  # seeds meet the same cells
    axes = new_axes(
        f"{measure.heading} against size, for {measure.subject}", "Parameters (millions)", measure.label
    )
    dot = 4.5 if len(points) < 500 else 2.5
    (cloud,) = axes.plot(points.real, points.imag, "o", color=GREY, markersize=dot, markeredgewidth=0)
    x, y = np.array([(record["params"] / 1e6, record["value"]) for record in front]).T
    (line,) = axes.plot(
        x, y, "o-", drawstyle="steps-post", color=INK, linewidth=1.1, markersize=3.5, zorder=3
    )
    legend = [(cloud, "Evaluated"), (line, "Front")]
    heights = []
    for method, own in measure.values.items():
        if len(rows := method.winner_rows()) == len(method.seeds):
            row = rows[np.argsort(own[rows])[(len(rows) - 1) // 2]]
            style = look(method) | RING
            heights.append(own[row])
            (mark,) = axes.plot(method.column("params")[row] / 1e6, own[row], **style)
            legend.append((mark, f"{'Median winner' if len(rows) > 1 else 'Winner'} of {method.name}"))
    smallest, largest = points.real.min(), points.real.max()
    if largest > 30 * smallest > 0:
        axes.set_xscale("log")
        log_ticks(axes.xaxis, smallest, largest)
    bulk = np.quantile(points.imag, 0.25) if len(points) > 100 else worthwhile_floor(points.imag)
    axes.set_ylim(padded(min(bulk, y[len(y) // 4], *heights), y[-1]))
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
