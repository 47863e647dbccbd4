"""Made-up problems that need no data, and ways to run the command."""

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
import yaml
from pytorch_lightning import LightningDataModule

from lightning_nas.cli import main
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.engine.budget import Budget
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.search import Search
from lightning_nas.evaluators import Evaluator, Result
from lightning_nas.training.seeds import derive_seed

ROOT = Path(__file__).parent.parent
TEST_MODULES = os.pathsep.join(sorted({str(path.parent) for path in ROOT.glob("tests/**/test_*.py")}))
"""Where another process finds the classes that tests define."""
TINY_TRAINING = (
    *("fit", "--run_dir", "run", "--trainer.accelerator", "cpu", "--trainer.precision", "32-true"),
    *("--data", "helpers.TinyImages", "--model.space", "NatsTopology", "--model.searcher", "RandomSearch"),
    *("--model.evaluator", "Training", "--model.evaluator.epochs", 1, "--model.evaluator.width", 2),
    *("--model.evaluator.short_epochs", "null", "--model.evaluator.cells_per_stage", 1),
)


class Landscape(Evaluator):
    """Rewards the space's second operation and penalises the others, with a little noise."""

    def __init__(self, short: bool = False, pause: float = 0.0, failing_share: float = 0.0):
        self.schedules = (1, 4) if short else (4,)
        self.pause = pause
        self.failing_share = failing_share

    def evaluate(self, architecture, epochs, seed):
        time.sleep(self.pause + float(os.environ.get("LANDSCAPE_PAUSE", 0)))
        rng = np.random.default_rng(derive_seed(seed, architecture, epochs))
        if rng.random() < self.failing_share:
            raise MemoryError("too large")
        counts = self.space.graphs(np.array([architecture.genes])).operation_counts(
            len(self.space.operations)
        )[0]
        return Result(2 * counts[1] - counts.sum() + 0.1 * rng.random(), cost_seconds=epochs)


class TinyImages(LightningDataModule):
    """One batch of noise."""

    num_classes = 2

    def train_dataloader(self):
        images = torch.randn(8, 3, 8, 8, generator=torch.Generator().manual_seed(0))
        return [(images, torch.arange(8) % 2)]

    val_dataloader = train_dataloader


def new_search(space, searcher, evaluations=None, evaluator=None, seed=0, **settings):
    settings.setdefault("budget", Budget(evaluations))
    module = SearchModule(space, evaluator or Landscape(), searcher, **settings)
    module.prepare(None, standalone_runner("cpu"))
    return Search(module, seed)


def trials_of(search):
    search.run()
    return search.seen


def write_config(folder, name="search.yaml", **config):
    path = folder / name
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def write_landscape_config(folder):
    searcher = {"class_path": "GuidedEvolution", "init_args": {"batch_size": 4}}
    model = {"space": "NatsTopology", "searcher": searcher, "evaluator": "helpers.Landscape"}
    return write_config(folder, model=model | {"budget": {"evaluations": 30}}, trainer={"accelerator": "cpu"})


@cache
def undisturbed_run():
    """The folder of that config's run, made once for all tests."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    run("fit", "--config", write_landscape_config(folder), "--run_dir", folder / "run")
    return folder / "run"


def run(*arguments):
    main([str(argument) for argument in arguments])


def start(*arguments):
    """The command in a process group of its own, which the test may signal."""
    return subprocess.Popen(
        [sys.executable, ROOT / "train.py", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": TEST_MODULES, "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process):
    """The output of a process that was started, once it and all its ranks have ended."""
    try:
        return process.communicate(timeout=120)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


def wait_for_lines(path, count):
    deadline = time.monotonic() + 120
    while not path.exists() or path.read_text().count("\n") < count:
        assert time.monotonic() < deadline, f"{path} never reached {count} lines"
        time.sleep(0.01)


def journal(run_dir):
    lines = (run_dir / "trials.jsonl").read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda trial: trial["index"])


def outcomes(run_dir):
    """What must not depend on devices or interruptions."""
    return [(t["index"], t["architecture"], t["epochs"], t["status"], t["fitness"]) for t in journal(run_dir)]


def forget_modules_in(folder):
    """So that the next command imports them anew, as another process would."""
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
            del sys.modules[name]
