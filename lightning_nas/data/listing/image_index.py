"""Finds the image that a cell of a label file means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from lightning_nas.data.listing.walking import IMAGE_SUFFIX, composed, shared_folder


class ImageIndex:
    def __init__(self, root: Path, names: Iterable[str], left_out: Iterable[str] = ()) -> None:
        self._root, self._root_name = root, composed(root.resolve().name)
        self._used = dict.fromkeys(names)
        self._names = self._used | dict.fromkeys(left_out)
        self._shared_folder = shared_folder(self._used)

    def folder_of(self, table: Path) -> str:
        """The table's folder as a path below the root, or nothing if it lies elsewhere."""
        for root, folder in ((self._root, table.parent), (self._root.resolve(), table.parent.resolve())):
            if folder.is_relative_to(root):
                return composed(folder.relative_to(root).as_posix())
        return ""

    def find(self, cell: str, table_folder: str) -> list[str]:
        """The images in use that fit the cell equally well."""
        return [name for name in self.find_any(cell, table_folder) if name in self._used]

    def find_any(self, cell: str, table_folder: str) -> list[str]:
        """Also those that are left out, whose rows must not pass to another image of the same name."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        for name in (posixpath.normpath(posixpath.join(table_folder, path)), path):
            if name in self._names:
                return [name]
        if found := self._by_ending.get(_key(path)):
            as_spelt = (n for n in found if any(f"/{form}".endswith(f"/{path}") for form in _forms(n)))
            return list(as_spelt) or found
        return self._from_above_the_root(path, table_folder)

    def _from_above_the_root(self, path: str, table_folder: str) -> list[str]:
        """Perhaps on another computer. But other/1.jpg is not taken for images/1.jpg."""
        steps = path.split("/")
        name_suffices = re.match("/|[A-Za-z]:/|~/", path) or steps[-2:-1] == [self._root_name]
        for start in range(1, len(steps) if name_suffices else len(steps) - 1):
            rest = "/".join(steps[start:])
            whole = {_key(posixpath.join(base, rest)) for base in ("", table_folder, self._shared_folder)}
            ends_so = self._by_ending.get(_key(rest), [])
            if found := [name for name in ends_so if whole & set(map(_key, _forms(name)))]:
                return found
        return []

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """By the last steps of the path, with the suffix and without."""
        index = defaultdict(list)
        for name in self._names:
            for key in set(map(_key, _forms(name))):
                while key:
                    index[key].append(name)
                    key = key.partition("/")[2]
        return dict(index)


def _forms(name: str) -> tuple[str, str]:
    return name, IMAGE_SUFFIX.sub("", name)


def _key(path: str) -> str:
    """Spreadsheets turn the id 007 into 7 or 7.0, and Windows ignores letter case."""
    folder, slash, last = path.casefold().rpartition("/")
    number = re.fullmatch(r"0*(\d+)([.,]0+)?", last)
    return folder + slash + (number[1] if number else last)
