"""Latencies within a search, and from there to `retrain`."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import run, write_config
from torch import nn

from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.errors import UserError
from lightning_nas.export.latency import DEVICE, FUNCTION, ONNX_RUNTIME, PYTORCH
from lightning_nas.networks.size import measure_size
from lightning_nas.spaces import NatsTopology
from lightning_nas.storage.journal import Journal
from lightning_nas.storage.run_folder import write_manifest
from lightning_nas.task import Task
from lightning_nas.training.retrain.limits import measure_limits, searched_latency

SPACE, TASK = NatsTopology(width=4, cells_per_stage=1), Task(image_size=8)
GENOMES = np.unique(SPACE.prune(SPACE.sample(40, np.random.default_rng(0))), axis=0)
FIRST = SPACE.architecture(GENOMES[0])


def by_work(network, image):
    pools = sum(isinstance(module, nn.AvgPool2d) for module in network.modules())
    return measure_size(network, TASK)[1] / 1e4 + pools


def checker_of(journal, **limits):
    checker = LimitChecker(Limits(**limits), SPACE, TASK)
    checker.store_in(journal)
    return checker


@pytest.fixture
def journal(tmp_path):
    yield (journal := Journal(tmp_path / "latencies.jsonl"))
    journal.close()


def test_a_latency_is_from_onnx_runtime_and_is_never_retaken(journal):
    latency = checker_of(journal).latency(GENOMES[0])
    assert checker_of(journal).latency(GENOMES[0]) == latency > 0
    assert journal.read() == [
        {"architecture": FIRST.text, "latency_ms": latency, "latency_method": ONNX_RUNTIME}
    ]


def test_measuring_neither_draws_from_torchs_generator_nor_rewinds_it(journal, monkeypatch):
    """As if another thread, in a training, drew a number in the middle of the measurement."""
    meanwhile = []
    monkeypatch.setattr(
        "lightning_nas.export.latency.session_latency", lambda *_: meanwhile.append(torch.rand(1)) or 1
    )
    torch.manual_seed(3)
    expected = [torch.rand(1), torch.rand(1)]
    torch.manual_seed(3)
    checker_of(journal).latency(GENOMES[0])
    assert [*meanwhile, torch.rand(1)] == expected


def test_estimates_learn_what_the_parts_of_a_network_take(journal):
    checker = checker_of(journal, latency_function=by_work)
    assert (checker.estimated_latency(GENOMES) > 0).all()
    measured = [checker.latency(genome) for genome in GENOMES[::2]]
    assert checker.estimated_latency(GENOMES[::2]).tolist() == measured
    estimates = checker.estimated_latency(GENOMES[1::2])
    assert len(journal.read()) == len(measured)
    assert estimates == pytest.approx([checker.latency(genome) for genome in GENOMES[1::2]], rel=0.03)


def test_one_measurement_is_scaled_by_flops(journal):
    checker = checker_of(journal, latency_function=lambda *_: 3)
    checker.latency(GENOMES[0])
    _, flops = SPACE.sizes(GENOMES, TASK).T
    assert checker.estimated_latency(GENOMES) == pytest.approx(3 * flops / flops[0])


def test_a_continued_run_estimates_as_it_did_the_first_time(journal):
    def estimates():
        checker = checker_of(journal, latency_function=lambda *_: np.random.default_rng().uniform(1, 2))
        for genome in GENOMES[:8]:
            yield checker.estimated_latency(GENOMES).tolist()
            checker.latency(genome)

    assert list(estimates()) == list(estimates())


def test_a_run_that_began_in_eager_pytorch_goes_on_there(journal, monkeypatch):
    def pytorch_latency(network, image):
        return 9.0

    monkeypatch.setattr("lightning_nas.engine.limits.pytorch_latency", pytorch_latency)
    journal.append({"architecture": FIRST.text, "latency_ms": 7.0})
    for count in (2, 3):
        checker = checker_of(journal, latency_ms=100)
        assert [checker.latency(genome) for genome in GENOMES[:count]] == [7, 9, 9][:count]
    assert [record.get("latency_method") for record in journal.read()] == [None, PYTORCH, PYTORCH]


LIMITED = {
    "space": "NatsTopology",
    "evaluator": "TableLookup",
    "budget": {"evaluations": 2},
    "limits": {"latency_ms": 5},
}


@pytest.fixture
def measured(monkeypatch):
    """The method of each measurement, which all give 1 ms."""
    methods = []
    monkeypatch.setattr(
        Limits, "measure_latency", lambda self, *_: methods.append(self.latency_method) or 1.0
    )
    monkeypatch.setattr("lightning_nas.reports.report.write_report", lambda *_: "")
    return methods


def test_a_continued_run_measures_nothing_again(workspace, measured):
    fit = "fit", "--config", write_config(workspace, model=LIMITED), "--run_dir", "run"
    with pytest.raises(SystemExit, match="fastest of the smallest"):
        run(*fit, "--model.limits.latency_ms", 0.5)
    assert not (workspace / "run/latencies.jsonl").exists()
    run(*fit)
    measured.clear()
    run(*fit)
    assert measured == []


def test_a_study_that_began_in_eager_pytorch_measures_new_methods_there(workspace, measured):
    config = write_config(workspace, model=LIMITED, methods={"old": {}, "new": {}}, seeds=1, run_dir="study")
    with pytest.raises(SystemExit, match="fastest of the smallest"):
        run("study", "--config", config, "--model.limits.latency_ms", 0.5)
    run("study", "--config", config, "--only", "old")
    stored = Journal(workspace / "study/methods/old/latencies.jsonl")
    format_1 = [{"architecture": each["architecture"], "latency_ms": 1} for each in stored.read()]
    stored.path.write_text("".join(f"{json.dumps(each)}\n" for each in format_1))
    for rerun, method in [([], PYTORCH), (["old"], PYTORCH), (["old", "new"], ONNX_RUNTIME)]:
        measured.clear()
        run("study", "--config", config, "--rerun", *rerun)
        assert set(measured) == {method}


@pytest.mark.parametrize(
    ("method", "function", "taken"), [(ONNX_RUNTIME, None, 7), (None, None, None), (None, "own.function", 7)]
)
def test_retrain_takes_a_searchs_latency_only_if_it_would_measure_alike(journal, method, function, taken):
    settings = {DEVICE: "cpu", FUNCTION: function}
    search = SimpleNamespace(manifest=journal.path.with_name("run.json"), latencies=journal)
    write_manifest(search.manifest, {"config": settings, "task": TASK._asdict()})
    journal.append({"architecture": FIRST.text, "latency_ms": 7, "latency_method": method})
    assert searched_latency(search, FIRST.text, TASK, settings) == taken


def test_a_finished_trainings_eager_latency_is_kept_and_named():
    stored = {"latency_ms": 7, "latency_device": "cpu", "latency_function": None}
    measured = measure_limits(SPACE.build_for(FIRST, TASK), TASK, Limits(latency_ms=8), stored)
    assert (measured["latency_ms"], measured["latency_method"], measured["broken_limits"]) == (7, PYTORCH, [])


def test_a_network_that_cannot_be_exported_is_trained_unless_its_latency_is_limited():
    class Bessel(nn.Module):
        def forward(self, x):
            return torch.special.bessel_j0(x)

    assert measure_limits(Bessel(), TASK, Limits(), {})["latency_method"] == PYTORCH
    with pytest.raises(UserError, match="latency_function"):
        measure_limits(Bessel(), TASK, Limits(latency_ms=1), {})
