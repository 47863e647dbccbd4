"""Looks for the file that holds the labels."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lightning_nas.data.listing.entries import some
from lightning_nas.data.listing.image_index import ImageIndex
from lightning_nas.data.listing.label_table import LabelTable
from lightning_nas.errors import UserError, require

_MOST_TABLES = 20
"""Some data sets have a text file for each image."""


def named_table(root: Path, labels: str | Path, index: ImageIndex, example: str) -> LabelTable:
    given = Path(labels).expanduser()
    places = list(dict.fromkeys([given.absolute(), (root / given).absolute()]))
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise UserError(f"There is no label file {' or '.join(map(str, places))}. Mend --data.labels.")
    table = LabelTable(path, index)
    require(
        table.path_columns,
        f"No column of {path} names images in {root}, such as {example}. It needs a row for each image, with "
        "its path and its class. Check --data.labels and --data.root.",
    )
    return table


def only_table(root: Path, files: Mapping[str, Path], index: ImageIndex) -> LabelTable:
    tables = list(tables_naming_images(files, index))
    require(tables, f"No table in {root} that is UTF-8 text names its images. Name one with --data.labels.")
    require(
        len(tables) == 1,
        f"Several tables name the images: {some([str(table.path) for table in tables])}. Choose one with "
        "--data.labels.",
    )
    return tables[0]


def tables_naming_images(files: Mapping[str, Path], index: ImageIndex) -> Iterator[LabelTable]:
    """Those among the files that could hold labels. A form for handing in predictions does not."""
    names = [name for name in files if name.lower().endswith((".csv", ".tsv", ".txt"))]
    names.sort(key=lambda name: (name.lower().endswith(".txt"), name.count("/"), name))
    for name in names[:_MOST_TABLES]:
        with suppress(UserError):
            if "submission" not in files[name].name.lower():
                table = LabelTable(files[name], index)
                if table.path_columns and table.width > 1 and _is_about_images(table):
                    yield table


def _is_about_images(table: LabelTable) -> bool:
    """A read-me may mention an image, and a list of classes may have numbers that pass for ids."""
    cells = table.values(table.path_columns[0])
    return sum(bool(table.images(cell)) for cell in cells) >= max(4, len(cells) / 10)
