"""A folder of JPEGs at 224 pixels in uneven classes, through `fit` and `retrain` on default settings.

The images are CIFAR-10's, enlarged. The largest class has ten times as many as the smallest.
"""

import argparse
import itertools
import os
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_nas.data import CIFAR10, make_ready

SIZE = 224


def write_folder(root: str | None, folder: Path, count: int) -> None:
    make_ready(data := CIFAR10(root))
    batches = data.train_dataloader()
    shares = np.geomspace(10, 1, len(data.class_names))
    counts = np.diff(np.rint(count * np.r_[0, shares.cumsum()] / shares.sum())).astype(int)
    for label, name in enumerate(data.class_names):
        (folder / name).mkdir(parents=True)
        images = itertools.cycle(batches.pixels[batches.labels == label].numpy())
        for index in range(counts[label]):
            image = Image.fromarray(next(images)).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
            image.save(folder / name / f"{index}.jpg", quality=90)


def measure(*arguments: object) -> str:
    started = time.monotonic()
    command = [sys.executable, Path(__file__).parent.parent / "train.py", *map(str, arguments)]
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, command), 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return f"{arguments[0]}: {time.monotonic() - started:.0f} s, at most {usage.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the images, which are written once, and the run")
    parser.add_argument("--root", help="where CIFAR-10 is, if not in the download folder")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--wall_time", default="0:15:00")
    args = parser.parse_args()
    images, run = args.folder / "images", args.folder / "run"
    if not images.exists():
        write_folder(args.root, images, args.images)
    search = measure(
        *("fit", "--run_dir", run, "--model.space", "NatsTopology", "--model.evaluator", "Training"),
        *("--model.budget.wall_time", args.wall_time, "--data", "ImageFolder", "--data.root", images),
    )
    print(search, measure("retrain", "--run_dir", run), sep="\n")


if __name__ == "__main__":
    main()
