"""Figures of a search's progress: mean curves across seeds, and the trials of a single run."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lightning_nas.reports.canvas import COLOURS, GREY, INK, Picture, finish, log_ticks, look, new_axes
from lightning_nas.reports.measures import Curve, Measure, fitness_measure
from lightning_nas.reports.methods import Axis, Method
from lightning_nas.reports.statistics import Floats

WARM_UP = 0.08
"""The share of a search that may fall outside the picture, so that the rest can be seen."""
UNLIKE_REACH = 4
"""Budgets that differ by more than this factor get a logarithmic axis."""


def curves_figure(measure: Measure, methods: list[Method], axis: Axis, suffix: str = "") -> Picture | None:
    curves = {m: curve for m in methods if np.isfinite((curve := measure.curve(m, axis)).mean).any()}
    if not curves:
        return None
    x_label, unit = _spending(axis, curves)
    axes = new_axes(f"{measure.heading} of {measure.subject}", x_label, measure.label)
    mixed_costs = axis == "seconds" and len({method.simulated_cost for method in curves}) > 1
    legend, shade = [], float(np.clip(0.6 / len(curves), 0.06, 0.15))  # many bands add up to mud
    for order, (method, (budgets, mean, margin)) in enumerate(curves.items()):
        style, x = look(method), budgets / unit
        axes.fill_between(x, mean - margin, mean + margin, color=style["color"], alpha=shade, linewidth=0)
        if len(method.seeds) == 1:
            style["drawstyle"] = "steps-post"
        marks = staggered(order, len(curves)) if np.isfinite(mean).sum() > 10 else None
        (line,) = axes.plot(x, mean, markevery=marks, **style)
        measured = " (measured)" if mixed_costs and not method.simulated_cost else ""
        legend.append((line, method.name + measured))
    _frame_budgets(axes, axis, [curve.budgets[np.isfinite(curve.mean)] / unit for curve in curves.values()])
    _frame_values(axes, curves.values(), measure.is_regret)
    return finish(axes, f"{measure.key}-{axis}{suffix}", curves, legend, _curves_note(curves, measure, axis))


def trials_figure(method: Method, axis: Axis) -> Picture | None:
    """Every trial of a single run."""
    if not method.spent[axis].any():
        return None
    fitness, best = (
        fitness_measure("", "", {method: method.column(column)}) for column in ("fitness", "best_fitness")
    )
    x_label, unit = _spending(axis, [method])
    axes = new_axes("Every trial, as the search saw it", x_label, fitness.label)
    x, y, known = method.spent[axis] / unit, fitness.values[method], fitness.known(method)
    low = worthwhile_floor(known)
    shown, legend = y >= low, []
    dots = {"linestyle": "", "marker": "o", "markersize": 4 if len(x) < 500 else 2, "alpha": 0.65}
    rug = {"linestyle": "", "transform": axes.get_xaxis_transform()}
    for label, rows, heights, style in (
        ("Full trial", shown & method.is_full, y, dots | {"color": COLOURS[0], "markeredgewidth": 0}),
        ("Short training", shown & ~method.is_full, y, dots | {"color": COLOURS[2], "fillstyle": "none"}),
        ("Below the axis", y < low, np.full(len(x), 0.02), rug | {"color": GREY, "marker": "v"}),
        ("Failed, or no fitness", np.isnan(y), np.full(len(x), 0.02), rug | {"color": INK, "marker": "x"}),
    ):
        if rows.any():
            legend.append((axes.plot(x[rows], heights[rows], **style)[0], label))
    if len(best.known(method)):
        so_far = best.values[method]
        (line,) = axes.step(x, so_far, "*-", where="post", color=COLOURS[1], markersize=11, markevery=[-1])
        legend.append((line, "Best so far"))
    if len(known):
        axes.set_ylim(padded(low, known.max(), 0.08))
    else:
        axes.set_yticks([])
    axes.set_xlim(0, 1.03 * x[-1])
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=axis == "evaluations", steps=[1, 2, 5, 10]))
    return finish(axes, f"trials-{axis}", [method], legend)


def worthwhile_floor(values: Floats) -> float:
    """The lowest value that is no outlier: a few dead networks must not flatten the rest."""
    if not len(values):
        return 0.0
    lower, upper = np.quantile(values, [0.25, 0.75])
    return float(values[values >= lower - 2 * (upper - lower)].min())


def padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    margin = share * (high - low) if high - low > 1e-9 * abs(high) else 0.01 * abs(high) or 0.1
    return low - margin, high + margin


def staggered(order: int, count: int) -> tuple[float, float]:
    """Where a line's markers go, so that lines that coincide can still be told apart."""
    return 0.02 + 0.16 * order / count, 0.16


def _spending(axis: Axis, methods: Collection[Method]) -> tuple[str, float]:
    """The axis's label, and its unit."""
    if axis == "evaluations":
        return "Evaluations", 1
    name, unit = ("hours", 3600) if min(method.reach[axis] for method in methods) > 7200 else ("seconds", 1)
    simulated = [method.simulated_cost for method in methods]
    if all(simulated):
        return f"Simulated training time ({name})", unit
    if any(simulated):
        return f"Simulated training time, or measured time where marked ({name})", unit
    return f"Measured evaluation time ({name})", unit


def _frame_budgets(axes: Axes, axis: Axis, budgets: list[Floats]) -> None:
    shortest, longest = (pick(own[-1] for own in budgets) for pick in (min, max))
    if longest > UNLIKE_REACH * shortest:
        first = max(min(own[0] for own in budgets), shortest * WARM_UP / 4)
        axes.set(xscale="log", xlim=(first, longest * 1.05))
        log_ticks(axes.xaxis, first, longest)
    else:
        axes.set_xlim(0, longest * 1.01)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=axis == "evaluations", steps=[1, 2, 5, 10]))


def _frame_values(axes: Axes, curves: Collection[Curve], is_regret: bool) -> None:
    means, margins = [], []
    for budgets, mean, margin in curves:
        known = np.isfinite(mean)
        settled = known & (budgets >= WARM_UP * budgets[known][-1])
        means.append(mean[settled])
        margins.append(np.nan_to_num(margin[known][-1]))
    low, high = min(mean.min() for mean in means), max(mean.max() for mean in means)
    above_zero = low > 0 and all(mean[-1] > margin for mean, margin in zip(means, margins, strict=True))
    if is_regret and above_zero and high > 8 * low:
        axes.set(yscale="log", ylim=(low / 1.5, high * 1.1))
        log_ticks(axes.yaxis, low, high)
        return
    room = min(max(margins), (high - low) / 2 or np.inf)  # the interval of two or three seeds is huge
    bottom, top = padded(low - room, high + room)
    axes.set_ylim(max(bottom, -0.02 * top) if is_regret else bottom, top)


def _curves_note(methods: Collection[Method], measure: Measure, axis: Axis) -> str:
    fewest, most = (pick(len(method.seeds) for method in methods) for pick in (min, max))
    seeds = f"{most}" if fewest == most else f"{fewest} to {most}"
    notes = [f"Mean and 95% interval across {seeds} seeds."] if most > 1 else []
    if most > 1 and axis == "seconds":
        notes.append("Searches that have ended carry their best forward.")
    if measure.is_oracle:
        notes.append("An oracle: finding this architecture would take training all those seen.")
    elif measure.unit and not all(method.by_accuracy for method in methods):
        notes.append("Dashed: searched by a score, so the best-scoring architecture is returned.")
    return " ".join(notes)
