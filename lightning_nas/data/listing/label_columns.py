"""Decides which columns of a label file hold the path, the label, the part and the group."""

import logging
import re
from typing import NamedTuple

from lightning_nas.data.listing.folder_names import part_of, words
from lightning_nas.data.listing.label_table import LabelTable
from lightning_nas.data.listing.selection import Selection
from lightning_nas.data.splitting import TRAIN, VAL
from lightning_nas.errors import require

_PATH = "(image|img|photo|picture|file)+(name|path|id)?|path|name|id"
_LABEL = "(class|label|category|target|diagnosis|dx|species|breed)(es|s|name|id|label)?|y"
_SPLIT = "(data(set)?)?(split|partition)"
_PART = f"{_SPLIT}|part|(sub|data)?set|usage|phase|fold"
_GROUP = "(group|patient|subject|participant)(id|name|number|no)?|(lesion|case|person|specimen)id"
TICKED, UNTICKED = re.compile(r"1([.,]0+)?|true|yes|x", re.I), re.compile(r"0([.,]0+)?|false|no", re.I)


class Columns(NamedTuple):
    path: int
    labels: list[int]
    """Several are one-hot: each has a class as its header, and a 1 for that class's images."""
    part: int | None
    group: int | None


def choose_columns(table: LabelTable, selection: Selection) -> Columns:
    settings = ("path_column", "label_column", "part_column", "group_column")
    path, label, part, group = (
        None if (given := getattr(selection, name)) is None else table.column(name, given)
        for name in settings
    )
    if path is None:
        paths = [column for column in table.path_columns if column != label] or table.path_columns
        path = _only(table, "path_column", _titled(table, paths, _PATH) or paths)
    free = [c for c in range(table.width) if c not in (path, label, part, group) and table.values(c)]
    if part is None and (parts := _part_columns(table, free)):
        free.remove(part := _only(table, "part_column", parts))
    groups = _titled(table, free, _GROUP)
    group_is_label = label is None and len(free) == 1 and _titled(table, free, "group")
    if group is None and groups and not group_is_label:
        free.remove(group := _only(table, "group_column", groups))
    return Columns(path, _label_columns(table, free) if label is None else [label], part, group)


def part_in_cell(cell: str) -> int | None:
    return VAL if cell.lower() == "dev" else part_of(cell)


def part_marked_by(table: LabelTable, column: int) -> int | None:
    """The part of the ticked rows, in a column such as is_test."""
    title = words(table.header[column]) if table.header else []
    return part_of("".join(title[1:])) if title[:1] == ["is"] else None


def _part_columns(table: LabelTable, free: list[int]) -> list[int]:
    titled, labels = _titled(table, free, _PART), _titled(table, free, _LABEL)
    found = []
    for column in free:
        parts = {part_in_cell(value) for value in sorted(table.values(column))[:50]}
        if (
            parts - {None}
            if column in titled
            else column not in labels and TRAIN in parts and None not in parts
        ):
            found.append(column)
    if not found and labels:  # Alone, a column such as is_valid holds the classes.
        found = [c for c in free if part_marked_by(table, c) is not None and _has_only_ticks(table, c)]
    if not found and (unread := _titled(table, free, _SPLIT)):
        logging.getLogger(__name__).warning(
            f"In {table.path}, column {table.choices(unread)} is not used, because it does not say train, "
            "val or test."
        )
    return found


def _label_columns(table: LabelTable, free: list[int]) -> list[int]:
    require(free, f"{table.path} has no column of labels beside the paths. Add one.")
    # Row numbers and constants, such as a licence, are no classes.
    varied = [column for column in free if 1 < len(table.values(column)) < len(table.rows)]
    if titled := _titled(table, free, _LABEL):
        return [_only(table, "label_column", titled)]
    ticks = [column for column in free if _has_only_ticks(table, column)]
    if len(ticks) > 1 and table.header and set(varied) <= set(ticks):
        return ticks
    return [_only(table, "label_column", varied or free)]


def _has_only_ticks(table: LabelTable, column: int) -> bool:
    return all(TICKED.fullmatch(value) or UNTICKED.fullmatch(value) for value in table.values(column))


def _titled(table: LabelTable, columns: list[int], pattern: str) -> list[int]:
    titles = ["".join(words(title)) for title in table.header]
    return [column for column in columns if titles and re.fullmatch(pattern, titles[column])]


def _only(table: LabelTable, setting: str, columns: list[int]) -> int:
    require(
        len(columns) == 1,
        f"In {table.path}, several columns could hold the {setting.removesuffix('_column')}. Set "
        f"--data.{setting} to one of {table.choices(columns)}.",
    )
    return columns[0]
