"""Several ranks, and torchrun and SLURM. The machines are processes that meet on 127.0.0.1."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from helpers import (
    TINY_TRAINING,
    Landscape,
    finish,
    journal,
    outcomes,
    run,
    undisturbed_run,
    wait_for_lines,
    write_landscape_config,
)
from processes import ENVIRONMENT, Command, free_port, slurm_tasks, wait_until

from lightning_nas.distributed.cores import available_cores
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.evaluators import Result


@pytest.fixture
def fit(workspace):
    (workspace / "elsewhere").mkdir()  # the second machine does not see the first one's files
    yield ["fit", "--config", write_landscape_config(workspace)]
    Command.kill_the_rest()


def the_run_after(trials):
    wait_until(lambda: list(Path("logs/search").glob("*")))
    [run_dir] = Path("logs/search").iterdir()
    wait_for_lines(run_dir / "trials.jsonl", trials)
    return run_dir


def assert_one_undisturbed_run_on_two_ranks():
    run_dir = the_run_after(30)
    assert outcomes(run_dir) == outcomes(undisturbed_run())
    assert {trial["rank"] for trial in journal(run_dir)[-12:]} == {0, 1}
    assert not list(Path("elsewhere").glob("logs"))


def test_two_devices_give_the_same_trials(fit):
    stock = "[{class_path: ModelCheckpoint, init_args: {monitor: evaluations, mode: max}}]"
    command = Command(*fit, "--trainer.devices", 2, "--trainer.callbacks", stock)
    assert command.status() == 0, command.output
    assert_one_undisturbed_run_on_two_ranks()
    assert [path.name for path in Path().glob("logs/*/*/checkpoints/*")] == ["epoch=7-step=8.ckpt"]
    assert command.output.count("Stopped") == 1
    assert "warn" not in command.output.lower()


def test_real_training_is_the_same_on_two_ranks(fit):
    arguments = [*TINY_TRAINING, "--model.searcher.batch_size", 4, "--model.budget.evaluations", 12]
    commands = [Command(*arguments, "--run_dir", "alone"), *slurm_tasks(*arguments)]
    assert [command.status() for command in commands] == [0, 0, 0]
    assert outcomes(Path("run")) == outcomes(Path("alone"))
    assert {(trial["status"], trial["rank"]) for trial in journal(Path("run"))} == {("ok", 0), ("ok", 1)}


def test_two_torchrun_nodes_continue_by_themselves_after_a_rank_is_killed(fit):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=1"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    impatient = (
        "import lightning_nas.cli as a, lightning_nas.distributed.heartbeat as b\n"
        "b.SILENCE_SECONDS = 5; a.main()"
    )
    (script := Path("impatient.py").resolve()).write_text(impatient)
    nodes = [
        subprocess.Popen(
            [*torchrun, f"--node-rank={rank}", script, *map(str, fit)],
            cwd=folder,
            env=os.environ | ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        for rank, folder in enumerate([".", "elsewhere"])
    ]
    try:
        the_run_after(9)
        [worker] = psutil.Process(nodes[1].pid).children()
        worker.kill()
        outputs = [finish(node) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0], outputs
    assert "continuing after" in outputs[0]
    assert_one_undisturbed_run_on_two_ranks()


def test_a_slurm_job_requeues_itself_and_continues(fit, workspace):
    (scontrol := workspace / "scontrol").write_text('#!/bin/sh\necho "$@" >> requests\n')
    scontrol.chmod(0o755)
    tasks = slurm_tasks(*fit, folders=[".", "elsewhere"], PATH=workspace)
    the_run_after(9)
    for task in tasks:
        task.signal(signal.SIGUSR1)
    assert [task.status() for task in tasks] == [128 + signal.SIGUSR1] * 2
    assert Path("requests").read_text() == "requeue 7\n"

    tasks = slurm_tasks(*fit, folders=[".", "elsewhere"], SLURM_RESTART_COUNT=1)
    assert [task.status() for task in tasks] == [0, 0]
    assert "continuing after" in tasks[0].output
    assert_one_undisturbed_run_on_two_ranks()
    run(*fit, "--ckpt_path", "last", "--model.budget.evaluations", 31)
    assert len(journal(the_run_after(31))) == 31


def test_searches_of_one_job_have_their_own_folders_and_never_restart_silently(fit, monkeypatch, caplog):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    for seed in (0, 1):
        run(*fit, "--seed_everything", seed, "--model.budget.evaluations", 1)
    assert len(list(Path("logs/search").glob("job_7_*"))) == 2
    assert caplog.text.count("so it starts a new one") == 2


class Threads(Landscape):
    def evaluate(self, architecture, epochs, seed):
        super().evaluate(architecture, epochs, seed)
        return Result(torch.get_num_threads())


class Keys(SearchCallback):
    def on_train_epoch_end(self, trainer, module):
        print("\nKeys", trainer.fit_loop.heartbeat.store.num_keys())


def test_ranks_share_the_cores_and_leave_no_keys_behind(fit):
    arguments = [*fit, "--model.evaluator", "test_machines.Threads"]
    one_machine = {"SLURM_NNODES": 1, "SLURM_NTASKS_PER_NODE": 2, "OMP_NUM_THREADS": None}
    tasks = slurm_tasks(*arguments, "--trainer.callbacks", "test_machines.Keys", **one_machine)
    assert [task.status() for task in tasks] == [0, 0], tasks[0].output
    assert {trial["fitness"] for trial in journal(the_run_after(30))} == {max(1, available_cores() // 2)}
    keys = [int(line.split()[1]) for line in tasks[0].output.splitlines() if line.startswith("Keys")]
    assert keys[-1] <= keys[0] + 4  # one generation's jobs may be under way


def test_machines_whose_configs_differ_are_refused(fit):
    Path("seed.yaml").write_text("seed_everything: 0")
    Path("elsewhere/seed.yaml").write_text("seed_everything: 1")
    for task in slurm_tasks(*fit, "--config", "seed.yaml", folders=[".", "elsewhere"]):
        assert task.status() == 1
        assert "seed_everything was 0 and is now 1" in task.output.splitlines()[-1]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2"}, "launcher started 2 x 2"),
        ({"SLURM_NTASKS": "2"}, "--ntasks-per-node"),
    ],
)
def test_settings_at_odds_with_the_launcher_are_refused(fit, monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=message):
        run(*fit, "--trainer.devices", 1)
