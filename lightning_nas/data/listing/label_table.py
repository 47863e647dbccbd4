"""Reads a label file into rows. The images that it names show its separator, its header and its paths."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lightning_nas.data.listing.entries import some, spread
from lightning_nas.data.listing.image_index import ImageIndex
from lightning_nas.data.listing.walking import IMAGE_SUFFIX
from lightning_nas.errors import UserError, require

_WIDE_GAP = "  "
_SEPARATORS = ("\t", ";", ",", "|", _WIDE_GAP, " ")
_SAMPLE = 1000


class Row(NamedTuple):
    line: int
    cells: list[str]


class LabelTable:
    """Rows of equal length, without the titles and blank rows. Columns count from 0, but from 1 for users."""

    def __init__(self, path: Path, index: ImageIndex) -> None:
        self.path, self._index, self._folder = path, index, index.folder_of(path)
        text = _text_of(path)
        try:
            lines = spread(text.splitlines(), _SAMPLE)
            separator = max(_SEPARATORS, key=lambda separator: self._rows_with_images(lines, separator))
            rows = list(_rows(text, separator))
        except csv.Error as error:
            raise UserError(
                f"{path} cannot be read ({error}). Close its quotes, or save it as CSV."
            ) from error
        self.width = max((len(row.cells) for row in rows), default=0)
        self.rows = [Row(line, cells + [""] * (self.width - len(cells))) for line, cells in rows]
        self.header: list[str] = []
        self.path_columns = self._find_path_columns()
        if self.path_columns:
            self._split_off_header(self.path_columns[0])

    def images(self, cell: str) -> list[str]:
        return self._index.find(cell, self._folder) if cell else []

    def is_missing(self, cell: str) -> bool:
        return not self._index.find_any(cell, self._folder)

    def values(self, column: int) -> set[str]:
        return {row.cells[column] for row in self.rows} - {""}

    def column(self, setting: str, given: str | int) -> int:
        """The column that a setting names, by its header or its number."""
        text = str(given).strip().casefold()
        named = [column for column, title in enumerate(self.header) if title.casefold() == text]
        if len(named) == 1 and isinstance(given, str):
            return named[0]
        require(
            text.isdecimal() and 1 <= int(text) <= self.width,
            f"{self.path} has no single column {given!r}. Set --data.{setting} to one of "
            f"{self.choices(list(range(self.width)))}.",
        )
        return int(text) - 1

    def choices(self, columns: list[int]) -> str:
        titles = dict(enumerate(self.header))
        described = []
        for column in columns:
            title = f"{titles[column]}: " if titles.get(column) else ""
            described.append(f"{column + 1} ({title}{some(sorted(self.values(column)), most=3) or 'empty'})")
        return " ".join(some(described, most=12).split())

    def _rows_with_images(self, lines: list[str], separator: str) -> int:
        rows = (row for line in lines for row in _rows(line, separator) if len(row.cells) > 1)
        return sum(any(map(self.images, row.cells)) for row in rows)

    def _find_path_columns(self) -> list[int]:
        """The best first. Row numbers and labels can pass for ids, but not for file names."""
        sample = spread(self.rows, _SAMPLE)
        named = [{row.cells[c] for row in sample if self.images(row.cells[c])} for c in range(self.width)]
        most = max(map(len, named), default=0)
        columns = [column for column, cells in enumerate(named) if len(cells) > most / 2]
        not_numbers = [column for column in columns if not all(map(str.isdecimal, named[column]))]
        return sorted(not_numbers or columns, key=lambda column: -len(named[column]))

    def _split_off_header(self, paths: int) -> None:
        first = next(number for number, row in enumerate(self.rows) if self.images(row.cells[paths]))
        for number in reversed(range(first)):
            cells = self.rows[number].cells
            is_missing_file = IMAGE_SUFFIX.search(cells[paths]) or re.search(r"\d|[/\\]", cells[paths])
            if sum(map(bool, cells)) > 1 and not is_missing_file:
                self.header = cells
                self.rows = [row for row in self.rows[number + 1 :] if row.cells != cells]
                return

    def require_no_extra_cells(self) -> None:
        """A separator inside a label would otherwise cut the label short, or shift the later columns."""
        titled = max((column + 1 for column, title in enumerate(self.header) if title), default=self.width)
        longer = [row.line for row in self.rows if any(row.cells[titled:])]
        require(
            not longer,
            f"In {self.path}, line {some(list(map(str, longer)))} has more cells than the header. Put quotes "
            "around cells that contain the separator, or give every column a header.",
        )


def _text_of(path: Path) -> str:
    try:
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from error
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}). Mend it, or name another.") from error


def _rows(text: str, separator: str) -> Iterator[Row]:
    if separator == _WIDE_GAP:
        text, separator = re.sub(r"[ \t]{2,}", "\t", re.sub(r"(?m)^[ \t]+", "", text)), "\t"
    elif separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield Row(reader.line_num, stripped)
