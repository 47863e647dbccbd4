"""Refuses folders that only seem to be classes, and words the setting that settles it."""

import json
import re

from lightning_nas.data.listing.entries import some
from lightning_nas.data.listing.folder_names import names_a_version, part_of
from lightning_nas.data.listing.folder_tree import Folder
from lightning_nas.data.splitting import TRAIN
from lightning_nas.errors import UserError, require


def require_no_empty_class(paths: list[str]) -> None:
    if paths:
        raise UserError(
            f"A class has no images: {some(paths)}. Add some, remove the folder, or set --data.exclude "
            f"'/{paths[0]}'."
        )


def require_no_repeated_classes(level: Folder) -> None:
    """A folder such as pets/{cat,dog}, beside cat and dog, would otherwise be learnt as a third class."""
    classes = {name.casefold() for name in level.children}
    for child in level.children.values():
        others = classes - {child.name.casefold()}
        repeated = sorted({folder.name for folder in child.walk() if folder.name.casefold() in others})
        require(
            len(repeated) < 2 or len(repeated) < len(others) / 2,
            f"{child.path} has folders named as the classes beside it ({some(repeated)}), so it may be "
            f"another version of the data. To leave it out, {leaving_out(child)}. If it is a class, "
            f"{taking_all(level)}.",
        )


def require_no_versions(folders: list[Folder], level: Folder) -> None:
    """As in fold1/{cat,dog} and fold2/{cat,dog}, or raw and processed, where the classes lie a level down."""
    insides = {frozenset(folder.children) for folder in folders}
    if len(insides) == 1 and len(insides.pop()) > 1 and all(names_a_version(f.name) for f in folders):
        raise UserError(
            f"{some([folder.path for folder in folders])} hold the same folders, which may be the classes. "
            f"To use one alone, set --data.include '/{folders[0].path[:-1]}', and to use all, set "
            f"--data.label_pattern '^{re.escape(level.path)}[^/]+/([^/]+)/'. If they are classes, "
            f"{taking_all(level)}."
        )


def require_no_data_set_among(folders: list[Folder], level: Folder) -> None:
    """As in a project's folder, where data/{cat,dog} lies beside figures."""
    sets = [folder for folder in folders if _holds_a_data_set(folder)]
    if len(sets) == 1 and len(folders) > 1:
        raise UserError(
            f"{sets[0].path} seems to hold a whole data set, and not one class. To use it alone, set "
            f"--data.include '/{sets[0].path[:-1]}'. If it is a class, {taking_all(level)}."
        )


def _holds_a_data_set(folder: Folder) -> bool:
    if re.fullmatch("data(sets?)?|images|archive", folder.name.lower()):
        return len(folder.unwrapped().children) > 1
    return any(part_of(inner.name) == TRAIN and len(inner.children) > 1 for inner in folder.walk())


def shown(folder: Folder) -> str:
    return folder.path or "the data's root"


def leaving_out(*folders: Folder) -> str:
    patterns = ["/" + re.sub(r"[][*?]", "?", folder.path[:-1]) for folder in folders]
    text = patterns[0] if len(patterns) == 1 else json.dumps(patterns, ensure_ascii=False)
    return f"set --data.exclude '{text}'"


def taking_all(level: Folder) -> str:
    return f"set --data.label_pattern '^{re.escape(level.path)}([^/]+)/'"
