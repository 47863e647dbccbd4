"""What the commands' parsers share."""

from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule
from pytorch_lightning.cli import LightningArgumentParser

from lightning_nas.commands.mistakes import explain
from lightning_nas.engine.module import SearchModule
from lightning_nas.errors import UserError

DEFAULT_SEARCHER = "GuidedEvolution"
"""Filled in after parsing. As the parser's default, it would hand its settings on to any other searcher."""


class Parser(LightningArgumentParser):
    """Raises `UserError` in place of printing the usage and exiting."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # an inner parser, whose complaint the outer one passes on
            super().error(message, ex)
        raise UserError(explain(message, (action.dest for action in self._actions))) from ex

    def instantiate_classes(self, *args: Any, **kwargs: Any) -> Namespace:
        try:
            return self.instantiate(*args, **kwargs)
        except ValueError as error:
            if str(error).startswith("Does not validate"):  # how an optional setting reports any exception
                self.error(str(error), error)
            raise


def add_search_arguments(parser: LightningArgumentParser) -> None:
    """The `model` and `data` of a study, which gives out the seeds itself."""
    parser.add_class_arguments(SearchModule, "model", skip={"seed"})
    parser.add_subclass_arguments(LightningDataModule, "data", fail_untyped=False)


def logs_folder(config: Namespace) -> Path:
    """Where the runs of a config go by default: named after its first file."""
    return Path("logs") / (Path(config.config[0]).stem if config.config else "search")
