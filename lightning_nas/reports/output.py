"""A report's files on disk."""

import csv
import io
import math
from pathlib import Path

from lightning_nas.reports.records import Record
from lightning_nas.storage.files import replacing

MANIFEST = ".files"


def csv_bytes(records: list[Record]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(records[0])
    writer.writerows(map(_cell, record.values()) for record in records)
    return text.getvalue().encode()


def replace_files(folder: Path, files: dict[str, bytes]) -> None:
    """Remove what an older report left, and nothing that the user has put there."""
    manifest = folder / MANIFEST
    older = manifest.read_text(errors="replace").splitlines() if manifest.exists() else []
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)
    for path in list(folder.iterdir()):
        if path.name in older and path.name not in files:
            path.unlink(missing_ok=True)
    manifest.write_text("\n".join(files))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.10g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value
