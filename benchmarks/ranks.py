"""The same search by real training, in batches of 8, on one rank and on two. Each rank has one thread."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from lightning_nas.storage.run_folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on to `fit`.")
    _, options = parser.parse_known_args()
    command = [sys.executable, Path(__file__).parent.parent / "train.py", "fit", "--config", "cifar10/cpu"]
    command += ["--model.searcher.batch_size", "8", "--model.budget.evaluations", "24", *options]
    seconds, results = [], []
    for ranks in ("1", "2"):
        with TemporaryDirectory() as run_dir:
            started = time.monotonic()
            subprocess.run(
                [*command, "--trainer.devices", ranks, "--run_dir", run_dir],
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                check=True,
            )
            seconds.append(time.monotonic() - started)
            results.append(
                [(trial.architecture, trial.fitness) for trial in RunFolder(run_dir).trials.trials()]
            )
    one, two = seconds
    print(f"One rank {one:.0f} s, two ranks {two:.0f} s, start-up included: {one / two:.2f} times as fast.")
    print(f"The trials are {'the same' if results[0] == results[1] else 'DIFFERENT'}.")


if __name__ == "__main__":
    main()
