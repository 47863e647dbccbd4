"""The table's file format."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lightning_nas.errors import UserError, require
from lightning_nas.storage.files import replacing
from lightning_nas.tables.catalogue import ARCHITECTURES

FORMAT_VERSION = 1
TEXT_COLUMNS = ("architecture", "hash")
MEASURES = ("val_accuracy", "test_accuracy", "train_seconds", "params")


def read_rows(path: Path, columns: list[str] | None = None) -> tuple[pa.Table, dict[str, str]]:
    """The file's rows, with those of `columns` that it has, and its `space` and `dataset`."""
    require(path.is_file(), f"There is no table file at {path}. Check the path.")
    try:
        footer = pq.read_metadata(path)
        labels = _labels(path, footer.metadata or {})
        texts = [name for name in TEXT_COLUMNS if name in footer.schema.names]
        with pq.ParquetFile(path, read_dictionary=texts, page_checksum_verification=True) as file:
            rows = file.read(columns)
        rows.validate(full=True)  # other writers leave the checksums out
        return rows, labels
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(
            f"{path} is damaged, or is not a Parquet file ({' '.join(str(error).split())}). Fetch or write "
            "it again; an official benchmark file goes through `lightning-nas import` first."
        ) from error


def write_rows(path: Path, rows: pa.Table, space: str, dataset: str) -> None:
    # One row group with one dictionary stores each name once, so that opening need not hash millions.
    with (
        replacing(path) as scratch,
        pq.ParquetWriter(
            scratch,
            rows.schema,
            use_dictionary=[*TEXT_COLUMNS, "epochs", "repeat"],
            dictionary_pagesize_limit=1 << 30,
            write_page_checksum=True,
            store_schema=False,
        ) as writer,
    ):
        writer.write_table(rows, row_group_size=len(rows))
        writer.add_key_value_metadata(
            {"space": space, "dataset": dataset, "format_version": str(FORMAT_VERSION)}
        )


def _labels(path: Path, metadata: dict[bytes, bytes]) -> dict[str, str]:
    version = metadata.get(b"format_version", b"1").decode()
    require(
        version.isdecimal() and int(version) <= FORMAT_VERSION,
        f"{path} is in table format {version}, and this version of Lightning NAS reads formats up to "
        f"{FORMAT_VERSION}. Upgrade Lightning NAS, or import the benchmark again.",
    )
    labels = {name: metadata.get(name.encode(), b"").decode() for name in ("space", "dataset")}
    missing = [f"`{name}`" for name, value in labels.items() if not value]
    require(
        not missing,
        f"The metadata of {path} does not name its {' or '.join(missing)}. Write it with, for example, "
        "metadata = {'space': 'nats-topology', 'dataset': 'cifar10'}: from polars, "
        "`frame.write_parquet(path, metadata=metadata)`; from pandas, "
        "`pyarrow.parquet.write_table(pyarrow.table(frame).replace_schema_metadata(metadata), path)`.",
    )
    # An import under `NatsTopology` would otherwise never be found, and the fall-back used in its place.
    official = {_letters(space): space for space in ARCHITECTURES}
    return labels | {"space": official.get(_letters(labels["space"]), labels["space"])}


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
