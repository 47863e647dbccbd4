"""From what a config says to a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_nas.errors import UserError, require
from lightning_nas.tables import catalogue
from lightning_nas.tables.bundled import bundled_table
from lightning_nas.tables.parquet import MEASURES, read_rows
from lightning_nas.tables.table import Table

if TYPE_CHECKING:
    from lightning_nas.spaces import Space

_shared: ContextVar[dict[tuple[str, str], Table]] = ContextVar("shared")


@contextmanager
def sharing_tables() -> Iterator[None]:
    """Within this block a table is read once, however often it is opened."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def open_table(name_or_path: str, space: "Space") -> Table:
    """Open a Parquet file, or the table that a data set's name stands for in this space."""
    tables, key = _shared.get({}), (name_or_path, space.name)
    if key not in tables:
        tables[key] = _open(name_or_path, space)
    return tables[key]


def _open(name_or_path: str, space: "Space") -> Table:
    path = Path(name_or_path).expanduser()
    if path.suffix or path.name != name_or_path:
        return _open_file(path, space)

    name = name_or_path.lower()
    path = catalogue.path_of(space.name, name)
    if space.name == catalogue.NASBENCH101 and name == "cifar10" and not path.exists():
        from lightning_nas.tables.download import download_nasbench101

        download_nasbench101(path)
    if path.exists():
        return _open_file(path, space)
    if space.name == catalogue.NATS_TOPOLOGY and name in catalogue.TASKS:
        return bundled_table(name, space)
    if space.name == catalogue.NATS_SIZE and name in catalogue.TASKS:
        raise UserError(
            f"The {space.name} table for {name} is not imported yet. {catalogue.how_to_import(space.name)}"
        )
    raise UserError(
        f"There is no {space.name} table named {name_or_path!r} (known names: {_names(space.name)}). Give a "
        "known name or the path of a .parquet file, or add a name with `lightning-nas import PATH`."
    )


def _open_file(path: Path, space: "Space") -> Table:
    rows, labels = read_rows(path, [space.table_column, "epochs", "repeat", *MEASURES])
    require(
        labels["space"] == space.name,
        f"{path} is a table of the {labels['space']} space, but the search is over {space.name}. "
        "Change the space or the table.",
    )
    table = Table(rows, space.table_column, str(path), **labels)
    if space.table_column == "architecture":
        _require_spelling(table.keys[0], space, path)
    return table


def _require_spelling(key: str, space: "Space", path: Path) -> None:
    """Under the wrong metadata, or spelled another way, no architecture would ever be found."""
    try:
        wanted = space.table_key(space.parse(key))
    except UserError as error:
        raise UserError(f"{path} holds architectures of another space than {space.name}. {error}") from error
    require(
        key == wanted, f"{path} has {key!r} for {wanted!r}. Write each as `str(space.parse(text))` gives it."
    )


def _names(space: str) -> str:
    names = {path.stem for path in catalogue.folder_of(space).glob("*.parquet")}
    if space == catalogue.NASBENCH101:
        names.add("cifar10")
    if space in catalogue.NATS_ARCHIVES:
        names.update(catalogue.TASKS)
    return ", ".join(sorted(names)) or "none"
