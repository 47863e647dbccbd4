"""Fetching and importing NAS-Bench-101 when its table is first needed."""

import shutil
from pathlib import Path

import pooch
from filelock import FileLock

from lightning_nas.errors import UserError
from lightning_nas.tables.importing import import_tables

URL = "https://storage.googleapis.com/nasbench/nasbench_only108.tfrecord"
SHA256 = "4c39c3936e36a85269881d659e44e61a245babcb72cb374eacacf75d0e5f4fd1"


def download_nasbench101(table: Path) -> None:
    """Make `table` exist. Of several processes, one does the work and the others wait for it."""
    table.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(table.with_suffix(".lock")):
        if table.exists():
            return
        scratch = table.with_suffix(".download")  # a fixed name, so that what a killed attempt left goes too
        try:
            import_tables(_fetch(scratch))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _fetch(folder: Path) -> Path:
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**20, timeout=60)
    try:
        return Path(pooch.retrieve(URL, SHA256, path=folder, downloader=downloader))
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, OSError) else "its SHA-256 checksum is wrong"
        raise UserError(
            f"NAS-Bench-101 could not be downloaded from {URL} ({cause}). "
            "Try again, or fetch that file another way and run `lightning-nas import FILE`."
        ) from error
