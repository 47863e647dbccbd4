"""What the commands' parsers share."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule
from pytorch_lightning.cli import LightningArgumentParser

import lightning_nas.surrogates  # noqa: F401  (configs name imported classes without their module)
from lightning_nas.engine.module import SearchModule
from lightning_nas.errors import UserError

DEFAULT_SEARCHER = {"class_path": "lightning_nas.searchers.NasEaFa"}
MAY_CHANGE = re.compile(r"model\.(budget\..*|report_table|seed|evaluator\.table)|data\.root")
"""Settings that leave stored trials meaning what they did. A table is known by its content instead."""


class Parser(LightningArgumentParser):
    """Raises `UserError` in place of printing the usage and exiting."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise UserError(message) from ex


def add_search_arguments(parser: LightningArgumentParser) -> None:
    """The `model` and `data` of a study, which gives out the seeds itself."""
    parser.add_class_arguments(SearchModule, "model", skip={"seed"})
    parser.add_subclass_arguments(LightningDataModule, "data", fail_untyped=False)
    parser.set_defaults({"model.searcher": DEFAULT_SEARCHER})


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
