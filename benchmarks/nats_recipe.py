"""Checks the training stack: NATS-Bench's own network, split and 12-epoch recipe, beside its table."""

import argparse
import math
import random

import numpy as np

from lightning_nas.cli.runner import standalone_runner
from lightning_nas.data import CIFAR10, make_ready
from lightning_nas.data.splitting import Split
from lightning_nas.evaluators import TableLookup, Training
from lightning_nas.spaces import NatsTopology
from lightning_nas.training.recipe import Recipe

EPOCHS = 12
CELLS = (
    "|avg_pool_3x3~0|+|nor_conv_1x1~0|skip_connect~1|+|nor_conv_1x1~0|skip_connect~1|skip_connect~2|",
    "|nor_conv_3x3~0|+|none~0|nor_conv_3x3~1|+|skip_connect~0|none~1|skip_connect~2|",
)
"""The benchmark's first cell, and ResNet's."""


class Halves(CIFAR10):
    def split(self, catalogue):
        order = list(range(50_000))
        random.Random(1021).shuffle(order)
        return Split(np.sort(order[:25_000]), np.sort(order[25_000:]), np.arange(50_000, 60_000))


class CosineByEpoch(Recipe):
    def schedule(self, step, steps):
        return (1 + math.cos(math.pi * (step * EPOCHS // steps) / EPOCHS)) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="NATS-Bench's CIFAR-10 table, with its 12-epoch runs")
    parser.add_argument("--root", help="where CIFAR-10 is, if not in the download folder")
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    space, runner = NatsTopology(), standalone_runner(args.accelerator)
    make_ready(data := Halves(args.root, batch_size=256, shift=4))
    recipe = CosineByEpoch(0.1, muon_rate=None, weight_decay=5e-4, label_smoothing=0)
    evaluators = (
        TableLookup(args.table, average_repeats=True, epochs=EPOCHS),
        Training(EPOCHS, cells_per_stage=5, recipe=recipe),
    )
    for evaluator in evaluators:
        evaluator.setup(space, data, runner)
    print(" table    ours")
    for cell in CELLS:
        results = (evaluator.evaluate(space.parse(cell), EPOCHS, seed=0) for evaluator in evaluators)
        print(*(f"{result.fitness:.2%} " for result in results), cell, flush=True)


if __name__ == "__main__":
    main()
