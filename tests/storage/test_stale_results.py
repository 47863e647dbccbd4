"""No command continues, reports or hands over a result that its inputs no longer give."""

import ast
import errno
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import Landscape, forget_modules_in, journal, new_search, run, write_config
from PIL import Image
from test_retrain import CELL, SPACE, interrupted, stored

from lightning_nas.cli.locations import searched_space
from lightning_nas.data import ImageFolder
from lightning_nas.engine.winner import stored_winner
from lightning_nas.evaluators import Result
from lightning_nas.searchers import GuidedEvolution, RandomSearch
from lightning_nas.spaces import NatsSize, NatsTopology
from lightning_nas.storage.run_folder import RunFolder
from lightning_nas.storage.settings import setting_change
from lightning_nas.task import Task
from lightning_nas.training.retrain.full_training import FullTraining

OWN_CODE = """
import os
import torch
from pytorch_lightning import LightningDataModule
from lightning_nas.evaluators import Evaluator, Result
from lightning_nas.searchers import Searcher

class Operation(torch.nn.Conv2d):
    def __init__(self, channels):
        super().__init__(channels, channels, kernel_size=1, padding="same")

class Measure(Evaluator):
    def evaluate(self, architecture, epochs, seed):
        return Result(sum(architecture.genes) / 2)

class Sampler(Searcher):
    def ask(self):
        return self.problem.sample(3)

class Noise(LightningDataModule):
    num_classes = 2

    def __init__(self, data_dir: str = "images"):
        super().__init__()
        self.data_dir = data_dir

    def train_dataloader(self):
        return [(torch.randn(4, 1, 8, 8), torch.arange(4) % 2)] * len(os.listdir(self.data_dir))

    val_dataloader = train_dataloader
"""
EDITS = {
    "Operation": ("kernel_size=1", "kernel_size=5"),
    "Measure": ("/ 2", "/ 4"),
    "Sampler": ("sample(3)", "sample(4)"),
    "Noise": ("randn", "rand"),
}
OWN_MODEL = {
    "space": {
        "class_path": "CellSpace",
        "init_args": {"operations": ["skip", "own.Operation"], "nodes": 3, "width": 2, "cells_per_stage": 1},
    },
    "searcher": "own.Sampler",
    "evaluator": "own.Measure",
    "budget": {"evaluations": 2},
}
OWN_DATA = {"class_path": "own.Noise", "init_args": {"data_dir": "images"}}
IMAGES = {"class_path": "ImageFolder", "init_args": {"root": "images", "batch_size": 8}}
MODEL = {"space": SPACE, "searcher": "RandomSearch", "evaluator": "helpers.Landscape"}
FIT = ("fit", "--config", "search.yaml", "--run_dir", "run")
STUDY = ("study", "--config", "study.yaml", "--run_dir", "study")
RETRAIN = ("retrain", "--run_dir", "run", "--epochs", 1)


