import csv
import json
import os
import runpy
import shutil
import signal
from base64 import b64encode
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import ROOT, finish, run, start, write_config
from PIL import Image
from processes import slurm_tasks, wait_until
from pytorch_lightning import LightningDataModule
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import lightning_nas
from lightning_nas.errors import UserError
from lightning_nas.export.classifier import Classifier
from lightning_nas.export.onnx_file import write_onnx
from lightning_nas.reports.samples import CAPTION, GAP
from lightning_nas.spaces import CellSpace, ChoiceSpace, NasBench101, NatsSize, NatsTopology
from lightning_nas.storage.run_folder import locked
from lightning_nas.task import Task
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.retrain import job
from lightning_nas.training.retrain.results import class_table, final_test
from lightning_nas.training.retrain.schedule import Schedule

CELL = "|avg_pool_3x3~0|+|none~0|none~1|+|skip_connect~0|nor_conv_3x3~1|none~2|"
COLOURS = {"blue": (0, 0, 160), "grün": (0, 160, 0), "red": (160, 0, 0)}
SPACE = {"class_path": "NatsTopology", "init_args": {"width": 4, "cells_per_stage": 1}}


class Stripes(LightningDataModule):
    """A stock loader and a plain list, of images that are not square, and no test."""

    def train_dataloader(self):
        images = torch.randn(24, 1, 8, 12, generator=torch.Generator().manual_seed(0))
        return DataLoader(TensorDataset(images, torch.arange(24) % 2), batch_size=8, shuffle=True)

    def val_dataloader(self):
        return [self.train_dataloader().dataset[:5]]


class Doubling(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return 2 * x


class Viewing(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)


class Flattened(ChoiceSpace):
    def __init__(self):
        super().__init__({"width": [2, 3]})

    def network(self, chosen, task):
        head = nn.Linear(chosen["width"] * task.image_size**2, task.num_classes)
        return nn.Sequential(nn.Conv2d(task.channels, chosen["width"], 1), Viewing(), head)


@pytest.fixture
def config(workspace, monkeypatch):
    """A search of uneven classes that has not run. The slow ONNX export is left out."""
    monkeypatch.setattr("lightning_nas.training.retrain.job.write_onnx", lambda model, path: path.touch())
    rng = np.random.default_rng(0)
    for count, (name, colour) in zip((10, 20, 40), COLOURS.items(), strict=True):
        (workspace / "images" / name).mkdir(parents=True)
        for index in range(count):
            pixels = (rng.integers(90, size=(8, 8, 3)) + colour).astype(np.uint8)
            Image.fromarray(pixels).save(workspace / "images" / name / f"{index}.png")
    evaluator = {"class_path": "Training", "init_args": {"epochs": 1}}
    return write_config(
        workspace,
        model={
            "space": SPACE,
            "searcher": "RandomSearch",
            "evaluator": evaluator,
            "budget": {"evaluations": 1},
        },
        data={
            "class_path": "ImageFolder",
            "init_args": {"root": "images", "batch_size": 8, "train_images": 16},
        },
        trainer={"accelerator": "cpu", "devices": 1, "max_epochs": 1},
    )


def command(config, folder, *options, epochs=3):
    options = ["--epochs", epochs, *options] if epochs else options
    return ["retrain", "--config", config, "--architecture", CELL, "--output_dir", folder, *options]


def skip_onnx():
    job.write_onnx = lambda model, path: None


def stored(path):
    return json.loads(path.read_text())


def assert_same_weights(*folders):
    torch.testing.assert_close(
        *(torch.load(f"{folder}/model.pt", weights_only=True)["weights"] for folder in folders),
        rtol=0,
        atol=0,
    )


def interrupted(monkeypatch, arguments, number=signal.SIGTERM):
    step = Candidate.training_step

    def signalling(self, batch, index):
        if self.logger and self.current_epoch == index == 1:
            os.kill(os.getpid(), number)
        return step(self, batch, index)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=str(128 + number)):
        patch.setattr(Candidate, "training_step", signalling)
        run(*arguments)


