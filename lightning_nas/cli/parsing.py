"""What the commands' parsers share."""

import itertools
from argparse import Action
from collections.abc import Sequence
from contextlib import chdir
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import ActionConfigFile, Namespace
from pytorch_lightning import LightningDataModule
from pytorch_lightning.cli import LightningArgumentParser

from lightning_nas.cli.coercion import coerce
from lightning_nas.cli.config_files import find_config, read_config
from lightning_nas.cli.error_messages import IS_A_GROUP, explain
from lightning_nas.engine.module import SearchModule
from lightning_nas.errors import UserError, require
from lightning_nas.storage.run_folder import LOGS


class Parser(LightningArgumentParser):
    """Takes input as people write it, and raises `UserError` in place of printing the usage and exiting."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # an inner parser, whose complaint the outer one passes on
            super().error(message, ex)
        raise UserError(explain(message, (action.dest for action in self._actions))) from ex

    def parse_args(self, args: Sequence[str], *more: Any, **kwargs: Any) -> Namespace:  # type: ignore[override]
        arguments = []
        for previous, argument in itertools.pairwise(["", *args]):
            option, equals, value = argument.partition("=")
            if equals and option.startswith("--"):
                arguments.append(f"{option}={self._option_value(option, value)}")
            else:
                arguments.append(self._option_value(previous, argument))
        return super().parse_args(arguments, *more, **kwargs)

    def parse_path(self, path: Any, **kwargs: Any) -> Namespace:  # type: ignore[override]
        text = read_config(Path(path))
        with chdir(Path(path).parent):  # a config may name others beside it
            return self.parse_string(text, **kwargs)

    def instantiate_classes(self, config: Namespace, *args: Any, **kwargs: Any) -> Namespace:
        for group in ("model.budget", "model.limits"):
            if group in config and config[group] is None:  # as when all its lines are commented out
                config[group] = Namespace()
            require(isinstance(config.get(group, {}), Namespace | dict), IS_A_GROUP.format(key=group))
        try:
            return self.instantiate(config, *args, **kwargs)
        except ValueError as error:
            if str(error).startswith("Does not validate"):  # how an optional setting reports any exception
                self.error(str(error), error)
            raise

    def _option_value(self, option: str, value: str) -> str:
        action = self._option_string_actions.get(option.removesuffix(".class_path").removesuffix(".help"))
        if action is None or value.startswith("--"):
            return value
        if isinstance(action, ActionConfigFile):
            return str(find_config(value))
        return str(coerce(value, getattr(action, "_typehint", None), action.dest))

    def _check_value_key(self, action: Action, value: Any, key: str, *args: Any, **kwargs: Any) -> Any:
        """Every value of a config passes through here, with the action that knows its type."""
        value = coerce(value, getattr(action, "_typehint", None), key)
        return super()._check_value_key(action, value, key, *args, **kwargs)


def add_search_arguments(parser: LightningArgumentParser) -> None:
    """The `model` and `data` of a study, which gives out the seeds itself."""
    parser.add_class_arguments(SearchModule, "model", skip={"seed"})
    parser.add_subclass_arguments(LightningDataModule, "data", fail_untyped=False)


def logs_folder(configs: Sequence[PathLike[str]] | None) -> Path:
    """Where runs go by default: named after the first config file."""
    return LOGS.with_name(Path(configs[0]).stem) if configs else LOGS
