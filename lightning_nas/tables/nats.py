"""Turning NATS-Bench's records into rows."""

import bz2
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
from nats_bench.api_utils import ArchResults
from tqdm import tqdm

from lightning_nas.errors import UserError
from lightning_nas.storage.pickles import load_pickle
from lightning_nas.tables.catalogue import NATS_SIZE, NATS_TOPOLOGY
from lightning_nas.tables.nats_archive import META, open_archive
from lightning_nas.tables.parallel import map_on_all_cores

# Our names for the data sets, and the benchmark's for the runs that have a validation accuracy.
_DATASETS = {"cifar10": "cifar10-valid", "cifar100": "cifar100", "imagenet16": "ImageNet16-120"}

Row = dict[str, Any]


def read_nats(path: Path) -> tuple[str, dict[str, pa.Table]]:
    """The space's name, and for each data set a row for every architecture, schedule and seed."""
    rows: dict[str, list[Row]] = {dataset: [] for dataset in _DATASETS}
    with open_archive(path) as files:
        meta = files.pop(META)()
        with _unpickled(path, META, meta) as content:
            space = NATS_TOPOLOGY if content["meta_archs"][0].startswith("|") else NATS_SIZE
        records = map_on_all_cores(partial(_decode, path), ((name, files[name]()) for name in sorted(files)))
        for record in tqdm(records, desc=path.name, total=len(files), unit=" architectures"):
            for dataset, new_rows in record.items():
                rows[dataset] += new_rows
    return space, {dataset: pa.Table.from_pylist(rows[dataset]) for dataset in _DATASETS}


@contextmanager
def _unpickled(path: Path, name: str, data: bytes) -> Iterator[Any]:
    """A file's content. Failing to load it, or to make sense of it in the block, names the file."""
    try:
        yield load_pickle(io.BytesIO(bz2.decompress(data)))
    except Exception as error:  # unpickling bad bytes can raise nearly anything
        raise UserError(
            f"{name} in {path} is truncated or damaged ({type(error).__name__}: {error}). "
            "Download the benchmark again."
        ) from error


def _decode(path: Path, file: tuple[str, bytes]) -> dict[str, list[Row]]:
    with _unpickled(path, *file) as record:
        # `dict`, because nats_bench would take a string for a path and unpickle that file itself.
        schedules = [ArchResults.create_from_state_dict(dict(record[hp])) for hp in sorted(record, key=int)]
        return {dataset: list(_rows(schedules, dataset)) for dataset in _DATASETS}


def _rows(schedules: list[ArchResults], dataset: str) -> Iterator[Row]:
    # Some stored counts are wrong. Like nats_bench, trust seed 888's.
    longest = schedules[-1].query(_DATASETS[dataset])
    params = round(longest.get(888, longest[min(longest)]).params * 1e6)
    for results in schedules:
        runs = results.query(_DATASETS[dataset])
        for repeat, (seed, run) in enumerate(sorted(runs.items())):
            row = {
                "architecture": results.arch_str,
                "epochs": run.get_total_epoch(),
                "repeat": repeat,
                "val_accuracy": _accuracy(run, "x-valid"),
                "train_seconds": run.get_train()["all_time"],
                "params": params,
            }
            if dataset == "cifar10":
                row["test_accuracy"] = _full_data_test_accuracy(results, seed)
                row["half_data_test_accuracy"] = _accuracy(run, "ori-test")
            else:
                row["test_accuracy"] = _accuracy(run, "x-test")
            yield row


def _full_data_test_accuracy(results: ArchResults, seed: int) -> float:
    """Papers select on a network trained on half of CIFAR-10, and test another, trained on all of it.

    The two need not share their seeds. Where they don't pair up, the mean stands in, so that the mean
    over repeats is always the published figure.
    """
    runs = results.query("cifar10")
    if seed in runs and runs.keys() <= results.query("cifar10-valid").keys():
        return _accuracy(runs[seed], "ori-test")
    return fmean(_accuracy(run, "ori-test") for run in runs.values())


def _accuracy(run: Any, split: str) -> float:
    return run.get_eval(split)["accuracy"] / 100
