"""Reads classes and parts from the way that folders are nested."""

import re
from typing import NamedTuple

from lightning_nas.data.listing.entries import some
from lightning_nas.data.listing.folder_names import (
    is_filler,
    means_unlabelled,
    part_among_words,
    part_of,
    words,
)
from lightning_nas.data.listing.folder_tree import Folder
from lightning_nas.data.listing.layout_checks import (
    leaving_out,
    require_no_data_set_among,
    require_no_empty_class,
    require_no_repeated_classes,
    require_no_versions,
    shown,
    taking_all,
)
from lightning_nas.data.splitting import TEST, TRAIN
from lightning_nas.errors import UserError, require


class ClassFolder(NamedTuple):
    folder: Folder
    part: int
    class_name: str


def class_folders(level: Folder) -> list[ClassFolder]:
    """The images outside these folders have no label."""
    if parts := _parts(level):
        return _in_parts(level, parts)
    labelled = _without_unlabelled(level)
    if len(labelled) == 1 and labelled[0].children and len(level.images) < len(labelled[0].all_images()) / 4:
        require_no_empty_class([path for path in level.empty if part_of(path.rpartition("/")[2]) is None])
        return class_folders(labelled[0])
    require_no_empty_class(level.empty)
    require_no_repeated_classes(level)
    require_no_data_set_among(labelled, level)
    require_no_versions(labelled, level)
    return _parts_in_classes(labelled) or [ClassFolder(folder, TRAIN, folder.name) for folder in labelled]


def _parts_in_classes(classes: list[Folder]) -> list[ClassFolder]:
    """As in cat/train and cat/test, if every class is divided alike."""
    parts = [{name: part_of(name) for name in folder.children} for folder in classes]
    kinds = {frozenset(each.values()) for each in parts}
    if (
        len(kinds) != 1
        or None in (kind := kinds.pop())
        or TRAIN not in kind
        or any(f.images for f in classes)
    ):
        return []
    return [
        ClassFolder(child, its_parts[name] or TRAIN, folder.name)
        for folder, its_parts in zip(classes, parts, strict=True)
        for name, child in folder.children.items()
    ]


def _parts(level: Folder) -> dict[str, int]:
    """The children that are parts. None are unless one has class folders, as train may be a class itself."""
    parts = {name: part for name in level.children if (part := part_of(name)) is not None}
    mentions = {name: found for name in level.children if (found := part_among_words(name))}
    for name, (part, rest) in mentions.items():  # such as cars_train beside cars_test
        if rest and any(other != part and rest == its_rest for other, its_rest in mentions.values()):
            parts[name] = part
    if len(level.children) > 1 and any(len(level.children[name].unwrapped().children) > 1 for name in parts):
        return parts
    unclear = [name for name in mentions if level.children[name].children]
    all_parts = len(parts) == len(level.children) and len(set(parts.values())) > 1
    require(
        not all_parts,
        f"In {shown(level)}, {' and '.join(parts)} have no folders for two or more classes. Move "
        "the images into such folders, or set --data.labels or --data.label_pattern.",
    )
    require(
        len({mentions[name][0] for name in unclear}) < 2,
        f"In {shown(level)}, {' and '.join(unclear)} could be classes, or parts of the data set. Call parts "
        f"train, val and test. If they are classes, {taking_all(level)}.",
    )
    return {}


def _in_parts(level: Folder, parts: dict[str, int]) -> list[ClassFolder]:
    strays = [f for name, f in level.children.items() if name not in parts and not means_unlabelled(name)]
    require(
        not strays,
        f"The use of {some([folder.path for folder in strays])} beside {some(list(parts))} is unclear. Call "
        f"parts val or test, move classes into the train folder, or {leaving_out(*strays)}. If all "
        f"of these are classes, {taking_all(level)}.",
    )
    homes = [level.children[name].unwrapped() for name, part in parts.items() if part == TRAIN]
    require(homes, f"In {shown(level)}, there is no train folder beside {some(list(parts))}. Rename one.")
    require(
        any(home.children or not _names_no_class(home.name) for home in homes),
        f"{homes[0].path} has no class folders. Move its images into a folder for each class.",
    )
    classes = {name.casefold() for home in homes for name in home.children or [home.name]}
    found = []
    for name, part in parts.items():
        folder = level.children[name]
        home = folder.unwrapped(keep=[f.name for f in folder.walk() if _is_class(f, classes, part)])
        if part == TRAIN:
            require_no_empty_class(home.empty)
            require_no_repeated_classes(home)
        if home.children or home is folder or _names_no_class(home.name):
            found += [ClassFolder(child, part, child.name) for child in home.children.values()]
        else:
            found.append(ClassFolder(home, part, home.name))
    return found


def _is_class(folder: Folder, classes: set[str], part: int) -> bool:
    """Not so of the inner folder in test/test/cat, though there may be a class called test."""
    holds_classes = part_of(folder.name) == part and not classes.isdisjoint(
        map(str.casefold, folder.children)
    )
    return part != TRAIN and folder.name.casefold() in classes and not holds_classes


def _names_no_class(name: str) -> bool:
    is_part = part_of(name) is not None or part_among_words(name) is not None
    return is_part or is_filler(name) or means_unlabelled(name) or name.lower() in ("unknown", "all")


def _without_unlabelled(level: Folder) -> list[Folder]:
    """The children, less those such as test1 or unlabeled that were only meant to be predicted."""
    folders = list(level.children.values())
    held_out = [f for f in folders if part_of(f.name) not in (None, TRAIN) and words(f.name) != ["valid"]]
    if len(held_out) == len(folders):  # the classes test1, test2 and test3
        return folders
    unlabelled = [f for f in folders if f in held_out or means_unlabelled(f.name)]
    others = [f for f in folders if f not in unlabelled]
    for folder in unlabelled:
        could_be_class = re.fullmatch("test(ing)?|val(idation)?|unsorted", folder.name.lower()) or (
            len(held_out) > 1 and part_of(folder.name) == TEST
        )
        if could_be_class or (len(others) == 1 and not others[0].children):
            raise UserError(
                f"{folder.path} could be a class, or hold images without labels. To leave it out, "
                f"{leaving_out(folder)}. If it is a class, {taking_all(level)}."
            )
    return others
