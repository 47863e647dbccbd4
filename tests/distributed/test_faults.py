"""A fault loses nothing finished, hangs nothing, and the continued run equals an undisturbed one."""

import errno
import gc
import itertools
import os
import random
import signal
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from helpers import (
    TINY_TRAINING,
    journal,
    outcomes,
    run,
    undisturbed_run,
    wait_for_lines,
    write_landscape_config,
)
from processes import Command, slurm_tasks, wait_until

from lightning_nas.distributed import heartbeat
from lightning_nas.engine import loop
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.export.latency import onnx_runtime_latency
from lightning_nas.storage import recorder
from lightning_nas.storage.journal import Journal
from lightning_nas.training.candidate import Candidate

TRIALS = Path("run/trials.jsonl")


@pytest.fixture
def fit(workspace):
    config = write_landscape_config(workspace)
    yield ["fit", "--config", config, "--run_dir", "run"]
    Command.kill_the_rest()


def stored():
    return TRIALS.read_text().rpartition("\n")[0] if TRIALS.exists() else ""


def assert_continues(fit):
    kept = stored()
    assert kept.count("\n") < 29, "the run had already finished"
    run(*fit)
    assert stored().startswith(kept)
    assert outcomes(TRIALS.parent) == outcomes(undisturbed_run())


def write_at_every_chance():
    loop.CHECKPOINT_SECONDS = recorder.MANIFEST_SECONDS = 0


def die_at(operation):
    """SIGKILL this process as it opens, makes or renames a file of the run for the nth time."""
    write_at_every_chance()
    left = [operation]

    def count(event, arguments):
        if event.startswith(("open", "os.")) and any(str(each).startswith("run") for each in arguments[:1]):
            left[0] -= 1
            if not left[0]:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


def test_sigkill_at_random_moments(fit):
    rng, kept = random.Random(0), ""
    for operation in sorted(rng.sample(range(1, 20), 6)):  # while the folder is being set up
        assert Command(*fit, before=partial(die_at, operation)).status() == -signal.SIGKILL
    for _ in range(4):
        command = Command(*fit, before=write_at_every_chance)
        wait_until(lambda: "Folder:" in command.output)  # noqa: B023
        time.sleep(rng.uniform(0, 0.4))
        command.signal(signal.SIGKILL)
        assert command.status() == -signal.SIGKILL, command.output
        assert stored().startswith(kept)
        kept = stored()
    assert_continues(fit)


@pytest.mark.parametrize(("number", "devices"), [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGINT, 2)])
def test_a_signal_stops_the_run_in_order(fit, number, devices):
    command = Command(*fit, "--trainer.devices", devices)
    wait_for_lines(TRIALS, 9)
    command.signal(number)
    assert command.status() == 128 + number, command.output
    assert "Traceback" not in command.output
    assert command.output.count("Continue") == 1
    assert_continues(fit)


def test_sigterm_to_one_rank_stops_all(fit):
    tasks = slurm_tasks(*fit)
    wait_for_lines(TRIALS, 9)
    tasks[1].signal(signal.SIGTERM)
    assert [task.status() for task in tasks] == [143, 143]
    assert_continues(fit)


@pytest.mark.parametrize(("rank", "trials"), [(0, 1), (0, 9), (1, 9)])
def test_a_killed_rank_leaves_no_orphan(fit, rank, trials):
    """At the first trial, rank 1 is still importing."""
    command = Command(*fit, "--trainer.devices", 2)
    wait_for_lines(TRIALS, trials)
    [child] = psutil.Process(command.pid).children()
    os.kill([command.pid, child.pid][rank], signal.SIGKILL)
    assert command.status() == -signal.SIGKILL
    assert rank == 0 or f"PID {child.pid} terminated" in command.output
    assert "Traceback" not in command.output
    assert_continues(fit)


def be_impatient():
    heartbeat.SILENCE_SECONDS = 2


@pytest.mark.parametrize(("rank", "number"), [(0, signal.SIGKILL), (0, signal.SIGSTOP), (1, signal.SIGKILL)])
def test_a_dead_or_frozen_machine_is_noticed(fit, rank, number):
    tasks = slurm_tasks(*fit, before=be_impatient)
    wait_for_lines(TRIALS, 9)
    (lost := tasks.pop(rank)).signal(number)
    assert tasks[0].status() == 1
    lost.signal(signal.SIGKILL)
    lost.status()
    assert f"rank {rank}" in tasks[0].output.splitlines()[-1]
    assert "Traceback" not in tasks[0].output
    assert_continues(fit)


def test_a_torn_last_line(fit):
    run(*fit, "--model.budget.evaluations", 13)
    os.truncate(TRIALS, TRIALS.stat().st_size - 20)
    assert_continues(fit)


