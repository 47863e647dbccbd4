"""What a listing of a folder consists of."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")
EXCLUDED, MASK, COPIED_FOLDER, NO_LABEL = "excluded", "mask", "copied folder", "no label"


class Entry(NamedTuple):
    name: str
    """The path below the root, with forward slashes and composed accents, as on any system."""
    path: Path
    class_name: str
    part: int
    group: str | None = None
    """From a label file."""


class Listing(NamedTuple):
    entries: list[Entry]
    """Sorted by name. Each class has training images."""
    unused: dict[str, str]
    """The reason for each image that is left out."""


def some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def escaped(name: str) -> str:
    """A class's name, spelt out if it has characters that cannot be printed."""
    return name if name.isprintable() else ascii(name)


def spread(items: Sequence[T], most: int) -> list[T]:
    """A sample at even steps, so that the same folder always gives the same listing."""
    count = min(most, len(items))
    return [items[step * len(items) // count] for step in range(count)]
