"""The user's own images, labelled by their folders, their names or a file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lightning_nas.data.copies import grouping
from lightning_nas.data.copies.similarity import Likeness
from lightning_nas.data.images import Images
from lightning_nas.data.listing import Selection, list_images
from lightning_nas.data.listing.selection import regular_expression
from lightning_nas.data.pixels.cache import FolderCache
from lightning_nas.data.pixels.mirroring import mirroring_keeps_classes, rows_to_probe
from lightning_nas.data.pixels.pixel_file import PixelFile
from lightning_nas.data.pixels.view import WHITE, Resize, View
from lightning_nas.data.pixels.view_choice import SMALLEST_SIZE, choose_view
from lightning_nas.data.splitting import Catalogue
from lightning_nas.errors import require, require_positive
from lightning_nas.task import Task


class ImageFolder(Images):
    """A folder of images for each class, directly in the root or in its train, val and test folders.

    Args:
        root: The folder. Parts that it lacks are cut from the training images.
        image_size: Images become squares of this side. By default their typical longer side, at most 224.
        groups: A regular expression that finds, in each path below the root, the name of a group whose
            images must stay in one part, such as photos of one product.
        copies: Which images count as one picture and stay in one part: those that are `similar`, such as
            resized or saved again, or only `identical` files.
        resize: How images become square. By default they are stretched, or padded if their proportions
            tell the classes apart.
        value_range: The values that are black and white in images of more than 8 bits. By default the
            training images' own.
        background: The grey behind transparent parts and padding, from 0 to 255. By default white, or
            another on which the images stand out.
        include: Use only the paths that match one of these patterns, such as "*.jpg".
        exclude: Leave out the paths that match one of these patterns, such as "drafts".
        labels: A CSV of paths below the root and their classes, in place of class folders.
        path_column: Its column of paths, by header or counted from 1.
        label_column: Its column of classes.
        part_column: Its column that says train, val or test.
        group_column: Its column of groups.
        label_pattern: A regular expression that finds the class in each path, in place of class folders.
    """

    def __init__(
        self,
        root: str | Path,
        image_size: int | None = None,
        groups: str | None = None,
        copies: Literal["similar", "identical"] = "similar",
        resize: Resize | None = None,
        value_range: tuple[float, float] | None = None,
        background: int | None = None,
        include: list[str] | str | None = None,
        exclude: list[str] | str | None = None,
        labels: str | Path | None = None,
        path_column: int | str | None = None,
        label_column: int | str | None = None,
        part_column: int | str | None = None,
        group_column: int | str | None = None,
        label_pattern: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(str(root), "The data's root is empty. Name a folder with a folder for each class.")
        _check_view_settings(image_size, resize, value_range, background)
        self.root = root
        self.image_size = image_size
        self.groups = groups
        self.copies = copies
        self.resize = resize
        self.value_range = value_range
        self.background = background
        self._group_pattern = regular_expression("groups", groups) if groups else None
        self._selection = Selection(
            include, exclude, labels, path_column, label_column, part_column, group_column, label_pattern
        )

    def prepare_data(self) -> None:
        self.setup()

    def catalogue(self) -> Catalogue:
        root = Path(self.root).expanduser()
        entries, self._unused = list_images(root, self._selection)
        groups = grouping.named_groups(entries, self._group_pattern)
        self._cache = FolderCache(root, [entry.name for entry in entries], [entry.path for entry in entries])
        survey = self._cache.survey()
        grouping.check_classes_differ(entries, survey.facts["checksum"])
        similar = Likeness(survey.copies, survey.series) if self.copies == "similar" else None
        pictures = grouping.pictures(entries, survey.facts["checksum"], similar)
        leaks = grouping.leaked(entries, pictures)
        self._unused |= {entries[row].name: "copy of a held-out image" for row in np.flatnonzero(leaks)}

        self._used = used = np.flatnonzero(~leaks)
        self._survey, self._names = survey.rows(used), [entries[row].name for row in used]
        names, labels = np.unique([entries[row].class_name for row in used], return_inverse=True)
        self.class_names = names.tolist()
        return Catalogue(
            labels,
            np.array([entries[row].part for row in used]),
            grouping.joined(groups[used].tolist(), pictures[used].tolist()),
            self._survey.facts["checksum"],
        )

    def decode(self, training: np.ndarray, labels: np.ndarray) -> PixelFile:
        settings = self.image_size, self.resize, self.value_range, self.background
        view = choose_view(self._survey.rows(training), labels, *settings)
        pixels, moments = self._cache.pixels(view, self._used)
        if self.flip is None:
            self.flip = self._mirroring_is_safe(view, pixels[training], labels)
        self.view = replace(view, flip=self.flip)
        self.task = Task(len(self.class_names), view.channels, view.size)
        mean, mean_square = moments[training].mean(axis=0)
        std = np.sqrt(np.maximum(mean_square - mean**2, 1))  # A constant channel must not divide by zero.
        self.mean, self.std = tuple(mean.round(2).tolist()), tuple(std.round(2).tolist())
        return pixels

    def records(self) -> Iterator[dict[str, Any]]:
        for record, name in zip(super().records(), self._names, strict=True):
            yield record | {"image": name}
        for name, reason in sorted(self._unused.items()):
            yield {"image": name, "class": None, "part": f"unused: {reason}", "group": None}

    @property
    def alters_pixels(self) -> bool:
        facts, size = self._survey.facts, self.view.size
        height, width = facts["size"].T
        plain = ~facts["deep"] & np.isin(facts["bands"], (1, 3)) & np.isnan(facts["visibility"][:, 0])
        return not (plain & (height == width) & (height < 2 * size)).all()

    def _mirroring_is_safe(self, view: View, pixels: PixelFile, labels: np.ndarray) -> bool:
        rows = rows_to_probe(labels, math.prod(view.shape))
        [safe] = self._cache.remembered(
            f"{view.size}-mirroring",
            [repr(view), pixels.offsets[rows].tolist(), labels[rows].tolist()],
            lambda: [mirroring_keeps_classes(pixels[rows].read(), labels[rows])],
        )
        return bool(safe)


def _check_view_settings(
    size: int | None, resize: str | None, value_range: tuple[float, float] | None, background: int | None
) -> None:
    require(
        size is None or size >= SMALLEST_SIZE,
        f"The data's image_size must be at least {SMALLEST_SIZE}, not {size}.",
    )
    require_positive(image_size=size)
    require(
        resize in (None, "stretch", "pad", "crop"),
        f"The data's resize is {resize!r}. Choose from stretch, pad and crop.",
    )
    require(
        value_range is None or -np.inf < value_range[0] < value_range[1] < np.inf,
        f"The data's value_range is {value_range}. Give the lower value first, as in [0, 4095].",
    )
    require(
        background is None or 0 <= background <= WHITE,
        f"The data's background is {background}. Give a grey from 0 (black) to 255 (white).",
    )
