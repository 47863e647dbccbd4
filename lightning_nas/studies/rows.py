"""A search's trials as the rows of `trials.parquet`, beside their true accuracies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_nas.engine.front import column
from lightning_nas.engine.trials import Trial
from lightning_nas.storage.journal import Journal
from lightning_nas.studies.truth import Truth

TRIAL_FIELDS = pa.schema(
    {
        "index": pa.int64(),
        "architecture": pa.string(),
        "status": pa.string(),
        "fitness": pa.float64(),
        "epochs": pa.int64(),
        "cost_seconds": pa.float64(),
        "error": pa.string(),
    }
)


def trial_rows(
    trials: Sequence[Trial],
    winners: Sequence[int | None],
    facts: Mapping[str, Any],
    truth: Truth | None,
    latencies: Journal | None = None,
) -> pa.Table:
    """A row for each trial.

    Args:
        trials: With their measures.
        winners: For each trial, the position of the one that the search would then have returned.
        facts: The search's, from `SearchModule.facts`.
        truth: Gives the true accuracies.
        latencies: Where to keep the measurements that finding the best within a latency limit takes.
    """
    columns = {
        field.name: pa.array([getattr(trial, field.name) for trial in trials], field.type)
        for field in TRIAL_FIELDS
    }
    for name in ("params", "flops"):
        columns[name] = pa.array([trial.measures.get(name, np.nan) for trial in trials])
    winner_rows = pa.array(winners, pa.int64())
    columns["best"] = columns["architecture"].take(winner_rows)
    columns["best_fitness"] = columns["fitness"].take(winner_rows)

    unknown = np.full(len(trials), np.nan)
    means = {
        name: truth.means(trials, name) if truth else unknown for name in ("val_accuracy", "test_accuracy")
    }
    for name, accuracies in means.items():
        columns[f"trial_{name}"] = pa.array(accuracies, from_pandas=True)
        columns[f"best_{name}"] = columns[f"trial_{name}"].take(winner_rows)
    regrets = 100 * (truth.best_allowed(latencies) - means[truth.column]) if truth else unknown
    columns["regret"] = pa.array(regrets, from_pandas=True).take(winner_rows)

    if minimize := facts.get("minimize"):
        columns.setdefault(minimize, pa.array(column(trials, minimize)))
        gaps = truth.gaps(trials, facts["epochs"], minimize) if truth else unknown
        columns["gap"] = pa.array(gaps, from_pandas=True)
    return pa.table(columns)


def labelled(rows: pa.Table, method: str, seed: int) -> pa.Table:
    rows = rows.add_column(0, "seed", pa.repeat(seed, len(rows)))
    return rows.add_column(0, "method", pa.repeat(method, len(rows)))
