"""The settings that say which images of a folder are used, and where their classes come from."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from lightning_nas.errors import UserError, require


@dataclass(frozen=True)
class Selection:
    """The fields are the settings of `ImageFolder` with the same names."""

    include: str | list[str] | None = None
    exclude: str | list[str] | None = None
    labels: str | Path | None = None
    path_column: str | int | None = None
    label_column: str | int | None = None
    part_column: str | int | None = None
    group_column: str | int | None = None
    label_pattern: str | None = None

    def __post_init__(self) -> None:
        require(
            not (self.label_pattern and self.has_label_file),
            "The classes can come from a label file or from label_pattern, but both are set. Remove one.",
        )

    @property
    def has_label_file(self) -> bool:
        columns = self.path_column, self.label_column, self.part_column, self.group_column
        return bool(self.labels) or any(column is not None for column in columns)

    def excluded(self, names: Collection[str]) -> set[str]:
        """Those of the paths that the patterns leave out. A folder's path ends with a slash."""
        left_out = _matching(names, "exclude", self.exclude) if self.exclude else set()
        if self.include:
            left_out |= set(names) - _matching(names, "include", self.include)
        return left_out


def regular_expression(setting: str, pattern: str) -> re.Pattern[str]:
    """With its accents composed, as those of the paths are."""
    try:
        return re.compile(unicodedata.normalize("NFC", pattern))
    except re.error as error:
        raise UserError(
            f"The data's {setting}, {pattern}, is no regular expression ({error}). Mend it."
        ) from error


def _matching(names: Collection[str], setting: str, given: str | list[str]) -> set[str]:
    patterns = [given] if isinstance(given, str) else given
    for pattern in patterns:
        alone = _compiled(setting, [pattern.removeprefix("!")])
        require(
            any(alone.match_file(name.casefold()) for name in names),
            f"The data's {setting} pattern '{pattern}' matches nothing. Patterns are compared with the path "
            f"below the root, such as {max(names, default='cat/1.jpg')}, and several go in a list, such as "
            "[old, '*_mask.png']. Mend or remove it.",
        )
    together = _compiled(setting, patterns)
    return {name for name in names if together.match_file(name.casefold())}


def _compiled(setting: str, patterns: list[str]) -> GitIgnoreSpec:
    lines = [unicodedata.normalize("NFC", pattern).casefold().replace("\\", "/") for pattern in patterns]
    try:
        return GitIgnoreSpec.from_lines(line[1:] if line.startswith("./") else line for line in lines)
    except ValueError as error:
        raise UserError(
            f"The data's {setting} has a pattern that is not valid ({error}). Mend it."
        ) from error
