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

    def parse_args(self, *args: Any, **kwargs: Any) -> Namespace:  # type: ignore[override]
        try:
            return super().parse_args(*args, **kwargs)
        except UnicodeDecodeError as error:
            raise UserError(f"A config file is not UTF-8 text ({error}). Save it as UTF-8.") from error

    def instantiate_classes(self, config: Namespace, *args: Any, **kwargs: Any) -> Namespace:
        for group in ("model.budget", "model.limits"):
            if group in config and config[group] is None:  # as when all its lines are commented out
                config[group] = Namespace()
        try:
            return self.instantiate(config, *args, **kwargs)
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
