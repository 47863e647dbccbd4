"""Finds folders that repeat others, as when an archive was unpacked twice or a backup lies in the root."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

from lightning_nas.data.listing.entries import spread
from lightning_nas.data.listing.folder_names import part_in_path

_COPY = re.compile(r"^copy of |([ _.-]+(copy|backup|bak|old|orig(inal)?))?( ?\(\d+\)| \d)?$", re.IGNORECASE)


def find_copied_folders(images: Mapping[str, Path]) -> set[str]:
    """The images of each folder such as pets/cat or cat - Copy that has only files of cat."""
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for name in images:
        folder, _, file_name = name.rpartition("/")
        folders[folder][file_name] = name

    def repeats(copy: dict[str, str], original: dict[str, str]) -> bool:
        pairs = ((images[copy[file]], images[original[file]]) for file in spread(list(copy), 4))
        return copy.keys() <= original.keys() and all(_same_bytes(*pair) for pair in pairs)

    return {
        name
        for folder, files in folders.items()
        if any(repeats(files, folders[other]) for other in _possible_originals(folder) if other in folders)
        for name in files.values()
    }


def _possible_originals(folder: str) -> Iterator[str]:
    steps = folder.split("/")
    plain = "/".join(_COPY.sub("", step) for step in steps)
    if plain != folder:
        yield plain
    for start, end in combinations(range(len(steps)), 2):
        shorter = "/".join(steps[:start] + steps[end:])
        if part_in_path(f"{shorter}/") == part_in_path(f"{folder}/"):
            yield shorter


def _same_bytes(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:  # Decoding will name the file.
        return False
