"""The `study` command."""

import importlib
import os
import signal
import sys
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest
from helpers import finish, journal, run, start, wait_for_lines, write_config

from lightning_nas.tables.bundled import bundled_table

MODEL = {"space": "NatsTopology", "evaluator": "TableLookup", "budget": {"evaluations": 12}}
METHODS = {"guided": {}, "../$x$ <b>": {"searcher": "LocalSearch"}}
OWN_SEARCHER = """
from lightning_nas.searchers import Searcher

class Own(Searcher):
    def ask(self):
        return self.problem.sample({})
"""


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """They have tests of their own."""
    monkeypatch.setattr("lightning_nas.reports.report.write_report", lambda trials, facts, folder: facts)


@pytest.fixture
def config(workspace):
    return write_config(workspace, seeds=2, workers=1, run_dir="study", model=MODEL, methods=METHODS)


def rows(folder="study"):
    return pq.read_table(f"{folder}/trials.parquet").to_pylist()


def test_a_study_runs_the_same_searches_as_fit(config, workspace):
    run("study", "--config", config, "--first_seed", 5)
    run(
        "fit",
        "--config",
        write_config(workspace, "fit.yaml", model=MODEL),
        "--seed_everything",
        6,
        "--run_dir",
        "fit",
    )
    studied = [row for row in rows() if (row["method"], row["seed"]) == ("guided", 6)]
    assert [(row["architecture"], row["fitness"]) for row in studied] == [
        (trial["architecture"], trial["fitness"]) for trial in journal(workspace / "fit")
    ]
    assert studied[-1]["best"] in (workspace / "fit/best.json").read_text()
    assert studied[-1]["regret"] == pytest.approx(91.60667 - 100 * studied[-1]["best_val_accuracy"], abs=1e-4)
    assert len(rows()) == 2 * 2 * 12
    assert sorted(path.name for path in workspace.iterdir()) == ["fit", "fit.yaml", "search.yaml", "study"]


def test_growing_a_study_equals_running_it_whole(config):
    run("study", "--config", config, "--only", "guided", "--seeds", 1, "--model.budget.evaluations", 5)
    assert len(rows()) == 5
    run("study", "--config", config)
    run("study", "--config", config, "--run_dir", "whole")
    assert rows() == rows("whole")


def test_seeds_with_another_budget_are_not_mixed_in(config, caplog):
    run("study", "--config", config)
    run("study", "--config", config, "--seeds", 1, "--model.budget.evaluations", 20)
    assert {row["seed"] for row in rows()} == {0}
    assert "left out" in caplog.text


def test_finished_searches_are_not_run_again(config, monkeypatch):
    run("study", "--config", config)
    before = rows()
    monkeypatch.delattr("lightning_nas.studies.study.Search")
    run("study", "--config", config)
    assert rows() == before


def test_methods_share_their_table(config, monkeypatch):
    read = Mock(wraps=bundled_table)
    monkeypatch.setattr("lightning_nas.tables.opening.bundled_table", read)
    run("study", "--config", config, "--seeds", 1)
    assert read.call_count == 1


def test_a_killed_study_continues_on_all_cores(workspace):
    evaluator = {"class_path": "helpers.Landscape", "init_args": {"pause": 0.01}}
    config = write_config(workspace, seeds=4, model=MODEL | {"evaluator": evaluator}, methods=METHODS)
    process = start("study", "--config", config, "--run_dir", "study", "--workers", 2)
    wait_for_lines(workspace / "study/methods/guided/1.jsonl", 3)
    os.kill(process.pid, signal.SIGKILL)
    finish(process)  # returns only once the workers have gone too
    output = finish(process := start("study", "--config", config, "--run_dir", "study", "--workers", 2))
    assert process.returncode == 0, output
    assert (workspace / "study/report/index.html").exists()
    run("study", "--config", config, "--run_dir", "whole", "--workers", 1)
    assert rows() == rows("whole")


def test_changed_settings_are_refused_until_rerun(config, workspace):
    run("study", "--config", config)
    before = rows()
    with pytest.raises(SystemExit, match=r"model\.searcher\.start was 'largest'.*--rerun guided"):
        run("study", "--config", config, "--start", "random")
    run("study", "--config", config, "--start", "random", "--rerun", "guided")
    assert rows()[:24] != before[:24]
    assert rows()[24:] == before[24:]
    assert list(workspace.glob("study/replaced/*/guided/0.jsonl"))


def test_changed_source_is_never_reused_silently(workspace, monkeypatch, capsys):
    monkeypatch.syspath_prepend(workspace)
    source = workspace / "own_searcher.py"
    source.write_text(OWN_SEARCHER.format(3))
    importlib.invalidate_caches()
    methods = {"own": {"searcher": "own_searcher.Own"}}
    config = write_config(workspace, seeds=1, run_dir="study", model=MODEL, methods=methods)
    run("study", "--config", config)
    source.write_text(OWN_SEARCHER.format(3) + "# a comment changes nothing\n")
    run("study", "--config", config)
    source.write_text(OWN_SEARCHER.format(4))
    with pytest.raises(SystemExit, match="source of Own has changed"):
        run("study", "--config", config)
    run("report", "--run_dir", "study")
    assert "'source_changed': True" in capsys.readouterr().out
    del sys.modules["own_searcher"]


def test_a_wrong_method_stops_the_study_before_it_starts(workspace):
    methods = METHODS | {"odd": {"searcher": {"class_path": "NasEaFa", "init_args": {"topk": 1}}}}
    with pytest.raises(SystemExit, match=r"'odd'.*top_k"):
        run("study", "--config", write_config(workspace, model=MODEL, methods=methods))
    assert not (workspace / "logs").exists()