@pytest.fixture(autouse=True)
def project(workspace, monkeypatch):
    """Two classes of images and a module of one's own. The slow export and figures are left out."""
    monkeypatch.setattr("lightning_nas.training.retrain.job.write_onnx", lambda model, path: path.touch())
    monkeypatch.setattr(
        "lightning_nas.reports.report.write_report", lambda rows, facts, *_: (facts, winner(rows))
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (workspace / "own.py").write_text(OWN_CODE)
    add_class("a")
    add_class("b")
    configure(MODEL | {"budget": {"evaluations": 2}}, IMAGES)
    yield
    forget_modules_in(workspace)


def winner(rows):
    return rows["best"][-1].as_py()


def add_class(name):
    Path("images", name).mkdir(parents=True)
    for index, pixels in enumerate(np.random.default_rng(ord(name)).integers(256, size=(12, 8, 8, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(f"images/{name}/{index}.png")


def configure(model, data=None):
    write_config(Path(), model=model, data=data, trainer={"accelerator": "cpu", "devices": 1})
    write_config(Path(), "study.yaml", model=model, data=data, seeds=1, workers=1, methods={"only": {}})


def edit(name):
    Path("own.py").write_text(OWN_CODE.replace(*EDITS[name]))
    forget_modules_in(Path.cwd())


def change_json(path, change):
    content = stored(Path(path))
    change(content)
    Path(path).write_text(json.dumps(content))


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).iterdir()}


def write_table(dataset):
    space = NatsSize()
    texts = [space.architecture(genome).text for genome in np.indices(space.choices).reshape(5, -1).T]
    rows = pa.table({"architecture": texts, "epochs": [1] * len(texts), "repeat": [0] * len(texts)})
    rows = rows.append_column("val_accuracy", [np.linspace(0, 1, len(texts))])
    pq.write_table(rows.replace_schema_metadata({"space": space.name, "dataset": dataset}), "runs.parquet")
    evaluator = {"class_path": "TableLookup", "init_args": {"table": "runs.parquet"}}
    return MODEL | {"space": "NatsSize", "evaluator": evaluator, "budget": {"evaluations": 3}}


# The winner


@pytest.mark.parametrize("searcher", ["RandomSearch", "GuidedEvolution"])
def test_a_killed_search_has_the_winner_of_its_journal(workspace, capsys, searcher):
    configure(MODEL | {"searcher": searcher, "budget": {"evaluations": 2}}, IMAGES)
    run(*FIT)
    stale = stored(best := workspace / "run/best.json")
    run(*FIT, "--model.budget.evaluations", 25)
    wanted = stored(best)["architecture"]
    assert wanted != stale["architecture"]
    best.write_text(json.dumps(stale | {"evaluations": 25}))
    capsys.readouterr()
    run("report", "--run_dir", "run")
    assert wanted in capsys.readouterr().out
    run(*RETRAIN)
    assert stored(workspace / "run/retrain/result.json")["architecture"] == wanted
    folder = RunFolder("run")
    for spoil in (lambda: best.write_text("{"), best.unlink):
        spoil()
        assert stored_winner(folder, folder.trials.trials(), searched_space(folder)).architecture == wanted


def test_an_extended_search_leaves_no_outdated_best_json(workspace, monkeypatch):
    run(*FIT)
    present = []
    monkeypatch.setattr(
        Landscape, "evaluate", lambda *_: Result(present.append(Path("run/best.json").exists()))
    )
    run(*FIT, "--model.budget.evaluations", 4)
    assert present == [True, False]


@pytest.mark.parametrize("searcher", [RandomSearch, GuidedEvolution])
def test_a_tie_goes_to_the_smaller_network(workspace, monkeypatch, capsys, searcher):
    monkeypatch.setattr(Landscape, "evaluate", lambda *_: Result(1.0))
    search = new_search(NatsSize(), searcher(start="largest"), evaluations=25)
    found = search.run()
    smallest = search.seen[search.problem.sizes(search.problem.history.genomes)[:, 0].argmin()]
    assert found == search.fittest == smallest != search.seen[0]

    named = {"class_path": searcher.__name__, "init_args": {"start": "largest"}}
    configure(MODEL | {"space": "NatsSize", "searcher": named, "budget": {"evaluations": 25}})
    run(*FIT)
    assert stored(workspace / "run/best.json")["architecture"] == smallest.architecture
    (workspace / "run/best.json").unlink()
    for command in (("report", "--run_dir", "run"), STUDY):
        capsys.readouterr()
        run(*command)
        assert smallest.architecture in capsys.readouterr().out


def test_a_search_without_a_winner_fails(monkeypatch):
    with pytest.raises(SystemExit, match="No evaluation finished"):
        run(*STUDY, "--model.budget.wall_time", 1e-9)
    monkeypatch.setattr(Landscape, "evaluate", lambda *_: Result(None))
    with pytest.raises(SystemExit, match="has no winner"):
        run(*FIT)


# Retraining


def test_a_finished_training_is_handed_over_only_for_the_same_request(capsys):
    run(*FIT)
    run(*RETRAIN)
    before = files_in("run/retrain")
    for options, cause in [
        (RETRAIN[:3], r"epochs was 1 and is now None.*--output_dir \S*retrain-2"),
        ((*RETRAIN, "--wall_time", 60), "wall_time was None"),
        ((*RETRAIN, "--architecture", CELL), "architecture was"),
        ((*RETRAIN, "--model.limits.params", 10), "model.limits.params allows 10 parameters"),
        ((*RETRAIN, "--model.limits.latency_ms", 1e-9), "model.limits.latency_ms allows"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            run(*options)
    run(*RETRAIN, "--model.limits.params", 1e6)
    assert "within the limit of 1,000,000 parameters" in capsys.readouterr().out
    run(*FIT, "--model.budget.evaluations", 25)
    with pytest.raises(SystemExit, match="architecture was"):
        run(*RETRAIN)
    assert files_in("run/retrain") == before


def test_a_finished_training_notices_other_images_and_classes():
    retrain = ("retrain", "--config", "search.yaml", "--architecture", CELL, "--epochs", 1)
    run(*retrain)
    Image.open("images/a/0.png").rotate(90).point(lambda value: 255 - value).save("images/a/0.png")
    with pytest.raises(SystemExit, match="fingerprint has changed"):
        run(*retrain)
    add_class("c")
    with pytest.raises(SystemExit, match="list of classes was"):
        run(*retrain)


def test_an_interrupted_training_keeps_to_its_length(monkeypatch):
    run(*FIT)
    interrupted(monkeypatch, [*RETRAIN, "--epochs", 3])
    with pytest.raises(SystemExit, match="epochs was 3 and is now None"):
        run(*RETRAIN[:3])


@pytest.mark.parametrize("limit", ["params", "flops", "latency_ms"])
def test_a_broken_limit_is_found_before_the_training(monkeypatch, limit):
    run(*FIT)
    monkeypatch.delattr(FullTraining, "plan")
    with pytest.raises(SystemExit, match=rf"model\.limits\.{limit} allows.*Nothing was trained"):
        run(*RETRAIN, f"--model.limits.{limit}", 1e-9)


def test_the_winner_keeps_the_latency_that_the_search_measured(workspace, monkeypatch):
    monkeypatch.setattr("lightning_nas.engine.limits.Limits.measure_latency", lambda *_: 1.0)
    run(*FIT, "--model.limits.latency_ms", 1)
    monkeypatch.setattr("lightning_nas.engine.limits.Limits.measure_latency", lambda *_: 1.1)
    with pytest.raises(SystemExit, match=r"1\.1 ms"):
        run(*RETRAIN, "--model.space.width", 8)
    run(*RETRAIN)
    assert stored(workspace / "run/retrain/result.json")["latency_ms"] == 1


# Edited code and settings


@pytest.mark.parametrize("name", EDITS)
def test_edited_code_stops_a_run_and_a_study(capsys, name):
    configure(OWN_MODEL, OWN_DATA)
    for command in (FIT, STUDY):
        run(*command)
    edit(name)
    for command in (FIT, STUDY):
        with pytest.raises(SystemExit, match=f"source of {name} has changed"):
            run(*command)
        run("report", "--run_dir", command[-1])
        assert "'source_changed': True" in capsys.readouterr().out


def test_edited_code_stops_a_training(monkeypatch):
    configure(OWN_MODEL, OWN_DATA)
    run(*FIT)
    interrupted(monkeypatch, retrain := [*RETRAIN, "--epochs", 3])
    architecture = stored(Path("run/best.json"))["architecture"]
    for name, options in [("Noise", []), ("Operation", []), ("Operation", ["--architecture", architecture])]:
        edit(name)
        with pytest.raises(SystemExit, match=f"source of {name} has changed"):
            run(*retrain, *options)
    edit("Measure")
    run(*retrain)


def test_code_that_only_ever_failed_may_be_mended(workspace):
    configure(OWN_MODEL)
    Path("own.py").write_text(OWN_CODE.replace("/ 2", "/ 0"))
    with pytest.raises(SystemExit, match="failed in a row"):
        run(*FIT)
    edit("Measure")
    run(*FIT)
    assert [trial["status"] for trial in journal(workspace / "run")] == ["ok", "ok"]


def test_a_study_of_format_1_continues_until_the_users_code_changes(capsys):
    def as_format_1(manifest):
        own = hashlib.sha256(ast.unparse(ast.parse(OWN_CODE)).encode()).hexdigest()[:16]
        sources = {"lightning_nas.searchers.base": "0", "lightning_nas.gone": "0", "own": own}
        manifest |= {"format_version": 1, "sources": sources}
        manifest.pop("code", None)

    configure(OWN_MODEL)
    run(*STUDY)
    change_json("study/methods/only/method.json", as_format_1)
    run("report", "--run_dir", "study")
    run(*STUDY)
    assert "'source_changed': True" not in capsys.readouterr().out
    change_json("study/methods/only/method.json", as_format_1)
    edit("Sampler")
    with pytest.raises(SystemExit, match="source of own has changed"):
        run(*STUDY)


def test_a_setting_that_a_run_lacks_counts_as_its_default():
    def as_format_1(manifest):
        manifest["format_version"] = 1
        manifest["config"]["data.flip"] = True
        for name in ("data.labels", "data.shift", "model.searcher.batch_size"):
            del manifest["config"][name]
        del manifest["code"], manifest["working_directories"]

    run(*FIT)
    change_json("run/run.json", as_format_1)
    for name, value in {"data.shift": 2, "model.searcher.batch_size": 3, "data.flip": False}.items():
        with pytest.raises(SystemExit, match=f"{name} was .* and is now {value}"):
            run(*FIT, f"--{name}", value)
    run(*FIT, "--model.budget.evaluations", 3)
    assert len(journal(Path("run"))) == 3
    assert "flip: true" in Path("run/config.yaml").read_text()


def test_in_python_only_a_constructors_arguments_are_settings():
    def change(before, now):
        return setting_change(before, now, {"data": ImageFolder("images")}, 2, from_config=False)

    assert not change({"data.cache": 1}, {"data.split_seed": 0, "data.labels": "moved.csv"})
    assert change({}, {"data.split_seed": 1}) == "data.split_seed was 0 and is now 1"
    assert change({"data.split_seed": 1}, {}) == "data.split_seed was 1 and is now 0"


# Tables


def test_a_table_search_applies_limits_to_the_configs_images(workspace):
    model = {"space": "NatsTopology", "evaluator": "TableLookup", "budget": {"evaluations": 4}}
    configure(model | {"limits": {"params": 4e5}}, IMAGES)
    run(*FIT, "--data.image_size", 128)
    space, task = NatsTopology(), Task(2, 3, 128)
    sizes = {
        trial["architecture"]: space.sizes(np.array([space.parse(trial["architecture"]).genes]), task)[0, 0]
        for trial in journal(workspace / "run")
    }
    best = stored(workspace / "run/best.json")
    assert best["params"] == sizes[best["architecture"]] <= max(sizes.values()) <= 4e5
    add_class("c")
    with pytest.raises(SystemExit, match="to 2 classes' and is now '3x128x128 to 3 classes"):
        run(*FIT, "--data.image_size", 128)


def test_an_unknown_data_set_is_given_no_shape(workspace, capsys):
    configure(write_table("flowers"))
    with pytest.raises(SystemExit, match=r"classes of flowers.*--data"):
        run(*FIT, "--model.limits.params", 1e5)
    run(*FIT)
    assert stored(workspace / "run/best.json")["params"] is None
    assert "M parameters" not in capsys.readouterr().out
    run(*STUDY)
    assert np.isnan(pq.read_table("study/trials.parquet")["params"]).all()


# Other folders


def go_elsewhere(workspace, monkeypatch):
    forget_modules_in(workspace)
    sys.path[:] = [folder for folder in sys.path if folder != str(workspace)]
    (workspace / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")


@pytest.mark.parametrize("labels", [None, "labels.csv", "images/labels.csv", "own"])
def test_a_run_is_taken_up_from_another_folder(workspace, monkeypatch, labels):
    data = OWN_DATA if labels == "own" else IMAGES
    if str(labels).endswith(".csv"):
        rows = [f"{name}/{index}.png,{index % 2}" for name in "ab" for index in range(12)]
        Path(labels).write_text("\n".join(["path,label", *rows]))
        data = IMAGES | {"init_args": IMAGES["init_args"] | {"labels": "labels.csv"}}
    configure(OWN_MODEL, data)
    run(*FIT)
    go_elsewhere(workspace, monkeypatch)
    run("report", "--run_dir", "../run")
    for config, evaluations in (("../run/config.yaml", 3), ("../search.yaml", 4)):
        run("fit", "--config", config, "--run_dir", "../run", "--model.budget.evaluations", evaluations)
    assert len(journal(workspace / "run")) == 4
    moved = (
        ["--data.root", shutil.move(workspace / "images", "moved")] if labels == "images/labels.csv" else []
    )
    run("retrain", "--run_dir", "../run", "--epochs", 1, *moved)
    assert (workspace / "run/retrain/model.pt").exists()


def test_a_table_is_found_from_another_folder(workspace, monkeypatch):
    configure(write_table("cifar10") | {"searcher": "own.Sampler"})
    run(*FIT)
    run(*STUDY)
    go_elsewhere(workspace, monkeypatch)
    for command, folder in (("study", "../study"), ("fit", "../run")):
        run(
            command, "--config", f"{folder}/config.yaml", "--run_dir", folder, "--model.budget.evaluations", 5
        )
    assert len(journal(workspace / "run")) == len(pq.read_table("../study/trials.parquet")) == 5


def test_a_project_may_move_as_a_whole(workspace, monkeypatch):
    configure(OWN_MODEL, OWN_DATA)
    run(*FIT)
    go_elsewhere(workspace, monkeypatch)
    for name in ("run", "images", "own.py"):
        shutil.move(workspace / name, name)
    run("fit", "--config", "run/config.yaml", "--run_dir", "run", "--model.budget.evaluations", 3)
    assert len(journal(Path("run"))) == 3


# A full disk


@pytest.mark.parametrize(
    ("command", "name"),
    [(RETRAIN, "training.ckpt"), (RETRAIN, "result.json"), (STUDY, "0.parquet"), (STUDY, "trials.parquet")],
)
def test_a_full_disk_is_explained_and_loses_nothing(monkeypatch, command, name):
    def replace(path, target, replace=Path.replace):
        if target.name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    run(*FIT)
    with monkeypatch.context() as full, pytest.raises(SystemExit, match=r"The disk is full.*Make room"):
        full.setattr(Path, "replace", replace)
        run(*command)
    run(*command)
    assert list(Path().rglob(name))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_report_explains_a_full_disk(monkeypatch):
    run(*FIT)
    monkeypatch.setattr(
        "lightning_nas.reports.report.write_report", lambda *_: Path("/dev/full").write_text("x")
    )
    with pytest.raises(SystemExit, match="The disk is full"):
        run("report", "--run_dir", "run")
