"""The `fit` command, as people use it."""

import json
import re
import shutil
import signal

import pytest
import torch
import yaml
from fake_cifar import write_fake_cifar10
from helpers import (
    ROOT,
    TINY_TRAINING,
    Landscape,
    finish,
    journal,
    outcomes,
    run,
    start,
    undisturbed_run,
    write_landscape_config,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_nas import Budget, Limits, SearchModule, SearchTrainer
from lightning_nas.errors import UserError
from lightning_nas.searchers import RandomSearch
from lightning_nas.spaces import NatsSize

QUICKSTART = ROOT / "configs/quickstart.yaml"


@pytest.fixture
def config(workspace):
    return write_landscape_config(workspace)


@pytest.fixture
def undisturbed(workspace):
    return outcomes(shutil.copytree(undisturbed_run(), workspace / "undisturbed"))


def test_quickstart(workspace):
    output = finish(process := start("fit", "--config", QUICKSTART))
    run_dir = workspace / "logs/quickstart/version_0"
    best = json.loads((run_dir / "best.json").read_text())
    assert process.returncode == 0
    assert len(journal(run_dir)) == 100
    assert best["fitness"] > 0.91
    assert best["architecture"] in output
    assert "100/100 evaluations, best 91." in output
    assert "report --run_dir logs/quickstart/version_0" in output
    assert "warn" not in output.lower()
    assert torch.load(run_dir / "last.ckpt", weights_only=True)["epoch"] > 0

    tags = EventAccumulator(str(run_dir)).Reload().Tags()
    curves = {
        f"validation_accuracy/{a}_by_{b}" for a in ("best", "mean") for b in ("evaluations", "cost_seconds")
    }
    assert set(tags["scalars"]) == curves | {"surrogate/rank_correlation"}
    assert (tags["histograms"], tags["images"]) == (
        ["validation_accuracy/generation"],
        ["validation_accuracy/best_cell"],
    )

    run("report", "--run_dir", run_dir)
    assert best["architecture"] in (run_dir / "report/index.html").read_text()


@pytest.mark.parametrize(
    "how",
    [
        ["--run_dir", "logs/search/version_0"],
        ["--ckpt_path", "last"],
        ["--ckpt_path", "logs/search/version_0/last.ckpt"],
    ],
)
def test_continues_with_a_larger_budget(config, workspace, undisturbed, how):
    run("fit", "--config", config, "--model.budget.evaluations", 13)
    run_dir = workspace / "logs/search/version_0"
    before = (run_dir / "trials.jsonl").read_text()
    run("fit", "--config", config, *how)
    assert (run_dir / "trials.jsonl").read_text().startswith(before)
    assert outcomes(run_dir) == undisturbed
    assert list(run_dir.parent.iterdir()) == [run_dir]


def test_a_moved_run_continues_from_its_own_config(config, workspace, undisturbed):
    run("fit", "--config", config, "--run_dir", "old", "--model.budget.evaluations", 13)
    run_dir = shutil.move(workspace / "old", workspace / "new place")
    run("fit", "--config", run_dir / "config.yaml", "--run_dir", run_dir, "--model.budget.evaluations", 30)
    assert outcomes(run_dir) == undisturbed


def test_a_finished_run_is_left_as_it_is(config, workspace, undisturbed):
    best = (workspace / "undisturbed/best.json").read_text()
    run("fit", "--config", config, "--run_dir", "undisturbed", "--model.budget.evaluations", 5)
    assert outcomes(workspace / "undisturbed") == undisturbed
    assert (workspace / "undisturbed/best.json").read_text() == best


@pytest.mark.parametrize(
    "change",
    [
        ["--seed_everything", 1],
        ["--model.searcher.optimism", 1],
        ["--model.space.width", 8],
        ["--model.limits.params", 1e6],
    ],
)
def test_a_change_of_meaning_is_refused_by_name(config, workspace, undisturbed, change):
    with pytest.raises(SystemExit, match=f"{change[0][2:]} was"):
        run("fit", "--config", config, "--run_dir", "undisturbed", *change)
    assert outcomes(workspace / "undisturbed") == undisturbed


def test_another_table_is_refused(workspace):
    run("fit", "--config", QUICKSTART, "--run_dir", "run", "--model.budget.evaluations", 3)
    with pytest.raises(SystemExit, match=r"model\.evaluator\.table"):
        run("fit", "--config", QUICKSTART, "--run_dir", "run", "--model.evaluator.table", "cifar100")


def test_a_batch_size_that_follows_the_devices_is_saved(workspace):
    run(
        "fit",
        "--model.space",
        "NatsSize",
        "--model.evaluator",
        "helpers.Landscape",
        "--model.budget.evaluations",
        3,
    )
    searcher = yaml.safe_load((workspace / "logs/search/version_0/config.yaml").read_text())["model"][
        "searcher"
    ]
    assert searcher["class_path"].endswith("GuidedEvolution")
    assert searcher["init_args"]["batch_size"] == 1


def test_stock_callbacks(config, workspace):
    callbacks = [
        {
            "class_path": "EarlyStopping",
            "init_args": {"monitor": "best_fitness", "mode": "max", "min_delta": 99},
        },
        {"class_path": "ModelCheckpoint", "init_args": {"monitor": "evaluations", "mode": "max"}},
    ]
    run("fit", "--config", config, "--run_dir", "run", "--trainer.callbacks", json.dumps(callbacks))
    assert len(journal(workspace / "run")) == 16  # the first generation, then a patience of three
    [checkpoint] = (workspace / "run/checkpoints").iterdir()
    run("fit", "--config", config, "--ckpt_path", checkpoint)
    assert len(journal(workspace / "run")) == 30


def test_early_stopping_holds_until_its_rule_changes(config, workspace, capsys, monkeypatch):
    def trials_after(patience):
        rule = {"monitor": "best_fitness", "mode": "max", "min_delta": 99, "patience": patience}
        callbacks = json.dumps([{"class_path": "EarlyStopping", "init_args": rule}])
        run("fit", "--config", config, "--run_dir", "run", "--trainer.callbacks", callbacks)
        return len(journal(workspace / "run"))

    def interrupt_the_sixth(*arguments, evaluate=Landscape.evaluate):
        if len(journal(workspace / "run")) == 5:
            signal.raise_signal(signal.SIGTERM)
        return evaluate(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Landscape, "evaluate", interrupt_the_sixth)
        trials_after(2)
    assert [trials_after(patience) for patience in (2, 2, 4, 4)] == [12, 12, 20, 20]
    assert capsys.readouterr().out.count("Stopped: EarlyStopping") == 4


def test_wall_time_ends_a_training_while_the_bar_ticks(workspace, capsys, monkeypatch):
    monkeypatch.setattr("lightning_nas.callbacks.progress.LOGGED_TICK_SECONDS", 0.05)
    with pytest.raises(SystemExit, match="has no winner"):
        run(*TINY_TRAINING, "--model.evaluator.epochs", 10**6, "--model.budget.wall_time", 1)
    output, bar = capsys.readouterr()
    assert not journal(workspace / "run")
    assert "--model.budget.wall_time above" in output
    assert "retrain" not in output
    assert bar.count("at most 00:00 left") > 2


def test_the_time_left_is_shown_early_and_the_next_command_last(workspace, capsys):
    run(*TINY_TRAINING, "--model.budget.evaluations", 2)
    output, bar = capsys.readouterr()
    assert re.search(r"1/2 evaluations.*about \d\d:\d\d left", bar)
    assert output.endswith("retrain --run_dir run\n")


def test_max_time(config, workspace, capsys):
    run(
        "fit",
        "--config",
        config,
        "--run_dir",
        "run",
        "--trainer.max_time",
        "00:00:00:01",
        "--model.evaluator.pause",
        0.3,
    )
    assert len(journal(workspace / "run")) <= 4
    assert "max_time" in capsys.readouterr().out


def test_from_python(workspace):
    trainer = SearchTrainer(accelerator="cpu", logger=False)
    trainer.fit(SearchModule(NatsSize(), Landscape(), RandomSearch(), Budget(evaluations=5)))
    assert trainer.winner.fitness == max(trial["fitness"] for trial in journal(trainer.folder.path))


def test_python_continues_only_the_same_search(workspace):
    def fit(evaluations, folder="run", checkpoint=None, **settings):
        module = SearchModule(NatsSize(), Landscape(), budget=Budget(evaluations), **settings)
        SearchTrainer(default_root_dir=folder, accelerator="cpu").fit(module, ckpt_path=checkpoint)

    fit(4)
    fit(6, checkpoint="last")
    with pytest.raises(UserError, match=r"model\.limits\.params"):
        fit(8, limits=Limits(params=1e5))
    with pytest.raises(UserError, match="belongs to the run"):
        fit(8, folder=None, checkpoint="run/last.ckpt")
    assert len(journal(workspace / "run")) == 6


@pytest.mark.parametrize("budget", [8, 30])
def test_failures_that_stopped_a_run_are_tried_again(config, workspace, undisturbed, monkeypatch, budget):
    with (
        monkeypatch.context() as broken,
        pytest.raises(SystemExit, match=r"failed in a row.*ZeroDivisionError"),
    ):
        broken.setattr(Landscape, "evaluate", lambda *_: 1 / 0)
        run("fit", "--config", config, "--run_dir", "run", "--model.budget.evaluations", budget)
    run("fit", "--config", config, "--run_dir", "run")
    assert outcomes(workspace / "run") == undisturbed


def test_early_stopping_waits_for_full_trainings(config, workspace):
    stopping = {
        "class_path": "EarlyStopping",
        "init_args": {"monitor": "best_fitness", "mode": "max", "patience": 1},
    }
    options = ["--model.evaluator.short", True, "--model.searcher.batch_size", 1]
    run(
        "fit", "--config", config, "--run_dir", "run", "--trainer.callbacks", json.dumps([stopping]), *options
    )
    assert [trial["epochs"] for trial in journal(workspace / "run")].count(4) >= 2


def test_a_start_by_naswt_is_charged(config, workspace, monkeypatch):
    monkeypatch.setattr("lightning_nas.searchers.base.START_SAMPLE", 8)
    data = ["--data", "CIFAR10", "--data.root", write_fake_cifar10(workspace), "--data.val_images", 100]
    run("fit", "--config", config, "--run_dir", "run", "--model.searcher.start", "naswt", *data)
    first, *others = (trial["cost_seconds"] for trial in journal(workspace / "run"))
    assert first > 4
    assert set(others) == {4}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["--model.budgett.evaluations", 3], "mean model.budget.evaluations"),
        (["--model.searcher.optimsm", 3], "optimism"),
        (["--model.searcher", "NasEaFaa"], "NasEaFa,"),
        (["--model.budget.evaluations", "many"], "model.budget.evaluations"),
        (["--model.budget.evaluations", 0], "above zero"),
        (["--model.searcher.batch_size", -1], "above zero"),
        (["--model.evaluator.table", "cifar11"], "cifar11"),
        (["--model.evaluator.table", "missing.parquet"], "missing.parquet"),
        (["--model.evaluator.short_epochs", 12], "no 12-epoch runs"),
        (["--model.evaluator", "Naswt"], "--data CIFAR10"),
        (["--model.evaluator", "Naswt", "--data", "CIFAR10", "--data.root", "nowhere"], "nowhere"),
        (["--model.limits.params", 5], "No architecture meets"),
        (["--trainer.max_steps", 5], "model.budget"),
        (["--trainer.strategy", "ddp_spawn"], "Use auto"),
        (["--trainer.callbacks", "EarlyStopping", "--trainer.callbacks.monitor", "val_loss"], "best_fitness"),
        (["--model.budget", 50], "group of settings"),
        (["--model.evaluator", "Training", "--model.evaluator.recipe", 1], "evaluator.recipe is a group"),
        (["--trainer.precision", "fp16"], "16-mixed"),
        (["--run-dir", "x"], "Did you mean run_dir"),
        (["photos.yaml"], "follows --config"),
        (["--config", ROOT / "configs/studies/baselines-cifar10.yaml"], "`study`"),
        (["--trainer.devices", 0], "devices"),
        (["--ckpt_path", "last"], "no run to continue"),
        (["--ckpt_path", "missing.ckpt"], "missing.ckpt"),
        (["--config", "missing.yaml"], "missing.yaml"),
    ],
)
def test_a_mistake_gets_one_paragraph_before_any_work(workspace, mistake, message):
    with pytest.raises(SystemExit, match=message) as exit_info:
        run("fit", "--config", QUICKSTART, *mistake)
    assert "\n" not in str(exit_info.value)
    assert not list(workspace.glob("logs/*/*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {budget: 4}", "model.budget is a group"),
        ("data: {class_path: ImageFolder, init_args: photos}", "init_args of data are not a mapping"),
    ],
)
def test_a_value_in_place_of_a_mapping_is_named(workspace, text, message):
    (workspace / "slip.yaml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        run("fit", "--config", QUICKSTART, "--config", "slip.yaml")


def test_score(workspace, capsys):
    data = ["--data.root", write_fake_cifar10(workspace), "--data.val_images", 100]
    run("score", "--space", "NatsSize", "8:8:8:8:8", "64:64:64:64:64", "--batch_size", 8, *data)
    small, large = (line.split() for line in capsys.readouterr().out.splitlines()[1:])
    assert (small[1], small[3]) == ("11,714", "8:8:8:8:8")
    assert 0 < float(small[0]) < float(large[0])
    with pytest.raises(SystemExit, match="five widths"):
        run("score", "--space", "NatsSize", "8:8:8")
