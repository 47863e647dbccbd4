"""A study on several GPUs, with their count patched and workers that run on the CPU."""

import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from helpers import Landscape, run, wait_for_lines, write_config

from lightning_nas.cli import study, study_methods
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.studies.workers import Workers

NOTES = Path("gpus.txt")


class NotesItsGpu(Landscape):
    """Cannot be pickled once it is set up. Waits until two processes have begun."""

    def setup(self, *arguments):
        super().setup(*arguments)
        self.unpicklable, self.noted = lambda: None, False

    def evaluate(self, *arguments):
        if not self.noted:
            self.noted = True
            with NOTES.open("a") as notes:
                print(os.environ["CUDA_VISIBLE_DEVICES"], file=notes)
            wait_for_lines(NOTES, 2)
        return super().evaluate(*arguments)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(study, "report_study", lambda folder: None)


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(study, "available_cores", lambda: 16)


def run_study(workspace, *options, evaluator="helpers.Landscape"):
    model = {"space": "NatsTopology", "evaluator": evaluator, "budget": {"evaluations": 6}}
    methods = {"random": {"searcher": "RandomSearch"}}
    run("study", "--config", write_config(workspace, seeds=3, model=model, methods=methods), *options)


TRAINING = ["--model.evaluator", "Training", "--data", "helpers.TinyImages"]


@pytest.mark.parametrize(
    ("options", "visible", "expected"),
    [
        ([], None, Workers(16, [])),
        (["--accelerator", "cuda"], None, Workers(3, ["0", "1", "2"])),
        (TRAINING, "4,GPU-ab,1", Workers(3, ["4", "GPU-ab", "1"])),
        ([*TRAINING, "--workers", 6], None, Workers(6, ["0", "1", "2"])),
        ([*TRAINING, "--accelerator", "cpu"], None, Workers(16, [])),
        ([*TRAINING, "--model.minimize", "latency_ms"], None, Workers(1)),
    ],
)
def test_each_gpu_gets_a_worker(workspace, monkeypatch, options, visible, expected, request):
    runner, given = standalone_runner("cpu"), []
    request.getfixturevalue("three_gpus")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(study_methods, "standalone_runner", lambda accelerator: runner)
    monkeypatch.setattr(study, "run_study", lambda *arguments: given.append(arguments[-1]))
    run_study(workspace, *options)
    assert given == [expected]


def test_spawned_workers_build_their_own_modules_and_give_the_same_trials(workspace, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    run_study(workspace, "--run_dir", "alone", "--workers", 1)
    monkeypatch.setattr(study, "_workers", lambda *_: Workers(2, ["5", "7"]))
    run_study(workspace, "--run_dir", "spread", evaluator="test_workers.NotesItsGpu")
    assert sorted(NOTES.read_text().split()) == ["5", "7"]
    for seed in range(3):
        alone, spread = (
            pq.read_table(f"{name}/methods/random/{seed}.parquet") for name in ("alone", "spread")
        )
        assert alone["fitness"] == spread["fitness"]