def test_a_winner_becomes_a_model_that_needs_nothing_else(config, workspace, capsys, monkeypatch):
    run("fit", "--config", config, "--run_dir", "run")
    run("retrain", "--run_dir", "run", "--epochs", 8, "--model.limits.flops", 1e9)
    output, result = capsys.readouterr().out, stored(workspace / "run/retrain/result.json")
    assert result["architecture"] == stored(workspace / "run/best.json")["architecture"]
    assert "Epochs: 8, on 56 images" in output
    assert result["broken_limits"] == []
    assert "within the limit of 1,000,000,000 FLOPs" in output
    assert [(row["name"], row["images"]) for row in result["test"]["classes"]] == [
        ("blue", 1),
        ("grün", 2),
        ("red", 4),
    ]

    with monkeypatch.context() as patch:
        patch.setattr("lightning_nas.training.retrain.job.final_test", None)
        run("retrain", "--run_dir", "run", "--epochs", 8)
    assert "100.00% accuracy" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="epochs was 8 and is now 9"):
        run("retrain", "--run_dir", "run", "--epochs", 9)

    shutil.move("run/retrain/model.pt", "model.pt")
    for folder in ("run", "images"):
        shutil.rmtree(folder)
    for name, colour in COLOURS.items():
        Image.new("RGB", (50, 31), tuple(value + 45 for value in colour)).save(f"{name}.jpg")
    model = lightning_nas.load("model.pt")
    assert not any(module.training for module in model.modules())
    assert model.predict(f"{name}.jpg" for name in COLOURS) == model.class_names == list(COLOURS)
    with pytest.raises(UserError, match="uint8"):
        model(torch.zeros(1, 3, 8, 8))


def test_test_images_that_the_search_may_have_seen_are_refused(config, workspace):
    run("fit", "--config", config, "--run_dir", "run")
    retrain = ["retrain", "--run_dir", "run", "--epochs", 1]
    with pytest.raises(SystemExit, match="may have seen"):
        run(*retrain, "--data.split_seed", 1)
    run(*retrain, "--data.image_size", 12, "--output_dir", "larger")
    assert lightning_nas.load("larger/model.pt").task.image_size == 12
    (workspace / "images/red/0.png").unlink()
    with pytest.raises(SystemExit, match="may have seen"):
        run(*retrain)
    (workspace / "run/trials.jsonl").write_text("")
    with pytest.raises(SystemExit, match=r"fit --config run/config\.yaml --run_dir run"):
        run(*retrain)


def test_a_table_search_is_retrained_on_given_images(config, workspace):
    model = {"space": SPACE, "searcher": "RandomSearch", "evaluator": "helpers.Landscape"}
    table = write_config(workspace, "table.yaml", model=model | {"budget": {"evaluations": 2}})
    run("fit", "--config", table, "--run_dir", "run")
    with pytest.raises(SystemExit, match="--data"):
        run("retrain", "--run_dir", "run")
    run("retrain", "--run_dir", "run", "--epochs", 1, "--data", "ImageFolder", "--data.root", "images")
    assert stored(workspace / "run/retrain/result.json")["test"]["images"] == 7


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_continued_training_on_a_gpu_equals_an_undisturbed_one(config, monkeypatch):
    on_gpu = "--trainer.accelerator", "gpu"
    interrupted(monkeypatch, command(config, "stopped", *on_gpu))
    for folder in ("stopped", "whole"):
        run(*command(config, folder, *on_gpu))
    assert_same_weights("whole", "stopped")


def test_a_continued_training_equals_an_undisturbed_one(config, workspace, monkeypatch):
    run(*command(config, "whole"))
    for number in (signal.SIGTERM, signal.SIGINT):
        interrupted(monkeypatch, command(config, number.name), number)
        assert torch.load(f"{number.name}/training.ckpt", weights_only=True)["global_step"] == 7
    with pytest.raises(SystemExit, match=r"recipe\.momentum was 0\.9"):
        run(*command(config, "SIGTERM", "--recipe.momentum", 0.5))
    with locked(workspace / "SIGTERM"), pytest.raises(SystemExit, match="Another process"):
        run(*command(config, "SIGTERM"))
    (workspace / "SIGINT/training.ckpt").write_bytes(b"damaged")
    shutil.move("images", "moved")
    for folder in ("SIGTERM", "SIGINT"):
        run(*command(config, folder, "--data.root", "moved"))
        assert_same_weights("whole", folder)


def test_two_slurm_machines_continue_after_one_is_killed(config, workspace):
    def tasks(folder):
        arguments = command(config, folder, "--data", "test_retrain.Stripes", epochs=20)
        return slurm_tasks(*arguments, before=skip_onnx)

    first, second = tasks("killed")
    wait_until((workspace / "killed/training.ckpt").exists)
    second.signal(signal.SIGKILL)
    assert first.status() and second.status()
    for folder in ("killed", "whole"):
        assert [task.status() for task in tasks(folder)] == [0, 0]
    assert torch.load("whole/training.ckpt", weights_only=True)["global_step"] == 20 * 2
    assert_same_weights("whole", "killed")


