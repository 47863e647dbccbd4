"""Every shipped config and example runs, at a small size."""

import json

import pyarrow.parquet as pq
import pytest
import yaml
from fake_cifar import write_fake_cifar10
from helpers import ROOT, journal, run


def small(config, request, workspace):
    """Options that shrink a config, and point it at data that needs no download."""
    text = config.read_text()
    options = ["--config", config, "--run_dir", "run"]
    if "CIFAR10" in text.split("\nmodel:")[1]:
        options += ["--data.root", write_fake_cifar10(workspace, 120), "--data.val_images", 50]
    if "NasBench101" in text:
        table = request.getfixturevalue("real_data") / "tables/nasbench101-test-only.parquet"
        if "TableLookup" in text:
            return [*options, "--model.evaluator.table", table, "--model.evaluator.fitness", "test_accuracy"]
        options += ["--model.report_table", table]
    return options


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/thesis/*.yaml")), ids=lambda path: path.stem)
def test_thesis_configs(config, request, workspace):
    options = small(config, request, workspace)
    evaluations = 3 if "naswt" in config.stem else 55  # past V2's first fit
    if "gcn" in config.stem:
        options += ["--model.searcher.surrogate.epochs", 2]
    run("fit", *options, "--model.budget.evaluations", evaluations)
    assert [trial["status"] for trial in journal(workspace / "run")] == ["ok"] * evaluations
    assert any(key.startswith("table_") for key in json.loads((workspace / "run/best.json").read_text()))


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/studies/*.yaml")), ids=lambda path: path.stem)
def test_study_configs(config, request, workspace, monkeypatch):
    monkeypatch.setattr("lightning_nas.reports.report.write_report", lambda *_: "")
    methods = [name for name in yaml.safe_load(config.read_text())["methods"] if not name.endswith("512")]
    options = [
        *small(config, request, workspace),
        "--seeds",
        1,
        "--workers",
        1,
        "--model.budget.evaluations",
        2,
    ]
    if "short" in config.stem:
        options += [
            "--model.evaluator.table",
            request.getfixturevalue("real_data") / "tables/nats-topology-cifar10.parquet",
        ]
    run("study", *options, "--only", *methods)
    trials = pq.read_table(workspace / "run/trials.parquet").to_pydict()
    assert set(trials["method"]) == set(methods)
    assert set(trials["status"]) == {"ok"}


@pytest.mark.parametrize("config", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.stem)
def test_examples(config, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    options = ["--config", config, "--run_dir", tmp_path / "run"]
    if "CIFAR10" in config.read_text():
        options += ["--data.root", write_fake_cifar10(tmp_path, 20), "--data.val_images", 20]
        run("fit", *options, "--model.budget.evaluations", 2, "--model.searcher", "RandomSearch")
        assert [trial["status"] for trial in journal(tmp_path / "run")] == ["ok", "ok"]
        return
    run("fit", *options)
    assert len(journal(tmp_path / "run")) == 100
    assert json.loads((tmp_path / "run/best.json").read_text())["fitness"] > 0.91


def test_searching_on_test_accuracy_needs_saying_and_is_said(real_data, workspace, capsys):
    table = real_data / "tables/nasbench101-test-only.parquet"
    options = [
        "--config",
        ROOT / "configs/thesis/nasbench101-ga-accuracy.yaml",
        "--model.budget.evaluations",
        5,
    ]
    run("import", table)
    with pytest.raises(SystemExit, match=r"--model\.evaluator\.fitness test_accuracy"):
        run("fit", *options)
    run("fit", *options, "--model.evaluator.fitness", "test_accuracy")
    assert "no independent test" in capsys.readouterr().out
