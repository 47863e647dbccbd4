"""Which images must stay in one part, so that none leaks from the test into the training."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from lightning_nas.data.copies.links import linked_groups
from lightning_nas.data.copies.similarity import Likeness
from lightning_nas.data.listing import Entry, some
from lightning_nas.data.splitting import TRAIN
from lightning_nas.errors import UserError, require

AUGMENTED = re.compile(r"([^/]+)\.rf\.[0-9a-f]{32}\.\w+$")
"""How Roboflow names the variants of one photo, which may be changed beyond recognition."""
LARGEST_SHARE_OF_CLASS = 0.3
log = logging.getLogger(__name__)


def named_groups(entries: Sequence[Entry], pattern: re.Pattern[str] | None) -> np.ndarray:
    """A number for each image, the same within a group of the pattern or of the label file."""
    found = [_group_in(entry.name, pattern) if pattern else None for entry in entries]
    listed = [entry.group for entry in entries]
    for groups in (found, listed):
        firsts: dict[str | None, Entry] = {}
        for entry, group in zip(entries, groups, strict=True):
            if group is not None and (first := firsts.setdefault(group, entry)).part != entry.part:
                raise UserError(
                    f"{first.name} and {entry.name} are both of the group {group!r}, which must stay in one "
                    "part. Move them together, or change the data's groups."
                )
    return joined(found, listed)


def pictures(entries: Sequence[Entry], checksums: np.ndarray, similar: Likeness | None) -> np.ndarray:
    """A number for each image, the same for copies: by their bytes, their looks or their names."""
    if similar is None:
        return joined(checksums.tolist())
    variants = (AUGMENTED.search(entry.name) for entry in entries)
    originals = [
        match and (entry.class_name, match[1]) for entry, match in zip(entries, variants, strict=True)
    ]
    looks = _without_motifs(entries, similar.copies), _variants(entries, similar.series)
    return joined(checksums.tolist(), originals, *looks)


def _without_motifs(entries: Sequence[Entry], copies: np.ndarray) -> list[Hashable]:
    """Seeming copies that make up much of two classes only share a motif, as the letters b and d do."""
    class_sizes = Counter(entry.class_name for entry in entries)
    rows = np.flatnonzero(np.bincount(copies)[copies] > 3).tolist()
    counts = Counter((copies[row], entries[row].class_name) for row in rows)
    classes_filled = Counter(
        group for (group, name), count in counts.items() if count > LARGEST_SHARE_OF_CLASS * class_sizes[name]
    )
    return [None if classes_filled[group] > 1 else group for group in copies.tolist()]


def _variants(entries: Sequence[Entry], series: np.ndarray) -> list[Hashable]:
    """A key for each image of a series that is one picture's variants, and None for the others.

    A series that spans classes, or is much of its class, shows a fixed scene, and has to be divided.
    """
    keys: list[Hashable] = [None] * len(entries)
    members = defaultdict(list)
    for row in np.flatnonzero(np.bincount(series)[series] > 1).tolist():
        members[series[row], entries[row].part].append(row)
    class_sizes = Counter((entry.class_name, entry.part) for entry in entries)
    for key, rows in members.items():
        first, *others = {(entries[row].class_name, entries[row].part) for row in rows}
        if not others and len(rows) <= LARGEST_SHARE_OF_CLASS * class_sizes[first]:
            for row in rows:
                keys[row] = key
    return keys


def leaked(entries: Sequence[Entry], pictures: np.ndarray) -> np.ndarray:
    """Which images to leave out: a picture that is in several of train, val and test counts in the last."""
    parts = np.array([entry.part for entry in entries])
    last_parts = np.zeros_like(parts)
    np.maximum.at(last_parts, pictures, parts)
    leaks = parts < last_parts[pictures]
    trained = {entries[row].class_name for row in np.flatnonzero((parts == TRAIN) & ~leaks).tolist()}
    lost = sorted({entry.class_name for entry in entries} - trained)
    require(
        not lost,
        f"All training images of {some(lost)} are copies of images in the val or test part. Add others, or "
        "remove those parts. If they only look alike, set --data.copies identical.",
    )
    if copies := [entries[row].name for row in np.flatnonzero(leaks).tolist()]:
        log.warning(f"Not used, because val or test has a copy of the picture: {some(copies)}.")
    return leaks


def check_classes_differ(entries: Sequence[Entry], checksums: np.ndarray) -> None:
    """Refuse a class that is a copy of others, and name any single file that is in two classes."""
    firsts: dict[bytes, Entry] = {}
    pairs = [(firsts.setdefault(key, entry), entry) for entry, key in zip(entries, checksums, strict=True)]
    clashes = [(first, entry) for first, entry in pairs if first.class_name != entry.class_name]
    if not clashes:
        return
    examples = some([f"{first.name} = {entry.name}" for first, entry in clashes], most=3)
    sizes = Counter(entry.class_name for entry in entries)
    shared = Counter(entry.class_name for entry in {entry for pair in clashes for entry in pair})
    copied = sorted(name for name in shared if shared[name] > sizes[name] / 2)
    require(
        not copied,
        f"Most images of {some(copied)} are in another class too, such as {examples}. If a folder is a copy, "
        "leave it out with --data.exclude FOLDER.",
    )
    log.warning(f"The same file is in two classes: {examples}.")


def joined(*keys: Sequence[Hashable]) -> np.ndarray:
    """A number for each image, the same for images that a chain of equal keys links. None links nothing."""
    count, firsts = len(keys[0]), []
    for column in keys:
        first_rows: dict[Hashable, int] = {}
        firsts += [row if key is None else first_rows.setdefault(key, row) for row, key in enumerate(column)]
    return linked_groups(count, np.stack([np.tile(np.arange(count), len(keys)), firsts]))


def _group_in(name: str, pattern: re.Pattern[str]) -> str:
    match = pattern.search(name)
    if not match or not match[0]:
        raise UserError(
            f"The data's groups, {pattern.pattern}, finds nothing in {name}. It must find a group in the "
            "path of each image. Change it, or rename the file."
        )
    return next(filter(None, match.groups()), match[0])
