"""Writers of files in the official benchmarks' formats, independent of the code that reads them."""

import base64
import bz2
import json
import pickle
import struct
from collections import OrderedDict

import google_crc32c
import numpy as np


def frame(payload):
    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(payload))
    return length + checksum(length) + payload + checksum(payload)


def nasbench101_record(cell_hash, epochs, adjacency, labels, val, test, seconds, params):
    """One framed training run: evaluations before training, halfway and at the end."""
    message = b""
    for done in (0, 0.5, 1):
        values = (epochs * done, seconds * done, done, val * done, test * done)
        message += b"\x0a\x2d" + struct.pack(
            "<" + "Bd" * 5,
            *(part for pair in zip(b"\x09\x11\x19\x21\x29", values, strict=True) for part in pair),
        )
    message += b"\x10"
    while params > 127:
        params, low = divmod(params, 128)
        message += bytes([128 + low])
    message += bytes([params]) + b"\x19" + struct.pack("<d", seconds + 60)
    return frame(
        json.dumps([cell_hash, epochs, adjacency, labels, base64.b64encode(message).decode()]).encode()
    )


def write_pbz2(path, content):
    path.write_bytes(bz2.compress(pickle.dumps(content, protocol=4)))


def write_nats_folder(folder, architectures, half_data_seeds=(777, 888), full_data_seeds=(777, 888)):
    """Schedules of 1 and 12 epochs. A final percentage is the split's base + seed / 111 + epochs / 100."""
    splits = {
        "cifar10-valid": {"x-valid": 60, "ori-test": 50},
        "cifar10": {"ori-test": 80},
        "cifar100": {"x-valid": 40, "x-test": 30, "ori-test": 35},
        "ImageNet16-120": {"x-valid": 20, "x-test": 10, "ori-test": 15},
    }
    seeds = dict.fromkeys(splits, half_data_seeds) | {"cifar10": full_data_seeds}

    def run(dataset, seed, epochs):
        accuracies = {
            f"{split}@{epoch}": base + seed / 111 + (epoch + 1) / 100
            for split, base in splits[dataset].items()
            for epoch in range(epochs)
        }
        return {
            "epochs": epochs,
            "params": np.float64(0.129306 if seed == 888 else 0.5),
            **dict.fromkeys(["train_acc1es", "train_losses"], dict.fromkeys(range(epochs), 1.0)),
            "train_times": OrderedDict.fromkeys(range(epochs), 7.0),
            "eval_acc1es": accuracies,
            **dict.fromkeys(["eval_losses", "eval_times"], dict.fromkeys(accuracies, 2.0)),
        }

    folder.mkdir()
    write_pbz2(folder / "meta.pickle.pbz2", {"meta_archs": architectures})
    for index, architecture in enumerate(architectures):
        record = {
            hp: {
                "arch_index": index,
                "arch_str": architecture,
                "dataset_seed": {dataset: list(seeds[dataset]) for dataset in splits},
                "all_results": {
                    (dataset, seed): run(dataset, seed, int(hp))
                    for dataset in splits
                    for seed in seeds[dataset]
                },
            }
            for hp in ("12", "01")
        }
        write_pbz2(folder / f"{index:06d}.pickle.pbz2", record)
    return folder
