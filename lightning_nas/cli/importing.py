"""`import`: make a benchmark download, or a Parquet table, available by name."""

from lightning_nas.cli.parsing import Parser
from lightning_nas.tables import import_tables


def main(arguments: list[str]) -> None:
    parser = Parser(prog="lightning-nas import", description="Make a table available by its data set's name.")
    parser.add_argument(
        "path", help="A NAS-Bench-101 tfrecord, a NATS-Bench tar or folder, or a Parquet table."
    )
    for path in import_tables(parser.parse_args(arguments).path):
        print(f"Imported {path.parent.name} as `table: {path.stem}` ({path})")
