"""What a release stored opens in this one. `released/write.py` made the archive."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from helpers import ROOT, outcomes, run
from PIL import Image

import lightning_nas
from lightning_nas.spaces import NatsSize
from lightning_nas.tables import open_table


@pytest.fixture(autouse=True)
def stored(workspace):
    shutil.unpack_archive(ROOT / "tests/released/format-1.zip", workspace)


def test_a_table_opens():
    assert open_table("cifar10", NatsSize()).runs("64:64:64:64:64", 12)["val_accuracy"] == [0.82]


@pytest.mark.parametrize("name", ["table-run", "squares-run"])
@pytest.mark.parametrize("config", ["{}.yaml", "{}/config.yaml"])
def test_a_run_continues(name, config):
    before = outcomes(Path(name))
    run(
        "fit",
        "--config",
        config.format(name),
        "--run_dir",
        name,
        "--model.budget.evaluations",
        len(before) + 1,
    )
    assert outcomes(Path(name))[:-1] == before


@pytest.mark.parametrize("name", ["table-run", "photos-run"])
def test_a_run_is_reported(name, capsys):
    run("report", "--run_dir", name)
    assert json.loads(Path(name, "best.json").read_text())["architecture"] in capsys.readouterr().out


def test_a_run_on_cropped_images_is_never_mixed_with_whole_ones(monkeypatch):
    before = outcomes(Path("photos-run"))
    with pytest.raises(SystemExit, match="began it on the central square"):
        run("fit", "--config", "photos-run.yaml", "--run_dir", "photos-run", "--model.budget.evaluations", 3)
    assert outcomes(Path("photos-run")) == before
    for name in ("result.json", "model.pt", "model.onnx"):
        Path("photos-run/retrain", name).unlink()
    with pytest.raises(SystemExit, match="began it on the central square"):
        run("retrain", "--run_dir", "photos-run", "--epochs", 8)

    monkeypatch.setattr("lightning_nas.training.retrain.job.write_onnx", lambda model, path: path.touch())
    run("retrain", "--run_dir", "photos-run", "--epochs", 1, "--output_dir", "anew")
    assert lightning_nas.load("anew/model.pt").view.resize == "stretch"


def test_a_finished_training_is_handed_over(capsys):
    run("retrain", "--run_dir", "photos-run", "--epochs", 8)
    assert "100.00% accuracy" in capsys.readouterr().out


def test_a_model_predicts_as_it_did():
    expected = json.loads(Path("predictions.json").read_text())
    model, seen = lightning_nas.load("photos-run/retrain/model.pt"), []
    model.register_forward_hook(lambda *given: seen.append(given[-1].tolist()))
    assert model.predict(sorted(Path("new").iterdir())) == expected["classes"]
    model(torch.from_numpy(np.array(Image.open("new/wide.jpg")))[None])
    np.testing.assert_allclose(np.vstack(seen), expected["files"] + expected["bytes"], atol=1e-4)


def test_a_study_is_reported_and_extended(capsys):
    before = pq.read_table("study/trials.parquet")
    run("study", "--config", "study.yaml", "--run_dir", "study", "--seeds", 3, "--workers", 1)
    assert "changed" not in capsys.readouterr().out
    after = pq.read_table("study/trials.parquet").select(before.column_names).to_pylist()
    assert [row for row in after if row["seed"] < 2] == before.to_pylist()
    assert len(after) == 2 * 3 * 8
