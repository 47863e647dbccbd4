"""Classes, parts and groups from a table that names the images."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

from lightning_nas.data.listing.entries import Entry, some
from lightning_nas.data.listing.folder_names import part_among_words, part_in_path
from lightning_nas.data.listing.label_columns import (
    TICKED,
    Columns,
    choose_columns,
    part_in_cell,
    part_marked_by,
)
from lightning_nas.data.listing.label_table import LabelTable, Row
from lightning_nas.data.listing.selection import Selection
from lightning_nas.data.splitting import TEST, TRAIN
from lightning_nas.errors import UserError, require

_NO_VALUE = re.compile(r"|NA|NULL|\?|[Nn]/[Aa]|[Nn]a[Nn]|#(N/A|[A-Z/0]+[!?])")
log = logging.getLogger(__name__)


def entries_in_table(table: LabelTable, selection: Selection, images: Mapping[str, Path]) -> list[Entry]:
    columns = choose_columns(table, selection)
    table.require_no_extra_cells()
    labels = [_label(table, row, columns) for row in table.rows]
    spellings = _usual_spellings(table, [label for label in labels if label])
    found: dict[str, tuple[Entry, int]] = {}
    missing = []
    for row, label in zip(table.rows, labels, strict=True):
        cell = row.cells[columns.path]
        if not label:
            continue
        part = _part(table, row, columns)
        if (name := _image(table, row, cell, part)) is None:
            if table.is_missing(cell):
                missing.append(f"{cell} (line {row.line})".lstrip())
            continue
        if part is None:
            part = part_in_path(name, label) or TRAIN
        group = None if columns.group is None else _value(row.cells[columns.group])
        entry = Entry(name, images[name], spellings[label], part, group and _meaning(group))
        first, line = found.setdefault(name, (entry, row.line))
        require(
            first == entry,
            f"In {table.path}, lines {line} and {row.line} give {name} different labels, parts or groups. An "
            "image has one of each, so remove or mend one of these lines.",
        )
    if missing:
        log.warning(f"{table.path} names images that are not in the data's root: {some(missing)}.")
    return [entry for entry, _ in found.values()]


def _label(table: LabelTable, row: Row, columns: Columns) -> str | None:
    if len(columns.labels) == 1:
        label = row.cells[columns.labels[0]]
        if "\n" in label:
            raise UserError(
                f"In {table.path}, a label runs over several lines, to {row.line}. Close its quotes."
            )
        return _value(label)
    ticked = [table.header[column] for column in columns.labels if TICKED.fullmatch(row.cells[column])]
    if len(ticked) > 1:
        raise UserError(
            f"In {table.path}, line {row.line} marks {' and '.join(ticked)}, but an image has one class. "
            f"Mend it, or set --data.label_column to one of {table.choices(columns.labels)}."
        )
    return ticked[0] if ticked else None


def _part(table: LabelTable, row: Row, columns: Columns) -> int | None:
    if columns.part is None or not (cell := _value(row.cells[columns.part])):
        return None
    if (marked := part_marked_by(table, columns.part)) is not None:
        return marked if TICKED.fullmatch(cell) else TEST if marked == TRAIN else TRAIN
    part = part_in_cell(cell)
    require(
        part is not None,
        f"In {table.path}, line {row.line} has the part {cell!r}. Write train, val or test, or leave it "
        "empty.",
    )
    return part


def _image(table: LabelTable, row: Row, cell: str, part: int | None) -> str | None:
    """Of several images with the cell's name, that in the row's part, or in train for train.csv."""
    names = table.images(cell)
    if len(names) > 1:
        if part is None and (mention := part_among_words(table.path.stem)):
            part = mention[0]
        names = [name for name in names if part is not None and part_in_path(name) == part] or names
    if len(names) > 1:
        names = [name for name in names if set(name.split("/")[:-1]) & set(row.cells)] or names
    require(
        len(names) < 2,
        f"In {table.path}, {cell} in line {row.line} could be {some(names)}. Write more of its path, or "
        "choose the images with --data.include or --data.exclude.",
    )
    return names[0] if names else None


def _usual_spellings(table: LabelTable, labels: list[str]) -> dict[str, str]:
    spellings = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        # Short names such as a and A, or Aa and aa, differ on purpose.
        spellings[_meaning(label.casefold() if len(label) > 2 else label)].append(label)
    if merged := [" = ".join(alike) for alike in spellings.values() if len(alike) > 1]:
        log.warning(f"In {table.path}, these labels are taken as one class: {some(merged)}.")
    return {label: alike[0] for alike in spellings.values() for label in alike}


def _value(cell: str) -> str | None:
    return None if _NO_VALUE.fullmatch(cell) else " ".join(cell.split())


def _meaning(cell: str) -> str:
    """The same text for 1 and 1.0, but not for the codes 1.1 and 1.10."""
    is_number = re.fullmatch(r"-?\d{1,20}([.,]0+|([.,]\d+)?[Ee][+-]\d\d)?", cell)
    return f"{Decimal(cell.replace(',', '.')).normalize():f}" if is_number else cell
