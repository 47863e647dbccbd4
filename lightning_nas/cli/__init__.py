"""The `lightning-nas` command."""

import argparse
import importlib
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from lightning_nas.errors import UserError
from lightning_nas.storage.full_disk import explaining_full_disk
from lightning_nas.training.allocator import keep_freed_memory

COMMANDS = {
    "fit": ("fit", "run one search, or continue it"),
    "study": ("study", "compare methods over many seeds"),
    "report": ("report", "figures and a summary of a run or a study, finished or not"),
    "retrain": ("retrain", "train the chosen network fully, test it once and export it"),
    "score": ("score", "NASWT, parameters and FLOPs of given architectures"),
    "import": ("importing", "make a benchmark download, or a Parquet table, available by name"),
}


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("lightning-nas", description="Evolutionary neural architecture search.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, purpose) in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    module, _ = COMMANDS[parser.parse_args(arguments[:1]).command]

    keep_freed_memory()
    sys.path.append(str(Path.cwd()))  # so that a config can name the user's own classes
    try:
        # Each command has a parser of its own, built only when it is the one wanted.
        command = importlib.import_module(f"lightning_nas.cli.{module}")
        # Searchers' matrices are small: more threads slow them, and make results depend on the machine.
        with threadpool_limits(1, "blas"), explaining_full_disk("Make room, and run the same command again."):
            command.main(arguments[1:])
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
