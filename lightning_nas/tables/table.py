"""A table of training runs, indexed for look-ups."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from lightning_nas.errors import UserError
from lightning_nas.tables.catalogue import ARCHITECTURES, TASKS
from lightning_nas.tables.columns import keys_and_ranks, numbers, require_columns
from lightning_nas.tables.parquet import MEASURES


class Table:
    """The training runs of one space on one data set. A key is what `Space.table_key` gives.

    Rows are kept sorted by key, epochs and repeat, so the repeats of one key and schedule (a *group*)
    are a slice, and the order of the rows in the file does not matter.
    """

    def __init__(self, rows: pa.Table, key_column: str, source: str, space: str, dataset: str) -> None:
        require_columns(rows, key_column, source)
        keys, ranks = keys_and_ranks(rows, key_column, source)
        epochs, repeats = numbers(rows, "epochs", source), numbers(rows, "repeat", source)

        self.space = space
        self.dataset = dataset
        self.keys = keys
        self.task = TASKS.get(dataset.lower())
        """The data set's image shape and classes, if it is one of the benchmarks'."""
        self.epochs: tuple[int, ...] = tuple(sorted(pa.array(epochs).unique().to_pylist()))
        self.columns = tuple(name for name in MEASURES if name in rows.column_names)
        total = max(len(keys), ARCHITECTURES.get(space, 0))
        self.partial = len(keys) < total
        size = f"partial: {len(keys):,} of {total:,}" if self.partial else f"{total:,}"
        self.description = f"{space} on {dataset} ({size} architectures), from {source}"

        groups = ranks * len(self.epochs) + np.searchsorted(np.array(self.epochs, epochs.dtype), epochs)
        runs = groups << 32 | repeats
        order = np.argsort(runs, kind="stable")  # linear on rows that are already in order
        runs = runs[order]
        if (duplicates := order[1:][runs[1:] == runs[:-1]]).size:
            row = duplicates[0]
            raise UserError(
                f"{source} has duplicate rows, such as repeat {repeats[row]} of {keys[ranks[row]]} at "
                f"{epochs[row]} epochs. Drop the copies, or give each training run its own `repeat`."
            )
        self._ranks = dict(zip(keys, range(len(keys)), strict=True))
        self._starts = np.append(0, np.bincount(groups, minlength=len(keys) * len(self.epochs)).cumsum())
        self.has_repeats = bool(np.diff(self._starts).max() > 1)
        self._values = {name: numbers(rows, name, source)[order] for name in self.columns}
        self._cached_means: dict[tuple[str, int], np.ndarray] = {}

    @cached_property
    def digest(self) -> str:
        """Identifies the content, whatever the file's path, row order, or integer and string types."""
        digest = hashlib.sha256(repr((self.space, self.dataset, self.epochs, self.columns)).encode())
        digest.update("\n".join(self.keys).encode())
        for array in (self._starts, *self._values.values()):
            digest.update(array.data)
        return digest.hexdigest()[:16]

    def runs(self, key: str, epochs: int) -> dict[str, list[float]]:
        """For each column, the values of one architecture's repeats, in repeat order."""
        if key in self._ranks and epochs in self.epochs:
            group = self._ranks[key] * len(self.epochs) + self.epochs.index(epochs)
            start, stop = self._starts[group : group + 2].tolist()
            if start < stop:
                return {name: values[start:stop].tolist() for name, values in self._values.items()}
        raise LookupError(f"There is no {epochs}-epoch run of {key} in the table of {self.description}.")

    def means(self, keys: Sequence[str], column: str, epochs: int | None = None) -> np.ndarray:
        """Each key's mean over repeats, at the longest schedule by default.

        NaN where the table lacks the key, the column or the schedule.
        """
        return self._means(column, epochs)[[self._ranks.get(key, -1) for key in keys]]

    def best(self, column: str, epochs: int | None = None) -> float:
        """The highest of all means. NaN if the table lacks the column or the schedule."""
        return float(np.fmax.reduce(self._means(column, epochs)))

    def _means(self, column: str, epochs: int | None) -> np.ndarray:
        """Every key's mean, then one NaN for unknown keys to point at."""
        epochs = self.epochs[-1] if epochs is None else epochs
        if (column, epochs) not in self._cached_means:
            means = np.full(len(self.keys) + 1, np.nan)
            if column in self.columns and epochs in self.epochs:
                counts = np.diff(self._starts)
                filled = counts > 0
                groups = np.full(len(counts), np.nan)
                sums = np.add.reduceat(self._values[column], self._starts[:-1][filled])
                groups[filled] = sums / counts[filled]
                means[:-1] = groups[self.epochs.index(epochs) :: len(self.epochs)]
            self._cached_means[column, epochs] = means
        return self._cached_means[column, epochs]
