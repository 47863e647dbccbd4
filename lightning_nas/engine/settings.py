"""What must stay the same for stored trials to keep their meaning."""

import json
import re
from collections.abc import Mapping
from typing import Any

from lightning_nas.networks.recipe import Recipe
from lightning_nas.surrogates import Surrogate

MAY_CHANGE = re.compile(r"model\.(budget\..*|report_table|seed|evaluator\.(table|source))|data\.root")
"""A table is known by its content, not by its name or path."""
FINGERPRINT = "the images' fingerprint"


def config_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The lasting settings of a config's `model` and `data`, by dotted name."""
    settings = _flatten({part: config.get(part) for part in ("model", "data")})
    return {name: value for name, value in settings.items() if not MAY_CHANGE.fullmatch(name)}


def object_settings(model: Mapping[str, object], data: object) -> dict[str, Any]:
    """The same for a search that was built in Python, as far as its parts' attributes tell."""
    return config_settings(
        {"model": {name: _as_config(part) for name, part in model.items()}, "data": _as_config(data)}
    )


def first_change(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """Name a setting that differs. One that only a newer or older version knows does not count."""
    for key, value in json.loads(json.dumps(wanted)).items():
        if stored.get(key, value) != value:
            if key == FINGERPRINT and value and stored[key]:
                return f"{key} has changed, as it does when images are added, removed, edited or split anew"
            return f"{key} was {stored[key]!r} and is now {value!r}"
    return None


def _flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        if not isinstance(value, Mapping):
            flat[f"{prefix}{key}"] = value
            continue
        if "class_path" in value:
            flat[f"{prefix}{key}"] = value["class_path"].rpartition(".")[2]
            value = {**value.get("init_args", {}), **value.get("dict_kwargs", {})}
        flat |= _flatten(value, f"{prefix}{key}.")
    return flat


def _as_config(part: object) -> Any:
    if _is_plain(part):
        return part
    attributes = {
        name: _as_config(value)
        for name, value in vars(part).items()
        if not name.startswith("_") and (isinstance(value, Surrogate | Recipe) or _is_plain(value))
    }
    return {"class_path": type(part).__name__, "init_args": attributes}


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str)
