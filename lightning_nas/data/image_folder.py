"""The user's own images, in a folder for each class."""

import logging
import re
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lightning_nas.data.cache import SMALLEST_SIZE, Decoded
from lightning_nas.data.images import Contents, Images
from lightning_nas.data.listing import Entry, list_images, some
from lightning_nas.data.splitting import TRAIN, Catalogue
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.task import Task


class ImageFolder(Images):
    """A folder of images for each class, directly in the root or in its train, val and test folders.

    Args:
        root: The folder. Parts that it lacks are cut from the training images.
        image_size: Images are resized and cropped to this many pixels. By default their typical shorter
            side, at most 224.
        groups: A regular expression that finds, in each path below the root, the name of a group whose
            images must stay in one part, such as photos of one product.
    """

    def __init__(
        self, root: str | Path, image_size: int | None = None, groups: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require(str(root), "The data's root is empty. Name a folder with a folder for each class.")
        require(
            image_size is None or image_size >= SMALLEST_SIZE,
            f"The data's image_size must be at least {SMALLEST_SIZE}, not {image_size}.",
        )
        require_positive(image_size=image_size)
        try:
            self._group_pattern = re.compile(unicodedata.normalize("NFC", groups)) if groups else None
        except re.error as error:
            raise UserError(
                f"The data's groups, {groups}, is no regular expression ({error}). Mend it."
            ) from error
        self.root = root
        self.image_size = image_size
        self.groups = groups

    def prepare_data(self) -> None:
        _ = self._found

    def load(self) -> Contents:
        entries, group_names, decoded = self._found
        used = _without_leaks(entries, decoded.facts["checksum"])
        entries, group_names = [entries[row] for row in used], group_names[used]
        checksums, self._moments = decoded.facts["checksum"][used], decoded.facts["moments"][used]
        _check_groups(entries, group_names)
        _warn_of_contradictions(entries, checksums)
        names, labels = np.unique([entry.class_name for entry in entries], return_inverse=True)
        self.class_names = names.tolist()
        _, size, channels = decoded.pixels.image_shape
        self.task = Task(len(names), channels, size)
        parts = np.array([entry.part for entry in entries])
        return Contents(
            decoded.pixels[used], Catalogue(labels, parts, _joined(group_names, checksums)), checksums
        )

    def measure(self, training: np.ndarray) -> None:
        mean, mean_square = self._moments[training].mean(axis=0)
        std = np.sqrt(np.maximum(mean_square - mean**2, 1))  # A constant channel must not divide by zero.
        self.mean, self.std = tuple(mean.round(2).tolist()), tuple(std.round(2).tolist())

    @cached_property
    def _found(self) -> tuple[list[Entry], np.ndarray, Decoded]:
        root = Path(self.root).expanduser()
        entries = list_images(root)
        group_names = np.array([self._group_of(entry) for entry in entries], dtype=object)
        return entries, group_names, Decoded(root, [entry.path for entry in entries], self.image_size)

    def _group_of(self, entry: Entry) -> str:
        if self._group_pattern is None:
            return entry.name
        match = self._group_pattern.search(entry.name)
        if not match or not match[0]:
            raise UserError(
                f"The data's groups, {self.groups}, finds nothing in {entry.name}. It must find a group "
                "in the path of each image. Change it, or rename the file."
            )
        return next(filter(None, match.groups()), match[0])


def _without_leaks(entries: list[Entry], checksums: np.ndarray) -> np.ndarray:
    """The rows to use. A file that is in several of train, val and test counts only in the last."""
    parts = np.array([entry.part for entry in entries])
    _, originals = np.unique(checksums, return_inverse=True)
    last_parts = np.zeros_like(parts)
    np.maximum.at(last_parts, originals, parts)
    leaks = parts < last_parts[originals]
    trained = {
        entry.class_name
        for entry, leak in zip(entries, leaks, strict=True)
        if entry.part == TRAIN and not leak
    }
    lost = sorted({entry.class_name for entry in entries} - trained)
    require(
        not lost,
        f"All training images of {some(lost)} are copies of images in the val or test folder. Add others, or "
        "remove those folders.",
    )
    if copies := [entries[row].name for row in np.flatnonzero(leaks)]:
        logging.getLogger(__name__).warning(
            f"Not used, because val or test has the same file: {some(copies)}."
        )
    return np.flatnonzero(~leaks)


def _warn_of_contradictions(entries: list[Entry], checksums: np.ndarray) -> None:
    firsts: dict[bytes, Entry] = {}
    pairs = [(firsts.setdefault(key, entry), entry) for entry, key in zip(entries, checksums, strict=True)]
    if clashes := [f"{a.name} = {b.name}" for a, b in pairs if a.class_name != b.class_name]:
        logging.getLogger(__name__).warning(f"The same file is in two classes: {some(clashes)}.")


def _check_groups(entries: list[Entry], group_names: np.ndarray) -> None:
    firsts: dict[str, Entry] = {}
    for entry, group in zip(entries, group_names, strict=True):
        first = firsts.setdefault(group, entry)
        require(
            first.part == entry.part,
            f"{first.name} and {entry.name} are both of the group {group!r}, which must stay in one part. "
            "Move them together, or change the data's groups.",
        )


def _joined(*keys: np.ndarray) -> np.ndarray:
    """A number for each image, the same for images that a chain of equal keys links."""
    count = len(keys[0])
    uniques = (np.unique(key, return_index=True, return_inverse=True) for key in keys)
    firsts = np.concatenate([first[inverse] for _, first, inverse in uniques])
    links = coo_array((np.ones(len(firsts)), (np.tile(np.arange(count), len(keys)), firsts)), (count, count))
    return connected_components(links, directed=False)[1]