@pytest.mark.parametrize("damage", ["emptied", "cut short", "a gene changed"])
def test_a_damaged_checkpoint(fit, damage, caplog):
    run(*fit, "--model.budget.evaluations", 13)
    content = (checkpoint := Path("run/last.ckpt")).read_bytes()
    genomes = torch.load(checkpoint, weights_only=True)["loops"]["fit_loop"]["state_dict"]["search"][
        "genomes"
    ]
    changed = content.replace(genomes.numpy().tobytes(), (genomes + 9).numpy().tobytes())
    checkpoint.write_bytes({"emptied": b"", "cut short": content[:-100], "a gene changed": changed}[damage])
    assert_continues(fit)
    assert "is damaged" in caplog.text


def fill_disk_for(name):
    """From the sixth trial on, writing a file of this name finds no space."""
    write_at_every_chance()
    append, full = Journal.append, []

    def refuse(event, arguments):
        if full and event in ("open", "os.rename") and name in str(arguments[:2]):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def append_until_full(self, record):
        if record["index"] == 5:
            full.append(True)
            if name == self.path.name:  # which is already open
                os.dup2(os.open("/dev/full", os.O_WRONLY), self._file.fileno())
        append(self, record)

    Journal.append = append_until_full
    sys.addaudithook(refuse)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", ["trials.jsonl", "last.ckpt", "run.json", "tfevents"])
def test_a_full_disk(fit, name, ranks):
    before = partial(fill_disk_for, name)
    for task in slurm_tasks(*fit, before=before) if ranks == 2 else [Command(*fit, before=before)]:
        assert task.status() == 1, task.output
        assert "The disk is full" in task.output.splitlines()[-1]
        assert "Traceback" not in task.output
    assert_continues(fit)


def test_a_second_process_is_refused_and_does_no_harm(fit):
    first = Command(*fit)
    wait_for_lines(TRIALS, 3)
    first.signal(signal.SIGSTOP)
    with pytest.raises(SystemExit, match="Another process"):
        run(*fit)
    first.signal(signal.SIGCONT)
    assert first.status() == 0
    assert outcomes(TRIALS.parent) == outcomes(undisturbed_run())


def out_of_memory(loss):
    raise torch.OutOfMemoryError("out of memory")


@pytest.mark.parametrize(
    ("fault", "reason"), [(out_of_memory, "memory"), (lambda loss: loss * torch.nan, "diverged")]
)
def test_a_candidate_fails_alone(workspace, monkeypatch, fault, reason):
    def fail_the_second(*arguments, step=Candidate.training_step):
        loss = step(*arguments)
        return fault(loss) if len(journal(TRIALS.parent)) == 1 else loss

    run(*TINY_TRAINING, "--model.budget.evaluations", 3, "--run_dir", "undisturbed")
    monkeypatch.setattr(Candidate, "training_step", fail_the_second)
    run(*TINY_TRAINING, "--model.budget.evaluations", 3)
    failed = journal(TRIALS.parent)[1]
    assert (failed["status"], failed["fitness"]) == ("failed", None)
    assert reason in failed["error"]
    assert outcomes(TRIALS.parent)[::2] == outcomes(workspace / "undisturbed")[::2]


class Gauge(SearchCallback):
    """Prints what the process holds after 300 and after 1,000 candidates."""

    def on_search_start(self, trainer, search):
        self.trainer = trainer

    def on_generation_end(self, search, trials):
        if len(search.trials) in (300, 1000):
            process, store = psutil.Process(), self.trainer.fit_loop.heartbeat.store
            networks = sum(type(each) is Candidate for each in gc.get_objects())
            print("\nGauge", process.memory_info().rss >> 20, process.num_fds(), store.num_keys(), networks)


CANDIDATES = itertools.count()


def sampled_latency(network, image):
    """Every tenth candidate goes through ONNX Runtime, which would otherwise double the test's time."""
    return 1.0 if next(CANDIDATES) % 10 else onnx_runtime_latency(network, image)


def test_memory_files_and_keys_stay_flat_over_1000_candidates(fit):
    command = Command(
        *TINY_TRAINING,
        "--model.budget.evaluations",
        1000,
        "--trainer.callbacks",
        "test_faults.Gauge",
        "--model.limits.latency_function",
        "test_faults.sampled_latency",
    )
    assert command.status(patience=600) == 0, command.output
    assert [trial["status"] for trial in journal(TRIALS.parent)] == ["ok"] * 1000
    lines = [line.split()[1:] for line in command.output.splitlines() if line.startswith("Gauge")]
    (megabytes, files, keys, _), late = ([int(number) for number in line] for line in lines)
    assert late[0] < megabytes + 15
    assert late[1] <= files + 1  # TensorBoard opens its file for each write
    assert late[2] <= keys + 4  # one generation's jobs may be under way
    assert late[3] == 0
