"""Figures of all the paid trials together: histograms and ECDFs."""

import numpy as np

from lightning_nas.reports.canvas import HEIGHT, INK, Picture, finish, look, new_axes, wrapped
from lightning_nas.reports.figures import padded, staggered, worthwhile_floor
from lightning_nas.reports.measures import Measure
from lightning_nas.reports.methods import Method
from lightning_nas.reports.statistics import Floats

MOST_BINS = 80
ECDF_POINTS = 1000


def histograms_figure(measure: Measure) -> Picture | None:
    """A row for each method, since overlaid histograms hide one another."""
    if not (samples := _samples(measure, list(measure.values))):
        return None
    low, high = _span(samples)
    bins = int(np.clip(2 * np.sqrt(min(map(len, samples.values()))), 10, MOST_BINS))
    edges = np.linspace(low, high, bins + 1)
    height = max(HEIGHT, 0.45 * len(samples))
    axes = new_axes(f"Distribution over {measure.subject}", measure.label, "", height)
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
    title = f"Cumulative distribution over {measure.subject}"
    axes = new_axes(title, measure.label, "Share of trials at or below")
    legend = []
    for order, (method, values) in enumerate(samples.items()):
        shares = np.searchsorted(values, x, side="right") / len(values)
        (line,) = axes.plot(x, shares, markevery=staggered(order, len(samples)), **look(method))
        legend.append((line, method.name))
    axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.02))
    return finish(axes, f"{measure.key}-ecdf{suffix}", samples, legend)


def _samples(measure: Measure, methods: list[Method]) -> dict[Method, Floats]:
    return {method: np.sort(known) for method in methods if len(known := measure.known(method))}


def _span(samples: dict[Method, Floats]) -> tuple[float, float]:
    """The upper three quarters of every method, and the bulk of all together."""
    quartile = min(np.quantile(values, 0.25) for values in samples.values())
    pooled = np.concatenate(list(samples.values()))
    return padded(min(quartile, worthwhile_floor(pooled)), pooled.max(), 0.02)
