"""Configs, objects and their defaults as flat settings, such as `model.searcher.optimism`."""

import inspect
from collections.abc import Mapping
from typing import Any

from lightning_nas.surrogates import Surrogate
from lightning_nas.training.recipe import Recipe


def constructor_defaults(key: str, part: object) -> dict[str, Any]:
    """By dotted name below `key`. None for an argument that has no default."""
    defaults: dict[str, Any] = {}
    constructors = [vars(cls)["__init__"] for cls in type(part).__mro__ if "__init__" in vars(cls)]
    for constructor in filter(inspect.isfunction, reversed(constructors)):
        for name, parameter in inspect.signature(constructor).parameters.items():
            if isinstance(value := getattr(part, name, None), Surrogate | Recipe):
                defaults |= constructor_defaults(f"{key}.{name}", value)
            else:
                default = None if parameter.default is parameter.empty else parameter.default
                defaults |= flatten({f"{key}.{name}": default}) | {f"{key}.{name}": default}
    return defaults


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted name. A class is given by its name alone."""
    flat = {}
    for key, value in config.items():
        if not isinstance(value, Mapping):
            flat[f"{prefix}{key}"] = value
            continue
        if "class_path" in value:
            flat[f"{prefix}{key}"] = value["class_path"].rpartition(".")[2]
            value = {**value.get("init_args", {}), **value.get("dict_kwargs", {})}
        flat |= flatten(value, f"{prefix}{key}.")
    return flat


def as_config(part: object) -> Any:
    """An object as a config would give it, as far as its public attributes tell."""
    if _is_plain(part):
        return part
    attributes = {
        name: as_config(value)
        for name, value in vars(part).items()
        if not name.startswith("_") and (isinstance(value, Surrogate | Recipe) or _is_plain(value))
    }
    return {"class_path": type(part).__name__, "init_args": attributes}


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str)
