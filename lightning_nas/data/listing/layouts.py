"""Reads classes and parts from the way that folders are nested."""

import json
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
from lightning_nas.data.splitting import TEST, TRAIN
from lightning_nas.errors import UserError, require


class ClassFolder(NamedTuple):
    folder: Folder
    part: int


def class_folders(level: Folder) -> list[ClassFolder]:
    """The images outside these folders have no label."""
    if parts := _parts(level):
        return _in_parts(level, parts)
    labelled = _without_unlabelled(level)
    if len(labelled) == 1 and labelled[0].children and len(level.images) < len(labelled[0].all_images()) / 4:
        _require_no_empty_class([path for path in level.empty if part_of(path.rpartition("/")[2]) is None])
        return class_folders(labelled[0])
    _require_no_empty_class(level.empty)
    _require_no_repeated_classes(level)
    _require_no_data_set_among(labelled, level)
    return [ClassFolder(folder, TRAIN) for folder in labelled]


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
        not all_parts, f"In {_shown(level)}, {' and '.join(parts)} have no folders for two or more classes."
    )
    require(
        len({mentions[name][0] for name in unclear}) < 2,
        f"In {_shown(level)}, {' and '.join(unclear)} could be classes, or parts of the data set. Call parts "
        f"train, val and test. If they are classes, {_taking_all(level)}.",
    )
    return {}


def _in_parts(level: Folder, parts: dict[str, int]) -> list[ClassFolder]:
    strays = [f for name, f in level.children.items() if name not in parts and not means_unlabelled(name)]
    require(
        not strays,
        f"The use of {some([folder.path for folder in strays])} beside {some(list(parts))} is unclear. Move "
        f"classes into the train folder, or {_leaving_out(*strays)}. If all of these are classes, "
        f"{_taking_all(level)}.",
    )
    homes = [level.children[name].unwrapped() for name, part in parts.items() if part == TRAIN]
    require(homes, f"In {_shown(level)}, there is no train folder beside {some(list(parts))}. Rename one.")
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
            _require_no_empty_class(home.empty)
            _require_no_repeated_classes(home)
        if home.children or home is folder or _names_no_class(home.name):
            found += [ClassFolder(child, part) for child in home.children.values()]
        else:
            found.append(ClassFolder(home, part))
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
                f"{_leaving_out(folder)}. If it is a class, {_taking_all(level)}."
            )
    return others


def _require_no_empty_class(paths: list[str]) -> None:
    if paths:
        raise UserError(
            f"A class has no images: {some(paths)}. Add some, remove the folder, or set --data.exclude "
            f"'/{paths[0]}'."
        )


def _require_no_repeated_classes(level: Folder) -> None:
    """A folder such as pets/{cat,dog}, beside cat and dog, would otherwise be learnt as a third class."""
    classes = {name.casefold() for name in level.children}
    for child in level.children.values():
        others = classes - {child.name.casefold()}
        repeated = sorted({folder.name for folder in child.walk() if folder.name.casefold() in others})
        require(
            len(repeated) < 2 or len(repeated) < len(others) / 2,
            f"{child.path} has folders named as the classes beside it ({some(repeated)}), so it may be "
            f"another version of the data. To leave it out, {_leaving_out(child)}. If it is a class, "
            f"{_taking_all(level)}.",
        )


def _require_no_data_set_among(folders: list[Folder], level: Folder) -> None:
    """As in a project's folder, where data/{cat,dog} lies beside figures."""
    sets = [folder for folder in folders if _holds_a_data_set(folder)]
    if len(sets) == 1 and len(folders) > 1:
        raise UserError(
            f"{sets[0].path} seems to hold a whole data set, and not one class. To use it alone, set "
            f"--data.include '/{sets[0].path[:-1]}'. If it is a class, {_taking_all(level)}."
        )


def _holds_a_data_set(folder: Folder) -> bool:
    if re.fullmatch("data(sets?)?|images|archive", folder.name.lower()):
        return len(folder.unwrapped().children) > 1
    return any(part_of(inner.name) == TRAIN and len(inner.children) > 1 for inner in folder.walk())


def _shown(folder: Folder) -> str:
    return folder.path or "the data's root"


def _leaving_out(*folders: Folder) -> str:
    patterns = ["/" + re.sub(r"[][*?]", "?", folder.path[:-1]) for folder in folders]
    text = patterns[0] if len(patterns) == 1 else json.dumps(patterns, ensure_ascii=False)
    return f"set --data.exclude '{text}'"


def _taking_all(level: Folder) -> str:
    return f"set --data.label_pattern '^{re.escape(level.path)}([^/]+)/'"
