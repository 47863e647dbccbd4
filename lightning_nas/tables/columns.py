"""Turning a table's columns into checked arrays, whichever library wrote them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_nas.errors import UserError, require
from lightning_nas.tables.parquet import MEASURES


def require_columns(rows: pa.Table, key_column: str, source: str) -> None:
    names = rows.column_names
    missing = [f"`{name}`" for name in (key_column, "epochs", "repeat") if name not in names]
    if not set(MEASURES) & set(names):
        missing.append("a measurement")
    require(
        not missing,
        f"{source} lacks {' and '.join(missing)}. Give it the columns {key_column}, epochs and repeat, "
        f"and at least one of {', '.join(MEASURES)}.",
    )
    require(len(set(names)) == len(names), f"{source} has two columns of one name. Drop or rename one.")
    require(len(rows), f"{source} has no rows. Give it one for each training run.")


def keys_and_ranks(rows: pa.Table, name: str, source: str) -> tuple[list[str], np.ndarray]:
    """The column's distinct values in order, and each row's position among them."""
    with _converting(rows, name, "text", source) as column:
        encoded = column.dictionary_encode().combine_chunks()
        keys = encoded.dictionary.cast(pa.string())
    indices = encoded.indices.to_numpy()
    if not (trimmed := pc.ascii_trim(keys, " \t\r\n'\"")).equals(keys):
        merged = trimmed.dictionary_encode()
        keys, indices = merged.dictionary, merged.indices.to_numpy()[indices]
    used = np.zeros(len(keys), bool)  # a categorical column remembers values that were filtered out
    used[indices] = True
    order = pc.sort_indices(keys).to_numpy()
    order = order[used[order]]
    ranks = np.zeros(len(keys), np.int64)
    ranks[order] = np.arange(len(order))
    return keys.take(order).to_pylist(), ranks[indices]


def numbers(rows: pa.Table, name: str, source: str) -> np.ndarray:
    """A measurement as floats, or any other column as integers."""
    kind, words = (pa.float64(), "numbers") if name in MEASURES else (pa.uint32(), "whole numbers from 0")
    with _converting(rows, name, words, source) as column:
        values = column.cast(kind).to_numpy()
    low, high = values.min(), values.max()  # either is NaN if any value is
    require(np.isfinite([low, high]).all(), _missing_values(name, source))
    require(low >= 0, f"{source} has a negative `{name}`, {low:g}. Correct or drop such rows.")
    require(
        high <= 1 or not name.endswith("accuracy"),
        f"{source} has a `{name}` of {high:g}, which looks like a percentage. "
        "Accuracies are fractions: divide the column by 100.",
    )
    return values


@contextmanager
def _converting(rows: pa.Table, name: str, kind: str, source: str) -> Iterator[pa.ChunkedArray]:
    require(not rows[name].null_count, _missing_values(name, source))
    try:
        yield rows[name]
    except pa.ArrowException as error:
        raise UserError(
            f"{source} has values in `{name}` that do not convert to {kind} ({error}). Correct that column."
        ) from error


def _missing_values(name: str, source: str) -> str:
    return f"{source} has missing values (null, NaN or infinite) in `{name}`. Fill them in or drop the rows."
