"""Says which setting to type when the classes are in a table or in the file names, and not in the folders."""

import re
from collections.abc import Mapping
from pathlib import Path

from lightning_nas.data.listing.entries import Entry, some
from lightning_nas.data.listing.image_index import ImageIndex
from lightning_nas.data.listing.label_columns import choose_columns
from lightning_nas.data.listing.label_search import tables_naming_images
from lightning_nas.data.listing.label_table import LabelTable
from lightning_nas.data.listing.selection import Selection
from lightning_nas.errors import UserError

_WORD_BEFORE_NUMBER = r"([^/\d]+?)[ ._(-]*\d+\)?\.\w+$"
_STORAGE_FOLDER = re.compile(r"(.*[ _-])?(src|docs?|data|images|imgs|(images|part|batch)[ _-]?\d+)", re.I)


def advice_on_file_names(images: Mapping[str, Path]) -> str:
    """For names such as cat.0.jpg and dog.0.jpg in one folder."""
    found = {name: match[1] for name in images if (match := re.search(_WORD_BEFORE_NUMBER, name))}
    classes = sorted(set(found.values()))
    kinds = {(name.rpartition("/")[0], word) for name, word in found.items()}
    share_a_folder = len(kinds) > len({folder for folder, _ in kinds})
    if not share_a_folder or len(found) < max(3 * len(classes), len(images) / 4):
        return ""
    return f"If the file names do ({some(classes)}), set --data.label_pattern '{_WORD_BEFORE_NUMBER}'."


def advice_on_tables(root: Path, other_files: Mapping[str, Path], images: Mapping[str, Path]) -> str:
    table = next(tables_naming_images(other_files, ImageIndex(root, images)), None)
    return _advice_on(table, root) if table else ""


def require_folders_are_classes(root: Path, other_files: Mapping[str, Path], entries: list[Entry]) -> None:
    """Folders such as src and doc, or images_1 and images_2, only store the images that a table labels."""
    classes = sorted({entry.class_name for entry in entries})
    if not any(map(_STORAGE_FOLDER.fullmatch, classes)):
        return
    class_of = {entry.name: entry.class_name for entry in entries}
    for table in tables_naming_images(other_files, ImageIndex(root, class_of)):
        named = {
            class_of[name] for cell in table.values(table.path_columns[0]) for name in table.images(cell)
        }
        if len(named) == 1 or all(map(_STORAGE_FOLDER.fullmatch, named)):
            raise UserError(
                f"In {root}, the folders {some(classes)} do not look like classes. {_advice_on(table, root)} "
                "If they are classes, set --data.label_pattern '([^/]+)/[^/]+$'."
            )


def _advice_on(table: LabelTable, root: Path) -> str:
    advice = f"To take the classes from a table, set --data.labels '{table.path.relative_to(root)}'."
    try:
        choose_columns(table, Selection())
    except UserError as error:
        return f"{advice} {error}"
    return advice
