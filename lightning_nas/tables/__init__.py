"""Tables of finished training runs: opening them by name or path, and importing the official files."""

from lightning_nas.tables.importing import import_tables
from lightning_nas.tables.opening import open_table
from lightning_nas.tables.table import Table

__all__ = ["Table", "import_tables", "open_table"]
