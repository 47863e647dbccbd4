"""A stratified, seeded split into training, validation and test images."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightning_nas.errors import UserError, require

TRAIN, VAL, TEST = range(3)
HELD_OUT_SHARE = 0.1


class Split(NamedTuple):
    """The indices of each part's images."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Catalogue(NamedTuple):
    """What a split must know of each image."""

    labels: np.ndarray
    parts: np.ndarray
    """TRAIN, VAL or TEST, as the data set itself has it."""
    groups: np.ndarray
    """Numbers below the count of images. Images with the same number stay together."""
    checksums: np.ndarray
    """Each changes when its image does."""


def cut(catalogue: Catalogue, class_names: Sequence[str], val_images: int | None, seed: int) -> Split:
    """Keep the parts that the data set has, and cut the others from its training images."""
    labels, parts = catalogue.labels, catalogue.parts.copy()
    groups = np.random.RandomState(seed).permutation(len(labels))[catalogue.groups]
    sizes = np.bincount(labels[parts == TRAIN], minlength=len(class_names))
    # The test images first, so that val_images does not change them.
    missing = [part for part in (TEST, VAL) if part not in parts]
    for done, part in enumerate(missing):
        training = np.flatnonzero(parts == TRAIN)
        wanted = np.maximum(np.round(HELD_OUT_SHARE * sizes), 1)
        if part == VAL and val_images:
            require(
                val_images <= len(training) - len(sizes),
                f"Of {len(training):,} training images, {val_images:,} cannot be held out for validation. "
                "Lower the data's val_images.",
            )
            wanted = np.bincount(labels[shuffled(training, labels, seed)[:val_images]], minlength=len(sizes))
        held_out = _choose_groups(labels[training], groups[training], wanted, spare=len(missing) - done)
        parts[training[np.isin(groups[training], held_out)]] = part
        for label in np.setdiff1d(np.flatnonzero(wanted), labels[parts == part]):
            raise UserError(
                f"The class {class_names[label]!r} has too few images ({sizes[label]}) to hold some out for "
                f"{'validation' if part == VAL else 'the test'}. It needs at least {len(missing) + 1}, where "
                "copies of a picture, and the images of one group, count as one. Add images, or remove "
                "the class. If they only look alike, set --data.copies identical."
            )
    return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VAL, TEST)))


def shuffled(indices: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """A random order whose every beginning has the classes in proportion, starting with one of each."""
    indices = np.random.RandomState(seed).permutation(indices)  # NumPy freezes this stream.
    sizes = np.bincount(labels[indices])
    progress = np.empty(len(indices))
    progress[np.argsort(labels[indices], kind="stable")] = np.concatenate([np.arange(n) / n for n in sizes])
    return indices[np.argsort(progress, kind="stable")]


def _choose_groups(labels: np.ndarray, groups: np.ndarray, wanted: np.ndarray, spare: int) -> list[int]:
    """Groups with about `wanted` images of each class, lowest numbers first, leaving each class `spare`."""
    members: dict[int, dict[int, int]] = defaultdict(dict)
    for (group, label), count in Counter(zip(groups.tolist(), labels.tolist(), strict=True)).items():
        members[group][label] = count
    groups_left = Counter(label for counts in members.values() for label in counts)
    target, lacking = wanted.tolist(), wanted.tolist()
    chosen = []

    def take(group: int) -> None:
        if all(groups_left[label] > spare for label in members[group]):
            chosen.append(group)
            for label, count in members.pop(group).items():
                groups_left[label] -= 1
                lacking[label] -= count

    for group in sorted(members):
        # Whether it lowers the squared distance from the target, relative to each class's size.
        if sum(n * (2 * lacking[c] - n) / max(target[c], 1) for c, n in members[group].items()) > 0:
            take(group)
    # A class whose groups are all too large gets its smallest.
    for group in sorted(members, key=lambda group: sum(members[group].values())):
        if any(lacking[label] == target[label] > 0 for label in members[group]):
            take(group)
    return chosen
