"""How well the short trainings of finished searches agree with a table's test accuracies."""

import argparse
import json

import numpy as np
from scipy.stats import spearmanr

from lightning_nas.spaces import NatsTopology
from lightning_nas.storage.run_folder import RunFolder
from lightning_nas.tables import open_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="NATS-Bench's CIFAR-10 table, with test accuracies")
    parser.add_argument("runs", nargs="+", type=RunFolder, help="run folders of searches on NatsTopology")
    args = parser.parse_args()
    table = open_table(args.table, NatsTopology())
    print("trials  seconds  Spearman  best tried    pick")
    for run in args.runs:
        trials = [trial for trial in run.trials.trials() if trial.fitness is not None]
        truth = table.means([trial.architecture for trial in trials], "test_accuracy")
        agreement = spearmanr([trial.fitness for trial in trials], truth).statistic
        [pick] = table.means([json.loads(run.best.read_text())["architecture"]], "test_accuracy")
        seconds = np.mean([trial.cost_seconds for trial in trials])
        print(f"{len(trials):6}{seconds:9.1f}{agreement:10.2f}{truth.max():12.2%}{pick:8.2%}  {run.path}")


if __name__ == "__main__":
    main()
