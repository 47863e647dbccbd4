"""Reads a setting's value as people write it, going by the setting's type."""

import inspect
import os
import re
from contextlib import suppress
from enum import Enum
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from lightning_nas.errors import require


def coerce(value: Any, hint: Any, key: str) -> Any:
    """The value in the form that the parser wants. A wrong one is left for the parser to refuse."""
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if isinstance(value, dict) and "class_path" in value:
        return value | {"class_path": coerce(value["class_path"], hint, key)}
    if int in kinds and float not in kinds and isinstance(value, float | str):
        with suppress(ValueError):
            if (number := float(value)).is_integer() and abs(number) < 2**53:
                return int(number)
    if hint is str and isinstance(value, Enum):  # as the default of Timer's interval, which YAML cannot write
        return value.value
    if not isinstance(value, str):
        return value
    require(
        float not in kinds or not re.fullmatch(r"\d+:\d+", value),
        f"{key} is {value}, which could be minutes or hours. Write 0:{value} or {value}:00.",
    )
    require(
        not os.path.expanduser(value).startswith("~"),  # noqa: PTH111
        f"{key} is {value}, but there is no such user. For your home folder, begin with ~/.",
    )
    names = [name for kind in kinds for name in _names(kind)]
    alike = {name for name in names if name.lower() == value.lower()}
    return alike.pop() if len(alike) == 1 else value


def subclasses(kind: type | None) -> list[type]:
    """Those that can be built."""
    children: list[type] = type.__subclasses__(kind) if kind else []
    return [cls for child in children for cls in (child, *subclasses(child)) if not inspect.isabstract(cls)]


def _names(kind: Any) -> list[str]:
    """The words that a setting of this type chooses from."""
    if get_origin(kind) is Literal:
        return [word for word in get_args(kind) if isinstance(word, str)]
    if isinstance(kind, type) and kind.__module__ != "builtins":
        return [cls.__name__ for cls in (kind, *subclasses(kind))]
    return []
