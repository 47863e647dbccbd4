"""Stores a table, runs, a study and a model as a release writes them, for later releases to open.

With that release installed, in an empty folder: python write.py format-N
"""

import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import yaml
from PIL import Image

import lightning_nas
from lightning_nas.cli import main

RNG = np.random.default_rng(0)
SPACE = {"class_path": "NatsTopology", "init_args": {"width": 4, "cells_per_stage": 1}}


def command(line, **config):
    name, *options = line.split()
    if config:
        Path(f"{options[1]}.yaml").write_text(yaml.safe_dump(config))
        options += ["--config", f"{options[1]}.yaml"]
    main([name, *options])


def write_table():
    widths = list(itertools.product(range(8, 65, 8), repeat=5))
    accuracies = np.round(np.log(widths) @ [0.01, 0.02, 0.03, 0.04, 0.05] + 0.2, 2)
    texts = [":".join(map(str, row)) for row in widths]
    rows = pa.table({"architecture": texts, "val_accuracy": accuracies, "test_accuracy": accuracies - 0.01})
    for name, value in {"epochs": 12, "repeat": 0, "train_seconds": 60.0}.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    pq.write_table(rows.replace_schema_metadata({"space": "nats-size", "dataset": "cifar10"}), "t.parquet")
    command("import t.parquet")
    Path("t.parquet").unlink()


def write_images(root, shape, suffix):
    for index in range(24):
        (folder := Path(root, ["dark", "light"][index % 2])).mkdir(parents=True, exist_ok=True)
        pixels = RNG.integers(120, size=(*shape, 3)) + 100 * (index % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.{suffix}")


def write_predictions():
    Path("new").mkdir()
    values = RNG.integers(256, size=(20, 48, 4), dtype=np.uint8)
    Image.fromarray(values).save("new/transparent.png")
    Image.fromarray(values[..., 0].astype(np.uint16) * 100).save("new/deep.png")
    Image.fromarray(values[..., :3]).resize((160, 70)).save("new/wide.jpg")
    model, seen = lightning_nas.load("photos-run/retrain/model.pt"), []
    model.register_forward_hook(lambda *given: seen.append(given[-1].tolist()))
    classes = model.predict(sorted(Path("new").iterdir()))
    model(torch.from_numpy(np.array(Image.open("new/wide.jpg")))[None])
    Path("predictions.json").write_text(json.dumps({"classes": classes, "files": seen[0], "bytes": seen[1]}))


if __name__ == "__main__":
    os.environ["LIGHTNING_NAS_HOME"] = "home"
    write_table()
    on_table = {"space": "NatsSize", "evaluator": "TableLookup", "budget": {"evaluations": 8}}
    command("fit --run_dir table-run", model=on_table)
    methods = {"guided": {"searcher": "GuidedEvolution"}, "local": {"searcher": "LocalSearch"}}
    command("study --run_dir study --workers 1", model=on_table, methods=methods, seeds=2)
    write_images("photos", (12, 20), "jpg")
    write_images("squares", (8, 8), "png")
    training = {"class_path": "Training", "init_args": {"epochs": 1}}
    for root in ("photos", "squares"):
        command(
            f"fit --run_dir {root}-run",
            model={"space": SPACE, "evaluator": training, "budget": {"evaluations": 2}},
            data={"class_path": "ImageFolder", "init_args": {"root": root}},
            trainer={"precision": "32-true"},
        )
    command("retrain --run_dir photos-run --epochs 8")
    write_predictions()
    for folder in ("home/images", "study/report"):
        shutil.rmtree(folder)
    for path in [*Path().rglob("events.*"), *Path().rglob("*.lock")]:  # Events are named after the machine.
        path.unlink()
    shutil.make_archive(f"../{sys.argv[1]}", "zip")
