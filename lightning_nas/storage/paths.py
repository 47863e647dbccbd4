"""Keeps the paths in a config right, from whichever folder a run or a study is taken up again."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PATH_SETTING = re.compile(r"(.*[._])?(root|dir|folder|file|labels|table|(?<!class_)path)")
"""The names of the settings that may hold a path, in our classes and the user's own."""


def working_directories(manifest: Mapping[str, Any]) -> list[str]:
    """The folders in which a run's or a study's commands were given, with the present one."""
    return list(dict.fromkeys([*manifest.get("working_directories", []), str(Path.cwd())]))


def absolute_path(name: str, value: Any, earlier_folders: Sequence[str]) -> Any:
    """A setting's value, made absolute if it leads to a file or a folder from here or an earlier folder."""
    if not (value and isinstance(value, str | Path) and PATH_SETTING.fullmatch(name)):
        return value
    path = Path(os.path.expanduser(value))  # noqa: PTH111 (pathlib's raises on a mistyped ~)
    if name.endswith("table") and not path.suffix and path.name == value:  # a data set's name
        return value
    places = [path, *(folder / path for folder in map(Path, earlier_folders))]
    # The whole project may have moved, and be the current folder.
    places += [path.relative_to(folder) for folder in earlier_folders if path.is_relative_to(folder)]
    found = next(filter(os.path.exists, places), None)
    return value if found is None else type(value)(os.path.abspath(found))  # noqa: PTH100 (keeps links)


def with_present_paths(settings: Mapping[str, Any], manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A manifest's settings, with their paths as a config would now give them."""
    earlier = manifest.get("working_directories", [])
    return {name: absolute_path(name, value, earlier) for name, value in settings.items()}
