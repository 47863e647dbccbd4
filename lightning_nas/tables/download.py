"""Fetching and importing NAS-Bench-101 when its table is first needed."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock
from tqdm import tqdm

from lightning_nas.errors import UserError, require
from lightning_nas.tables.importing import import_tables

URL = "https://storage.googleapis.com/nasbench/nasbench_only108.tfrecord"
SHA256 = "4c39c3936e36a85269881d659e44e61a245babcb72cb374eacacf75d0e5f4fd1"


def download_nasbench101(table: Path) -> None:
    """Make `table` exist. Of several processes, one does the work and the others wait for it."""
    table.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(table.with_suffix(".lock")):
        if table.exists():
            return
        # A fixed name, so that the next attempt overwrites whatever a killed one left.
        records = table.with_name("download.tfrecord")
        try:
            _fetch(records)
            import_tables(records)
        finally:
            records.unlink(missing_ok=True)


def _fetch(path: Path) -> None:
    remedy = "Try again, or fetch that file another way and run `lightning-nas import FILE`."
    digest = hashlib.sha256()
    try:
        with (
            urlopen(URL, timeout=60) as response,
            path.open("wb") as file,
            tqdm(desc="Downloading NAS-Bench-101", total=response.length, unit="B", unit_scale=True) as bar,
        ):
            while block := response.read(1 << 20):
                file.write(block)
                digest.update(block)
                bar.update(len(block))
    except (OSError, HTTPException) as error:
        raise UserError(f"NAS-Bench-101 could not be downloaded from {URL} ({error}). {remedy}") from error
    require(
        digest.hexdigest() == SHA256,
        f"The download of {URL} is truncated or damaged: its SHA-256 checksum is wrong. {remedy}",
    )
