"""Regret and the gap to the true front, on a table that is small enough to work out by hand."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import run, write_config

from lightning_nas import Limits
from lightning_nas.engine.trials import Trial
from lightning_nas.spaces import ChoiceSpace, NasBench101
from lightning_nas.storage.journal import Journal
from lightning_nas.studies.truth import Truth
from lightning_nas.tables import open_table
from lightning_nas.tables.parquet import write_rows
from lightning_nas.task import Task

ACCURACIES = {1: 0.5, 2: 0.6, 3: 0.55, 4: 0.9}
PARAMS = {1: 100, 2: 100, 3: 200, 4: 1000}


class Four(ChoiceSpace):
    def __init__(self):
        super().__init__({"n": list(PARAMS)})

    def sizes(self, genomes, task):
        return np.array([[PARAMS[gene + 1]] * 2 for [gene] in genomes.tolist()]).reshape(-1, 2)

    def network(self, chosen, task):
        return chosen["n"]


@pytest.fixture
def truth(workspace):
    rows = [
        {"architecture": f"n={n}", "epochs": 1, "repeat": 0, "val_accuracy": a} for n, a in ACCURACIES.items()
    ]
    write_rows(workspace / "four.parquet", pa.Table.from_pylist(rows), "Four", "cifar10")
    return lambda **limits: Truth(open_table("four.parquet", Four()), Four(), Task(), Limits(**limits))


def test_the_gap_follows_what_looked_best_under_each_limit(truth):
    seen = [(4, 0.9), (1, 0.5), (2, 0.6), (3, 0.7)]  # the last looks better than it is
    trials = [
        Trial(i, f"n={n}", "ok", f, 1, 0, measures={"params": PARAMS[n]}) for i, (n, f) in enumerate(seen)
    ]
    # Of the 20 limits from 100 to 1,000, 6 are below 200, and only the last admits the largest.
    expected = [(6 * 9 + 13 * 9) / 20, 19 * 10 / 20, 0, 13 * 5 / 20]
    assert truth().gaps(trials, 1, "params") == pytest.approx(expected)


def test_the_best_allowed_meets_every_limit(truth, workspace, monkeypatch):
    monkeypatch.setattr(Limits, "measure_latency", lambda self, network, task: network % 2 + network)
    assert (truth().best_allowed(), truth(params=999).best_allowed()) == (0.9, 0.6)
    journal = Journal(workspace / "latencies.jsonl")
    assert truth(latency_ms=3).best_allowed(journal) == 0.6
    journal.close()
    assert np.isnan(truth(latency_ms=3).best_allowed())


def test_a_study_counts_regret_and_the_gap_within_its_limits(truth, workspace, capsys):
    evaluator = {"class_path": "TableLookup", "init_args": {"table": "four.parquet"}}
    model = {"space": f"{__name__}.Four", "evaluator": evaluator, "limits": {"params": 999}}
    methods = {"front": {"minimize": "params"}, "plain": {"searcher": "RandomSearch"}}
    config = write_config(workspace, model=model | {"budget": {"evaluations": 3}}, methods=methods)
    run("study", "--config", config, "--run_dir", "study", "--seeds", 1, "--workers", 1)
    ends = [row for row in pq.read_table("study/trials.parquet").to_pylist() if row["index"] == 2]
    assert [(row["best"], row["regret"], row["gap"]) for row in ends] == [("n=2", 0, 0), ("n=2", 0, None)]
    assert "Gap to the true front (points)" in capsys.readouterr().out


def test_a_table_of_hashes_gives_the_best_under_a_limit_by_its_own_sizes(workspace):
    space = NasBench101()
    genomes = space.prune(space.sample(100, np.random.default_rng(0)))
    params, _ = space.sizes(genomes, Task()).T
    sizes = {
        space.table_key(space.architecture(genome)): int(size)
        for genome, size in zip(genomes, params, strict=True)
    }
    rows = [
        {"hash": key, "epochs": 1, "repeat": 0, "params": size, "val_accuracy": size / 1e8}
        for key, size in sizes.items()
    ]
    write_rows(workspace / "hashes.parquet", pa.Table.from_pylist(rows), space.name, "cifar10")
    table, limits = open_table("hashes.parquet", space), Limits(params=3e6)
    assert (
        Truth(table, space, Task(), limits).best_allowed() == max(s for s in sizes.values() if s <= 3e6) / 1e8
    )
    assert np.isnan(Truth(table, NasBench101(width=64), Task(), limits).best_allowed())
