"""The share of the time that real ranks spend evaluating, when evaluations take uneven times."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lightning_nas.evaluators import Result, TableLookup
from lightning_nas.spaces import Architecture
from lightning_nas.storage.run_folder import RunFolder
from lightning_nas.training.seeds import derive_seed

SIGMA = 0.5
ROOT = Path(__file__).parent.parent


def uneven_seconds(architecture: Architecture, seed: int) -> float:
    """Log-normal, with a median of one second."""
    return np.random.default_rng(derive_seed(seed, architecture, "time")).lognormal(0, SIGMA)


class Sleeping(TableLookup):
    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        began = time.time()
        time.sleep(seconds := uneven_seconds(architecture, seed))
        fitness, _ = super().evaluate(architecture, epochs, seed)
        return Result(fitness, seconds, measures={"began": began, "ended": time.time()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on to `fit`.")
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--evaluations", type=int, default=400)
    options, others = parser.parse_known_args()
    with TemporaryDirectory() as run_dir:
        command = [sys.executable, ROOT / "train.py", "fit", "--run_dir", run_dir]
        command += ["--model.space", "NatsTopology", "--model.evaluator", "benchmarks.busy_ranks.Sleeping"]
        command += ["--model.budget.evaluations", str(options.evaluations), "--trainer.accelerator", "cpu"]
        command += ["--trainer.devices", str(options.ranks), *others]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
        trials = RunFolder(run_dir).trials.trials()
    seconds = max(each.measures["ended"] for each in trials) - min(each.measures["began"] for each in trials)
    busy = sum(trial.cost_seconds for trial in trials) / options.ranks / seconds
    print(
        f"{options.ranks} ranks were busy {busy:.1%} of the {seconds:.0f} s from the first evaluation's start"
    )
    print(f"to the last one's end. The load average was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
