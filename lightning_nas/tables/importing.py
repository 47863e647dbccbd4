"""Making a benchmark's files available by name."""

import re
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lightning_nas.errors import UserError, require
from lightning_nas.tables import catalogue
from lightning_nas.tables.parquet import MEASURES, read_rows, write_rows
from lightning_nas.tables.table import Table


def import_tables(path: str | Path) -> list[Path]:
    """Import a NAS-Bench-101 tfrecord, a NATS-Bench tar or folder, or a Parquet table.

    Returns the tables' files. None is written unless all of them pass their checks.
    """
    source = Path(path).expanduser()
    space, datasets = _read(source)
    targets = [catalogue.path_of(space, dataset) for dataset in datasets]
    key_column = "hash" if space == catalogue.NASBENCH101 else "architecture"
    warnings = []
    for target, (dataset, rows) in zip(targets, datasets.items(), strict=True):
        table = Table(rows, key_column, str(source), space, dataset)
        _require_no_loss(target, rows)
        if table.partial:
            warnings.append(
                f"Warning: imported {table.description}. Other architectures cannot be looked up under "
                f"the name {target.stem} until you import the whole benchmark or delete {target}."
            )
        del table  # its index is as large as the rows, and writing needs the room
    for target, (dataset, rows) in zip(targets, datasets.items(), strict=True):
        write_rows(target, rows, space, dataset)
    for warning in warnings:
        print(warning, file=sys.stderr)
    return targets


def _read(source: Path) -> tuple[str, dict[str, pa.Table]]:
    """The space's name, and the rows of each data set."""
    require(source.exists(), f"There is no file or folder at {source}. Check the path.")
    suffix = source.suffix.lower()
    if source.is_dir() or suffix == ".tar":
        from lightning_nas.tables.nats import read_nats

        return read_nats(source)
    if suffix == ".tfrecord":
        from lightning_nas.tables.nasbench101 import read_nasbench101

        return catalogue.NASBENCH101, {"cifar10": read_nasbench101(source)}
    if suffix in (".parquet", ".pq"):
        rows, labels = read_rows(source)
        for label, name in labels.items():
            require(
                re.fullmatch(r"[\w-]+", name),
                f"The {label} in the metadata of {source}, {name!r}, cannot be part of a file's name. "
                "Use only letters, digits, `-` and `_`.",
            )
        return labels["space"], {labels["dataset"]: rows}
    raise UserError(
        f"{source} is not a kind of file that can be imported. Give a NAS-Bench-101 .tfrecord, a NATS-Bench "
        "-simple.tar or its unpacked folder (not the single .pickle.pbz2), or a .parquet table."
    )


def _require_no_loss(target: Path, rows: pa.Table) -> None:
    try:
        old = pq.read_metadata(target)
    except (pa.ArrowException, OSError):
        return  # absent or damaged, so nothing can be lost
    remedy = "Delete that file first if you mean to replace it."
    require(
        len(rows) >= old.num_rows,
        f"The new table is smaller than {target}: {len(rows):,} rows against {old.num_rows:,}. {remedy}",
    )
    lost = [name for name in MEASURES if name in old.schema.names and name not in rows.column_names]
    require(not lost, f"The new table is smaller than {target}: it lacks {', '.join(lost)}. {remedy}")
