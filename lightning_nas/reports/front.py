"""Quality against parameters, FLOPs or latency, with the front marked."""

import numpy as np

from lightning_nas.reports.canvas import GREY, INK, Picture, finish, log_ticks, look, new_axes, short_number
from lightning_nas.reports.figures import padded, worthwhile_floor
from lightning_nas.reports.measures import Measure
from lightning_nas.reports.records import Record

AXES = {
    "params": ("size", "Parameters"),
    "flops": ("work", "FLOPs"),
    "latency_ms": ("latency", "Latency (ms)"),
}


def front_figure(measure: Measure, front: list[Record], cost: str) -> Picture | None:
    if not front:
        return None
    costs = np.concatenate([method.column(cost) for method in measure.values])
    values = np.concatenate(list(measure.values.values()))
    known = np.isfinite(costs + values)
    costs, values = np.unique([costs[known], values[known]], axis=1)  # seeds meet the same architectures
    name, label = AXES[cost]
    axes = new_axes(f"{measure.heading} against {name}, for {measure.subject}", label, measure.label)
    dot = 4.5 if len(costs) < 500 else 2.5
    (cloud,) = axes.plot(costs, values, "o", color=GREY, markersize=dot, markeredgewidth=0)
    x, y = np.array([(record[cost], record["value"]) for record in front]).T
    (line,) = axes.step(x, y, "o-", where="post", color=INK, linewidth=1.1, markersize=3.5, zorder=3)
    legend = [(cloud, "Evaluated"), (line, "Front")]
    must_show = [y[0] if all(method.minimize for method in measure.values) else y[len(y) // 4]]
    for method, own in measure.values.items():
        if len(rows := method.winner_rows()) == len(method.seeds):
            row = rows[np.argsort(own[rows])[(len(rows) - 1) // 2]]
            must_show.append(own[row])
            (mark,) = axes.plot(method.column(cost)[row], own[row], **look(method))
            mark.set(linestyle="", fillstyle="none", markersize=8, markeredgewidth=1.5, zorder=4)
            legend.append((mark, f"{'Median winner' if len(rows) > 1 else 'Winner'} of {method.name}"))
    axes.xaxis.set_major_formatter(lambda value, _: short_number(value))
    if costs.max() > 10 * costs.min() > 0:
        axes.set_xscale("log")
        log_ticks(axes.xaxis, costs.min(), costs.max())
    bulk = np.quantile(values, 0.25) if len(values) > 100 else worthwhile_floor(values)
    axes.set_ylim(padded(min(bulk, *must_show), y[-1]))
    hidden = np.sum(values < axes.get_ylim()[0])
    note = f"{hidden:,} of {len(values):,} points lie below the axis." if hidden else ""
    return finish(axes, f"{measure.key}-{name}", measure.values, legend, note)
