"""Builds the methods of a study from its config."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import yaml
from jsonargparse import Namespace

from lightning_nas.cli.parsing import Parser, add_search_arguments
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.engine.module import DEFAULT_SEARCHER
from lightning_nas.errors import UserError, require
from lightning_nas.storage.settings import config_settings
from lightning_nas.studies.study import MethodSetup
from lightning_nas.tables.opening import sharing_tables


class Methods(list[MethodSetup]):
    """The named methods of a study's config, built, checked and prepared before any of them runs."""

    def __init__(self, config: dict[str, Any], names: list[str]) -> None:
        self.config, self.names = config, names
        parser = Parser()
        add_search_arguments(parser)
        shared = {key: config.get(key) for key in ("model", "data")}
        with sharing_tables():
            base = parser.instantiate_classes(parser.parse_object(shared))
            super().__init__(_build(parser, config, name) for name in names)
            self.accelerator = self._choose_accelerator()
            runner = standalone_runner(self.accelerator)
            for method in self:
                if not method.module.truth_source:
                    method.module.report_table = base.model.truth_source
                with _naming_in_errors(method.name):
                    method.module.prepare(base.get("data"), runner)
        datasets = {method.module.truth.dataset for method in self if method.module.truth}
        require(
            len(datasets) <= 1,
            f"The methods are on {' and '.join(sorted(datasets))}. Give each a study of its own.",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker gets only the config, and builds its own modules for its own device."""
        return Methods, (self.config, self.names)

    def _choose_accelerator(self) -> str:
        if self.config["accelerator"] != "auto":
            return self.config["accelerator"]
        runs_networks = any(method.module.evaluator.needs_images for method in self)
        return "cuda" if runs_networks and torch.cuda.is_available() else "cpu"


def _build(parser: Parser, config: dict[str, Any], name: str) -> MethodSetup:
    replaced = config["methods"][name]
    with _naming_in_errors(name):
        require("space" not in replaced, "A study has one space. Move `space` to `model`.")
        for part, value in replaced.items():
            require(
                not (isinstance(value, dict) and "init_args" in value and "class_path" not in value),
                f"`{part}` is replaced whole, so give its class_path too.",
            )
        model = config["model"] | replaced
        model["searcher"] = model["searcher"] or DEFAULT_SEARCHER.__name__
        parsed = parser.parse_object({"model": model, "data": config.get("data")})
        if config["start"]:
            require("start" in parsed.model.searcher.get("init_args", {}), "Its searcher takes no `start`.")
            parsed.model.searcher.init_args.start = config["start"]
        settings = config_settings(yaml.safe_load(parser.dump(parsed, skip_unset=False)))
        return MethodSetup(name, parser.instantiate_classes(Namespace(model=parsed.model)).model, settings)


@contextmanager
def _naming_in_errors(method: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"In the method {method!r}: {error}") from error
