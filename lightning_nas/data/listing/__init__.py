"""Finds the images of a folder, and the class and part of each."""

import logging
from collections.abc import Mapping
from pathlib import Path

from lightning_nas.data.listing.class_checks import check_classes, with_training_spelling
from lightning_nas.data.listing.copied_folders import find_copied_folders
from lightning_nas.data.listing.entries import COPIED_FOLDER, EXCLUDED, MASK, NO_LABEL, Entry, Listing, some
from lightning_nas.data.listing.image_index import ImageIndex
from lightning_nas.data.listing.label_advice import (
    advice_on_file_names,
    advice_on_tables,
    require_folders_are_classes,
)
from lightning_nas.data.listing.label_file import entries_in_table
from lightning_nas.data.listing.label_search import named_table, only_table
from lightning_nas.data.listing.labelling import (
    entries_by_pattern,
    entries_in_annotated_parts,
    entries_in_folders,
)
from lightning_nas.data.listing.masks import find_masks
from lightning_nas.data.listing.selection import Selection
from lightning_nas.data.listing.walking import Tree
from lightning_nas.data.splitting import TRAIN
from lightning_nas.errors import UserError, require

__all__ = ["Entry", "Listing", "Selection", "list_images", "some"]

_EVERYTHING = Selection()
_EXPLANATIONS = {
    MASK: "they are masks of other images",
    COPIED_FOLDER: "their folder is a copy of another",
    NO_LABEL: "they have no label",
}


def list_images(root: Path, selection: Selection = _EVERYTHING) -> Listing:
    require(
        root.is_dir(),
        f"The data's root {root.absolute()} is not a folder. As --data.root, name one with a folder for each "
        "class.",
    )
    tree = Tree(root)
    empty_folders = tree.empty_folders()
    excluded = selection.excluded([*tree.images, *tree.other_files, *tree.unreadable, *empty_folders])
    for name, error in sorted(tree.unreadable.items()):
        require(
            name in excluded, f"{root / name} cannot be read ({error.strerror}). Mend, remove or exclude it."
        )
    require(tree.images, f"There are no images in {root}. It needs a folder of images for each class.")
    unused = _left_out(tree.images, excluded, selection)
    images = {name: path for name, path in tree.images.items() if name not in unused}

    if selection.has_label_file:
        entries = _checked(root, _by_label_file(root, tree, images, unused, selection))
    elif selection.label_pattern:
        entries = _checked(root, entries_by_pattern(images, selection.label_pattern))
    else:
        entries = _by_folders(root, tree, images, [name for name in empty_folders if name not in excluded])
    unused |= dict.fromkeys(images.keys() - {entry.name for entry in entries}, NO_LABEL)
    _warn_of(unused)
    return Listing(entries, dict(sorted(unused.items())))


def _left_out(images: Mapping[str, Path], excluded: set[str], selection: Selection) -> dict[str, str]:
    chosen = {name: path for name, path in images.items() if name not in excluded}
    require(chosen, "The data's include and exclude patterns leave no image. Widen them.")
    unused = dict.fromkeys(images.keys() & excluded, EXCLUDED)
    masks = find_masks(images) - excluded  # Excluded photos still give their masks away.
    if len(masks) < len(chosen):  # Otherwise the masks themselves were asked for.
        unused |= dict.fromkeys(masks, MASK)
    if not selection.has_label_file:
        unused = dict.fromkeys(find_copied_folders(chosen), COPIED_FOLDER) | unused
    return unused


def _by_label_file(
    root: Path, tree: Tree, images: Mapping[str, Path], unused: Mapping[str, str], selection: Selection
) -> list[Entry]:
    index = ImageIndex(root, images, left_out=unused)
    if selection.labels:
        table = named_table(root, selection.labels, index, example=max(images))
    else:
        table = only_table(root, tree.other_files, index)
    return entries_in_table(table, selection, images)


def _by_folders(root: Path, tree: Tree, images: Mapping[str, Path], empty_folders: list[str]) -> list[Entry]:
    try:
        entries = entries_in_folders(images, empty_folders)
        classes = {entry.class_name for entry in entries if entry.part == TRAIN}
        labelled = {entry.name for entry in entries}
        unlabelled = {name: path for name, path in images.items() if name not in labelled}
        entries = _checked(
            root, [*entries, *entries_in_annotated_parts(root, unlabelled, tree.other_files, classes)]
        )
    except UserError as error:
        if advice := advice_on_tables(root, tree.other_files, images) or advice_on_file_names(images):
            raise UserError(
                f"The folders in {root} do not give the classes. {advice} Otherwise: {error}"
            ) from error
        raise
    require_folders_are_classes(root, tree.other_files, entries)
    return entries


def _checked(root: Path, entries: list[Entry]) -> list[Entry]:
    if len({entry.part for entry in entries}) == 1 and entries[0].part != TRAIN:
        entries = [entry._replace(part=TRAIN) for entry in entries]  # One part alone is all the data.
    entries = sorted(with_training_spelling(entries))
    check_classes(root, entries)
    return entries


def _warn_of(unused: Mapping[str, str]) -> None:
    for reason, explanation in _EXPLANATIONS.items():
        if names := sorted(name for name in unused if unused[name] == reason):
            logging.getLogger(__name__).warning(f"Not used, because {explanation}: {some(names)}.")
