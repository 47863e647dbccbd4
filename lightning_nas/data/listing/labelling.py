"""Gives images their classes by the folders they are in, or by a pattern in their paths."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from lightning_nas.data.listing.entries import Entry
from lightning_nas.data.listing.folder_names import part_in_path
from lightning_nas.data.listing.folder_tree import Folder
from lightning_nas.data.listing.image_index import ImageIndex
from lightning_nas.data.listing.label_file import entries_in_table
from lightning_nas.data.listing.label_search import tables_naming_images
from lightning_nas.data.listing.layouts import class_folders
from lightning_nas.data.listing.selection import Selection, regular_expression
from lightning_nas.data.splitting import TRAIN
from lightning_nas.errors import require


def entries_in_folders(images: Mapping[str, Path], empty_folders: list[str]) -> list[Entry]:
    entries = []
    for folder, part, class_name in class_folders(Folder.of(images, empty_folders)):
        entries += [Entry(name, images[name], class_name, part) for name in folder.all_images()]
    return entries


def entries_in_annotated_parts(
    root: Path, unlabelled: Mapping[str, Path], other_files: Mapping[str, Path], classes: set[str]
) -> Iterator[Entry]:
    """For a val or test folder that has a table in place of class folders, as Tiny ImageNet's does."""
    for part in {part_in_path(name) for name in unlabelled} - {None, TRAIN}:
        index = ImageIndex(root, (name for name in unlabelled if part_in_path(name) == part))
        files = {name: path for name, path in other_files.items() if part_in_path(name) == part}
        tables = [
            table for table in tables_naming_images(files, index) if "pred" not in table.path.name.lower()
        ]
        columns = [(t, c) for t in tables for c in range(t.width) if t.values(c) == classes]
        if len(columns) == 1:
            [(table, column)] = columns
            yield from entries_in_table(table, Selection(label_column=column + 1), unlabelled)


def entries_by_pattern(images: Mapping[str, Path], label_pattern: str) -> list[Entry]:
    pattern = regular_expression("label_pattern", label_pattern)
    entries = []
    for name, path in images.items():
        match = pattern.search(name) or pattern.search(name.rpartition("/")[2])
        if match and (label := next(filter(None, match.groups()), "") if pattern.groups else match[0]):
            entries.append(Entry(name, path, label, part_in_path(name, label) or TRAIN))
    require(
        entries,
        f"The data's label_pattern, {label_pattern}, finds nothing in paths such as {max(images)}. Mend it.",
    )
    return entries
