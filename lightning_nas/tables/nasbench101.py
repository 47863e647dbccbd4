"""Reading NAS-Bench-101's tfrecord files without TensorFlow."""

import base64
import json
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from lightning_nas.errors import UserError, require
from lightning_nas.tables.parallel import map_on_all_cores
from lightning_nas.tables.parquet import MEASURES
from lightning_nas.tables.tfrecord import read_records

_RECORDS_PER_JOB = 8192
_RUN = np.dtype({"names": ("cell", "epochs", *MEASURES), "formats": ("i4", "i4", "f8", "f8", "f8", "i4")})


def read_nasbench101(path: Path) -> pa.Table:
    """A row for each record, with its final accuracies."""
    hashes, texts, runs = _read_runs(path)
    # The sort is stable, because repeats are numbered in order of appearance.
    runs = runs[np.lexsort((runs["epochs"], runs["cell"]))]
    cells, epochs, rows = runs["cell"], runs["epochs"], np.arange(len(runs), dtype=np.int32)
    is_first = np.append(True, (cells[1:] != cells[:-1]) | (epochs[1:] != epochs[:-1]))
    indices = pa.array(cells)
    return pa.table(
        {
            "architecture": pa.DictionaryArray.from_arrays(indices, texts),
            "hash": pa.DictionaryArray.from_arrays(indices, hashes),
            "epochs": epochs,
            "repeat": rows - np.maximum.accumulate(rows * is_first),
            **{name: runs[name] for name in MEASURES},
        }
    )


def _read_runs(path: Path) -> tuple[pa.Array, pa.Array, np.ndarray]:
    """The distinct cells' hashes and texts, and the runs, whose `cell` is a position among those."""
    numbers: dict[tuple[str, str], int] = {}
    parts = []
    records = read_records(path)
    batches = iter(lambda: list(islice(records, _RECORDS_PER_JOB)), [])
    for cells, runs in map_on_all_cores(partial(_decode, path), batches):
        renumbered = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells])
        runs["cell"] = renumbered[runs["cell"]]
        parts.append(runs)
    require(parts, f"{path} is truncated: it is empty. Download it again.")
    hashes, texts = zip(*numbers, strict=True)
    return pa.array(hashes), pa.array(texts), np.concatenate(parts)


def _decode(path: Path, records: list[bytes]) -> tuple[list[tuple[str, str]], np.ndarray]:
    numbers: dict[tuple[str, str, str], int] = {}
    runs = []
    try:
        for record in records:
            cell_hash, epochs, adjacency, labels, encoded = json.loads(record.decode())
            metrics = _model_metrics().FromString(base64.b64decode(encoded))
            end = metrics.evaluation_data[-1]
            cell = numbers.setdefault((cell_hash, adjacency, labels), len(numbers))
            measures = end.validation_accuracy, end.test_accuracy, end.training_time
            runs.append((cell, epochs, *measures, metrics.trainable_parameters))
        return [(cell_hash, _text(*graph)) for cell_hash, *graph in numbers], np.array(runs, _RUN)
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError, DecodeError) as error:
        raise UserError(
            f"{path} holds records that are not NAS-Bench-101's ({error}). "
            "Give nasbench_only108.tfrecord or nasbench_full.tfrecord."
        ) from error


def _text(adjacency: str, labels: str) -> str:
    vertices = labels.replace("-bn-relu", "").split(",")
    size = len(vertices)
    edges = [f"{place // size}-{place % size}" for place, bit in enumerate(adjacency) if bit == "1"]
    return f"{','.join(vertices[1:-1])}:{','.join(edges)}"


@cache
def _model_metrics() -> Any:
    """The fields that we need of the benchmark's ModelMetrics message. Protobuf skips the others."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="model_metrics.proto")
    evaluation = file.message_type.add(name="EvaluationData").field
    evaluation.add(name="training_time", number=2, type=field.TYPE_DOUBLE)
    evaluation.add(name="validation_accuracy", number=4, type=field.TYPE_DOUBLE)
    evaluation.add(name="test_accuracy", number=5, type=field.TYPE_DOUBLE)
    metrics = file.message_type.add(name="ModelMetrics").field
    metrics.add(name="evaluation_data", number=1, type_name=".EvaluationData", label=field.LABEL_REPEATED)
    metrics.add(name="trainable_parameters", number=2, type=field.TYPE_INT32)
    return message_factory.GetMessages([file])["ModelMetrics"]
