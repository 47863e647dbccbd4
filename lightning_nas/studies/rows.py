"""A search's trials as the rows of `trials.parquet`, beside their true accuracies."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lightning_nas.engine.trials import Trial
from lightning_nas.spaces import Genomes, Space
from lightning_nas.tables import Table
from lightning_nas.task import Task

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
    genomes: Genomes,
    winners: Sequence[int | None],
    space: Space,
    task: Task | None,
    truth: Table | None,
) -> pa.Table:
    """`winners` has, for each trial, the position of the one that the search would then have returned."""
    columns = {
        field.name: pa.array([getattr(trial, field.name) for trial in trials], field.type)
        for field in TRIAL_FIELDS
    }
    sizes = space.sizes(genomes, task) if task else np.full((len(trials), 2), np.nan)
    columns["params"], columns["flops"] = map(pa.array, sizes.T)
    winner_rows = pa.array(winners, pa.int64())
    columns["best"] = columns["architecture"].take(winner_rows)
    columns["best_fitness"] = columns["fitness"].take(winner_rows)

    keys = [space.table_key(space.architecture(genome)) for genome in genomes] if truth else []
    unknown = np.full(len(trials), np.nan)
    means = {
        name: truth.means(keys, name) if truth else unknown for name in ("val_accuracy", "test_accuracy")
    }
    for name, accuracies in means.items():
        columns[f"trial_{name}"] = pa.array(accuracies, from_pandas=True)
        columns[f"best_{name}"] = columns[f"trial_{name}"].take(winner_rows)
    judge = "val_accuracy" if truth and "val_accuracy" in truth.columns else "test_accuracy"
    regrets = 100 * (truth.best(judge) - means[judge]) if truth else unknown
    columns["regret"] = pa.array(regrets, from_pandas=True).take(winner_rows)
    return pa.table(columns)


def labelled(rows: pa.Table, method: str, seed: int) -> pa.Table:
    rows = rows.add_column(0, "seed", pa.repeat(seed, len(rows)))
    return rows.add_column(0, "method", pa.repeat(method, len(rows)))
