"""Finds the images of a folder, and the class and part of each."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lightning_nas.data.decoding import shorter_side
from lightning_nas.data.splitting import TEST, TRAIN, VAL
from lightning_nas.errors import UserError, require

_PARTS = {TRAIN: "train|training", VAL: "val|valid|validation", TEST: "test|testing"}
_HIDDEN = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
_READABLE = r"\.(jpe?g|jfif|png|webp|bmp|tiff?|gif|avif|jp2|p[bgpn]m)"
_UNREADABLE = r"\.(hei[cf]|hif|jxl|dng|cr[23w]|nef|arw|orf|rw2|raf|pef|srw|raw|psd|svg|eps|tga|exr|dcm)"


class Entry(NamedTuple):
    name: str
    """The path below the root, with forward slashes and composed accents, as on any system."""
    path: Path
    class_name: str
    part: int
    group: str | None = None


@dataclass(frozen=True)
class Selection:
    include: str | list[str] | None = None
    exclude: str | list[str] | None = None
    labels: str | Path | None = None
    path_column: str | int | None = None
    label_column: str | int | None = None
    part_column: str | int | None = None
    group_column: str | int | None = None
    label_pattern: str | None = None


class Listing(NamedTuple):
    entries: list[Entry]
    unused: dict[str, str]


def list_images(root: Path, selection: Selection = Selection()) -> Listing:  # noqa: B008
    """Sorted by name. Each class has training images."""
    require(
        root.is_dir(),
        f"The data's root {root.absolute()} is not a folder. As --data.root, name one with a folder for each "
        "class.",
    )
    try:
        found = sorted((_composed(path.relative_to(root).as_posix()), path) for path in _images_in(root))
        require(found, f"There are no images in {root}. It needs a folder of images for each class.")
        in_parts = _has_parts([name.split("/") for name, _ in found])
        homes = (
            [folder for folder in _folders_in(root) if _part_of(folder.name) == TRAIN] if in_parts else [root]
        )
        classes = {_composed(folder.name): folder for home in homes for folder in _folders_in(home)}
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read ({error.strerror}). Mend or remove it.") from error
    entries = [_entry(name, path, in_parts) for name, path in found if "/" in name]
    _check_classes(root, classes, entries)
    if not in_parts:
        _check_no_parts_in_disguise(root, entries)
    if loose := [name for name, _ in found if "/" not in name]:
        logging.getLogger(__name__).warning(f"Not used, because in no class's folder: {some(loose)}.")
    return Listing(entries, dict.fromkeys(loose, "no label"))


def some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _images_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link that leads in a circle.
        return
    for path in _visible_in(folder):
        if path.is_dir():
            yield from _images_in(path, (*above, real))
        elif _is_image(path):
            yield path


def _is_image(path: Path) -> bool:
    path.stat()  # Raises for a link to nowhere, which may have been a folder of images.
    if not path.is_file():
        return False
    if re.fullmatch(_READABLE, path.suffix.lower()):
        return True
    try:
        return shorter_side(path) > 0  # Downloads often have an odd extension, or none.
    except UserError:
        if re.fullmatch(_UNREADABLE, path.suffix.lower()):
            raise
        return False


def _has_parts(names: list[list[str]]) -> bool:
    """A folder of images called train may also be a class, beside car and bus."""
    inside = [steps for steps in names if len(steps) > 1]
    in_part = [steps for steps in inside if _part_of(steps[0]) is not None]
    return any(len(steps) > 2 for steps in in_part) or len(in_part) == len(inside) > 0


def _entry(name: str, path: Path, in_parts: bool) -> Entry:
    top, *below = name.split("/")
    if not in_parts:
        return Entry(name, path, top, TRAIN)
    part = _part_of(top)
    if part is None:
        raise UserError(
            f"{path} lies beside the train, val or test folder, so its use is unclear. Move the folder {top} "
            "into train if it is a class, or else out of the data's root."
        )
    require(len(below) > 1, f"{path} has no class. Move it into a folder for its class, or out of the root.")
    return Entry(name, path, below[0], part)


def _check_classes(root: Path, classes: dict[str, Path], entries: list[Entry]) -> None:
    trained = {entry.class_name for entry in entries if entry.part == TRAIN}
    empty = [str(folder) for name, folder in sorted(classes.items()) if name not in trained]
    require(not empty, f"A class has no images: {some(empty)}. Add some, or remove the folder.")
    untrained = sorted({"/".join(e.name.split("/")[:2]) for e in entries if e.class_name not in trained})
    require(
        not untrained,
        f"In {root}, the train folder lacks the class of {some(untrained)}. Add it under exactly that name, "
        "or remove it.",
    )
    require(
        len(trained) >= 2,
        f"{root} has {f'only the class {min(trained)!r}' if trained else 'no class folders'}, and at least "
        "two are needed. Name the folder that directly holds a folder for each class.",
    )
    validated = {entry.class_name for entry in entries if entry.part == VAL}
    require(
        not validated or validated == trained,
        f"In {root}, the val folder has no images of {some(sorted(trained - validated))}, so a search could "
        "not judge all classes. Add some, or move its images into train, from which a share is then cut.",
    )


def _check_no_parts_in_disguise(root: Path, entries: list[Entry]) -> None:
    """Folders such as seg_train and seg_test, with subfolders, would otherwise be learnt as two classes."""
    nested = {entry.class_name for entry in entries if entry.name.count("/") > 1}
    hints = {part: name for name in nested for part in map(_part_of, re.findall("[a-z]+", name.lower()))}
    names = sorted({name for part, name in hints.items() if part is not None})
    require(
        len(names) < 2,
        f"In {root}, {' and '.join(names)} could be classes, or parts of the data set. Call parts train, val "
        "and test, or give classes names without those words.",
    )


def _part_of(name: str) -> int | None:
    spelt = (part for part, names in _PARTS.items() if re.fullmatch(f"({names})([ _-]?set)?", name.lower()))
    return next(spelt, None)


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in _visible_in(folder) if path.is_dir()]


def _visible_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(_HIDDEN)]


def _composed(text: str) -> str:
    """Bytes that are not UTF-8 are spelt out, so that any name can be printed and stored."""
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="backslashreplace"))
