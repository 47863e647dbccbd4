"""A search along the front from the command line: what it shows, and what `retrain` picks from it."""

import csv
import itertools
import json
from pathlib import Path

import pytest
from helpers import Landscape, journal, run, write_config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_nas import Limits
from lightning_nas.evaluators import Result
from lightning_nas.training.retrain.job import Retraining

FIT = ("fit", "--config", "search.yaml", "--run_dir", "run")
RETRAIN = ("retrain", "--run_dir", "run")


class LargerIsBetter(Landscape):
    def evaluate(self, architecture, epochs, seed):
        genes = architecture.genes
        return Result(3 * genes.count(3) + genes.count(2) + sum(genes) / 100, measures={"last": genes[-1]})


@pytest.fixture(autouse=True)
def config(workspace):
    space = {"class_path": "NatsTopology", "init_args": {"width": 4, "cells_per_stage": 1}}
    model = {"space": space, "evaluator": f"{__name__}.LargerIsBetter", "budget": {"evaluations": 10}}
    write_config(workspace, model=model, data="helpers.TinyImages", trainer={"accelerator": "cpu"})


@pytest.fixture
def jobs(monkeypatch):
    """The trainings that `retrain` would run."""
    started = []
    monkeypatch.setattr(Retraining, "run", lambda job: started.append(job))
    return started


def stored(name):
    return json.loads(Path("run", name).read_text())


def unbeaten(cost):
    points = {(trial["measures"][cost], -trial["fitness"]) for trial in journal(Path("run"))}
    return sorted(p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points))


def test_every_output_shows_the_journals_front(capsys):
    run(*FIT, "--model.minimize", "flops")
    front, summary = stored("front.json")["front"], capsys.readouterr().out
    assert [(member["flops"], -member["fitness"]) for member in front] == unbeaten("flops")
    assert all({"params", "last"} <= member.keys() and member["architecture"] in summary for member in front)
    assert front[-1]["index"] == stored("best.json")["index"]
    assert "front/picture" in EventAccumulator("run").Reload().Tags()["images"]

    Path("run/front.json").write_text("{")
    run("report", "--run_dir", "run")
    rows = csv.DictReader(Path("run/report/front.csv").read_text().splitlines())
    assert [row["architecture"] for row in rows] == [member["architecture"] for member in front]


def test_an_extended_search_leaves_no_outdated_front(monkeypatch):
    options = ("--model.minimize", "params", "--trainer.logger", "false")
    run(*FIT, *options)
    present = []
    monkeypatch.setattr(
        LargerIsBetter, "evaluate", lambda *_: Result(present.append(Path("run/front.json").exists()))
    )
    run(*FIT, *options, "--model.budget.evaluations", 11)
    assert present == [False]
    assert stored("front.json")["front"]


@pytest.mark.parametrize("minimize", ["params", "null"])
def test_retrain_picks_the_best_within_a_limit_into_a_folder_of_its_own(jobs, minimize):
    run(*FIT, "--model.minimize", minimize, "--model.searcher", "RandomSearch", "--trainer.logger", "false")
    (smallest, _), *_, (second, fitness), (largest, _) = unbeaten("params")
    for limit in (largest - 1, largest):
        run(*RETRAIN, "--model.limits.params", limit)
    trials = {trial["architecture"]: trial for trial in journal(Path("run"))}
    picked = trials[jobs[0].architecture.text]
    assert (picked["measures"]["params"], picked["fitness"]) == (second, -fitness)
    assert jobs[1].architecture.text == stored("best.json")["architecture"]
    assert [job.folder.path.name for job in jobs] == [f"retrain-params-{largest - 1}", "retrain"]

    run(*RETRAIN, "--model.limits.params", 3 * second, "--model.space.width", 8)
    assert trials[jobs[2].architecture.text]["measures"]["params"] < second
    with pytest.raises(SystemExit, match=f"smallest network.* {smallest:,} parameters, where"):
        run(*RETRAIN, "--model.limits.params", 10)


def test_a_latency_pick_is_measured_once_and_replayed(jobs, monkeypatch):
    run(*FIT)
    timings = itertools.chain([3.0, 2.0, 1.0], itertools.repeat(0.1))
    monkeypatch.setattr(Limits, "measure_latency", lambda *_: next(timings))
    for _ in range(2):
        run(*RETRAIN, "--model.limits.latency_ms", 1.5)
    third = sorted((trial["fitness"] for trial in journal(Path("run"))), reverse=True)[2]
    assert jobs[0].architecture == jobs[1].architecture
    assert LargerIsBetter().evaluate(jobs[0].architecture, 4, 0).fitness == third


def test_retrain_hands_on_the_trainers_flags(jobs):
    run(*FIT, "--trainer.gradient_clip_val", 0.5)
    logger = ("--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", "csv")
    run(
        *RETRAIN,
        *logger,
        "--trainer.callbacks+",
        "LearningRateMonitor",
        "--trainer.accumulate_grad_batches",
        2,
    )
    [job] = jobs
    options = job.config["trainer"] | job.trainer_options
    assert (options["gradient_clip_val"], options["accumulate_grad_batches"]) == (0.5, 2)
    assert [type(each).__name__ for each in (options["logger"], *options["callbacks"])] == [
        "CSVLogger",
        "LearningRateMonitor",
    ]