def test_two_ranks_share_each_epoch_and_test_once(config, workspace):
    dead_edge = "|nor_conv_1x1~0|+|nor_conv_3x3~0|none~1|+|skip_connect~0|none~1|nor_conv_1x1~2|"
    process = start(*command(config, "two", "--trainer.devices", 2, "--architecture", dead_edge, epochs=12))
    output = finish(process)
    assert process.returncode == 0, output
    assert output.count("balanced accuracy, on 7 images") == 1
    assert torch.load("two/training.ckpt", weights_only=True)["global_step"] == 12 * (56 // 2 // 8)
    assert stored(workspace / "two/result.json")["test"]["accuracy"] == 1
    assert not any(word in output.lower() for word in ("warn", "torch.onnx")), output


def test_the_whole_schedule_is_fitted_into_the_searchs_wall_time(config, workspace, monkeypatch):
    planned = Schedule(steps=1400, steps_per_epoch=7, seconds_per_step=2)
    assert planned.fitted(1000, spent_seconds=100).steps == 350
    assert planned.fitted(1000, spent_seconds=2000).steps == 250
    assert planned.fitted(10_000, spent_seconds=0) == planned

    allowed, rates, schedule = [], [], Recipe.schedule
    monkeypatch.setattr(
        Schedule, "fitted", lambda self, wall, _: allowed.append(wall) or self._replace(steps=17)
    )
    monkeypatch.setattr(Recipe, "schedule", lambda *given: rates.append(schedule(*given)) or rates[-1])
    config.write_text(config.read_text().replace("evaluations: 1", "wall_time: 0:00:01"))
    interrupted(monkeypatch, command(config, "timed", epochs=None))
    run(*command(config, "timed", epochs=None))
    assert allowed == [1]
    assert torch.load("timed/training.ckpt", weights_only=True)["global_step"] == 17
    assert rates[-1] == pytest.approx(0)


def test_a_failed_export_loses_nothing(config, workspace, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="ONNX export failed: division by"):
        patch.setattr("lightning_nas.training.retrain.job.write_onnx", lambda *_: 1 / 0)
        run(*command(config, "out", epochs=1))
    shutil.rmtree("images")
    run(*command(config, "out", epochs=1))
    assert (workspace / "out/model.onnx").exists()


def test_divergence_and_strangers_files_are_refused(config, workspace):
    with pytest.raises(SystemExit, match="diverged in epoch 1"):
        run(*command(config, "out", "--recipe.learning_rate", 1e30))
    (workspace / "out/plan.json").unlink()
    (workspace / "out/model.pt").write_text("precious")
    with pytest.raises(SystemExit, match="would be overwritten"):
        run(*command(config, "out"))
    with pytest.raises(UserError, match="not a model"):
        lightning_nas.load("out/model.pt")


def test_any_data_module_works(config, workspace, capsys, monkeypatch):
    data = ["--data", "test_retrain.Stripes"]
    run(*command(config, "whole", *data))
    assert "no final test" in capsys.readouterr().out
    interrupted(monkeypatch, command(config, "continued", *data))
    monkeypatch.setattr("lightning_nas.training.retrain.job.write_onnx", write_onnx)
    run(*command(config, "continued", *data))
    assert_same_weights("whole", "continued")
    images, _ = next(iter(Stripes().train_dataloader()))
    model = lightning_nas.load("continued/model.pt")
    assert_onnx_equals(model, "continued/model.onnx", images)
    with pytest.raises(UserError, match="cannot read files"):
        model.predict("images/red/0.png")


@pytest.mark.parametrize("operation", ["conv3x3", "test_retrain.Doubling"])
def test_a_model_file_never_imports_the_users_code(config, operation):
    settings = {"operations": ["skip", operation], "nodes": 3, "width": 4, "cells_per_stage": 1}
    space = CellSpace(**settings)
    given = json.dumps({"class_path": "CellSpace", "init_args": settings})
    architecture = space.architecture(np.ones(3, dtype=int))
    run(*command(config, "out", "--model.space", given, "--architecture", architecture, epochs=1))
    if "." in operation:
        with pytest.raises(UserError, match="space=CellSpace"):
            lightning_nas.load("out/model.pt")
        with pytest.raises(UserError, match="do not fit"):
            lightning_nas.load("out/model.pt", CellSpace(**settings | {"width": 8}))
    assert lightning_nas.load("out/model.pt", space if "." in operation else None).class_names == list(
        COLOURS
    )


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_an_own_network_may_flatten_with_view(config, workspace, monkeypatch, mode):
    monkeypatch.setattr("lightning_nas.training.retrain.job.write_onnx", write_onnx)
    paths = sorted(workspace.glob("images/*/*"))
    for path in paths:
        Image.open(path).convert(mode).save(path)
    run("fit", "--config", config, "--run_dir", "run", "--model.space", "test_retrain.Flattened")
    run("retrain", "--run_dir", "run", "--epochs", 10)
    model = lightning_nas.load("run/retrain/model.pt", Flattened())
    assert model.predict(paths[-1]) == ["red"]
    pixels = torch.from_numpy(np.stack([model.read(path) for path in paths[:3]]))
    assert_onnx_equals(model, "run/retrain/model.onnx", pixels)


def test_results_by_class():
    model = Classifier(nn.Identity(), Task(num_classes=4), "abcd", None, None)
    guesses, labels = torch.tensor([0, 0, 1, 1, 3]), torch.tensor([0, 0, 0, 1, 2])
    test = final_test(model, zip(torch.eye(4)[guesses].split(2), labels.split(2), strict=True), "cpu")
    assert (test["accuracy"], test["balanced_accuracy"]) == pytest.approx((3 / 5, 5 / 9))
    rows = [(row["images"], row["recall"], row["precision"]) for row in test["classes"]]
    assert rows == [(3, 2 / 3, 1), (1, 1, 0.5), (1, 0, None), (0, None, 0)]
    assert class_table(test["classes"] * 10).splitlines()[1].split() == ["1", "0.0%", "-", "c"]


def assert_onnx_equals(model, path, *batches):
    session = onnxruntime.InferenceSession(path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == model.class_names
    for images in batches:
        [probabilities] = session.run(["probabilities"], {"images": images.numpy()})
        np.testing.assert_allclose(probabilities, model(images).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("space", "text", "size"),
    [
        (NatsTopology(4, 1), CELL, 45),
        (NasBench101(8, 1), "conv1x1,maxpool3x3:0-1,0-2,1-3,2-3", 8),
        (NatsSize(), "8:8:16:8:16", 16),
    ],
)
def test_onnx_equals_pytorch_at_any_size(space, text, size, tmp_path, capfd):
    torch.manual_seed(0)
    task = Task(3, 3, size)
    model = Classifier(space.build_for(space.parse(text), task), task, COLOURS, (90, 100, 110), (50, 60, 70))
    shapes = [(1, size, size), (3, 101, 70), (2, 5, 6)]
    batches = [torch.randint(256, (*shape, 3), dtype=torch.uint8) for shape in shapes]
    for images in batches[1:] * 10:  # so that the batch norms let differences through
        model(images)
    write_onnx(model.eval(), tmp_path / "model.onnx")
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
    assert_onnx_equals(model, tmp_path / "model.onnx", *batches)


def test_the_digits_example(workspace, capsys):
    runpy.run_path(ROOT / "examples/digits/run.py")["main"](images=150, evaluations=1, epochs=1)
    assert "onnxruntime and PyTorch agree" in capsys.readouterr().out


def test_a_search_shows_what_images_it_found(config, workspace, capsys):
    shutil.move("images/red", "images/=red")
    shutil.copy("images/blue/0.png", "images/loose.png")
    run("fit", "--config", config, "--run_dir", "run", "--data.flip", False)
    output = capsys.readouterr().out
    assert "3 classes (=red, blue, grün); 16 to train, 7 to validate, 7 kept for the test" in output
    assert "sees: the whole image, stretched to 8 x 8 pixels; colour; not mirrored" in output

    rows = list(csv.DictReader((workspace / "run/split.csv").read_text().splitlines()))
    parts = {"train": 16, "unused": 40, "val": 7, "test": 7, "unused: no label": 1}
    assert Counter(row["part"] for row in rows) == parts
    assert (rows[0]["image"], rows[0]["class"]) == ("'=red/0.png", "'=red")

    sheet = np.asarray(Image.open("run/samples.png"))
    first_tile = sheet[CAPTION : CAPTION + 64 : 8, 2 * GAP : 2 * GAP + 64 : 8]
    [shown] = [
        row for row in rows if np.array_equal(Image.open("images/" + row["image"].strip("'")), first_tile)
    ]
    assert (shown["class"], shown["part"]) == ("'=red", "train")
    assert "data/samples" in EventAccumulator("run").Reload().Tags()["images"]
    run("report", "--run_dir", "run")
    assert b64encode(Path("run/samples.png").read_bytes()) in Path("run/report/index.html").read_bytes()


def test_a_deleted_model_is_missed_and_written_again(config, workspace):
    run(*command(config, "out"))
    shutil.copytree("out", "before")
    (workspace / "out/model.pt").unlink()
    with pytest.raises(SystemExit, match=r"model\.pt is missing"):
        run(*command(config, "out"))
    (workspace / "out/result.json").unlink()
    run(*command(config, "out"))
    assert_same_weights("out", "before")
    with pytest.raises(UserError, match="is a folder"):
        lightning_nas.load("out")
    with pytest.raises(UserError, match="takes the paths"):
        lightning_nas.load("out/model.pt").predict(Image.new("RGB", (8, 8)))
