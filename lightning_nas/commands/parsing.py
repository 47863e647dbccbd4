"""What the commands' parsers share."""

import re
from collections.abc import Mapping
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
MAY_CHANGE = re.compile(r"model\.(budget\..*|report_table|seed|evaluator\.table)|data\.root")
"""Settings that leave stored trials meaning what they did. A table is known by its content instead."""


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


def lasting_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of `model` and `data` that a run must keep, by dotted name."""
    settings = _flatten({part: config.get(part) for part in ("model", "data")})
    return {name: value for name, value in settings.items() if not MAY_CHANGE.fullmatch(name)}


def _flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        if not isinstance(value, Mapping):
            flat[prefix + key] = value
            continue
        if "class_path" in value:
            flat[prefix + key] = value["class_path"].rpartition(".")[2]
            value = {**value.get("init_args", {}), **value.get("dict_kwargs", {})}
        flat |= _flatten(value, f"{prefix}{key}.")
    return flat


def logs_folder(config: Namespace) -> Path:
    """Where the runs of a config go by default: named after its first file."""
    return Path("logs") / (Path(config.config[0]).stem if config.config else "search")
