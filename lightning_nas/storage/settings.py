"""What must stay the same for stored trials to keep their meaning."""

import inspect
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from lightning_nas.data import Images
from lightning_nas.surrogates import Surrogate
from lightning_nas.task import Task
from lightning_nas.training.recipe import Recipe

MAY_CHANGE = re.compile(r"model\.(budget\..*|report_table|seed|evaluator\.(table|source))|data\.root")
"""A table is known by its content, not by its name or path."""
IMAGE_PATHS = ("data.root", "data.labels")
FINGERPRINT = "the images' fingerprint"
VIEW = "what the model sees"
SHAPE = "the networks' input and output"


def config_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The lasting settings of a config's `model` and `data`, by dotted name."""
    settings = _flatten({part: config.get(part) for part in ("model", "data")})
    return {name: value for name, value in settings.items() if not MAY_CHANGE.fullmatch(name)}


def object_settings(model: Mapping[str, object], data: object) -> dict[str, Any]:
    """The same for a search that was built in Python, as far as its parts' attributes tell."""
    return config_settings(
        {"model": {name: _as_config(part) for name, part in model.items()}, "data": _as_config(data)}
    )


def setting_change(
    stored: Mapping[str, Any],
    wanted: Mapping[str, Any],
    parts: Mapping[str, object],
    format_version: int,
    from_config: bool = True,
) -> str | None:
    """Name a setting that differs. Where only one side has it, the other has it at its default.

    Args:
        stored: The settings of stored results, by dotted name.
        wanted: The settings now.
        parts: The objects that have these settings, by dotted name.
        format_version: Of the file that held `stored`.
        from_config: If not, the names are of attributes, and only a constructor's arguments are settings.
    """
    defaults = {name: value for key, part in parts.items() for name, value in _defaults(key, part).items()}
    defaults = json.loads(json.dumps(defaults, default=str))
    stored, wanted = dict(stored), dict(wanted)
    for name in sorted(stored.keys() ^ wanted.keys()):
        if _within(name, parts if from_config else defaults):
            stored.setdefault(name, defaults.get(name))
            wanted.setdefault(name, defaults.get(name))
    if isinstance(data := parts.get("data"), Images):
        # Their fingerprint tells whether the images are the same, wherever they are.
        wanted = {name: value for name, value in wanted.items() if name not in IMAGE_PATHS}
        # Format 1 stored the default as `flip: true`. What counts is whether the images in use are mirrored.
        if format_version == 1 and stored.get("data.flip") and wanted.get("data.flip") is None:
            wanted["data.flip"] = not stored.get(FINGERPRINT) or data.flip is not False
    return first_change(stored, wanted)


def first_change(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """Name a value that differs, of those that both sides have."""
    for key, value in json.loads(json.dumps(wanted)).items():
        if stored.get(key, value) != value:
            if key == FINGERPRINT and value and stored[key]:
                return f"{key} has changed, as it does when images are added, removed, edited or split anew"
            return f"{key} was {stored[key]!r} and is now {value!r}"
    return None


def view_text(data: object) -> str | None:
    """None if the view leaves the pixels as format 1 had them, which stored no view."""
    return str(data.view) if isinstance(data, Images) and data.alters_pixels else None


def outdated_view(stored: Mapping[str, Any], data: object) -> str | None:
    """Why results of format 1 must not be joined by new ones."""
    if VIEW in stored or not stored.get(FINGERPRINT) or not view_text(data):
        return None
    return (
        "an earlier Lightning NAS began it on the central square of each image, and what the model sees is "
        f"now {view_text(data)}. Its results stay as they are"
    )


def shape_text(task: Task) -> str:
    return f"{'x'.join(map(str, task.input_shape))} to {task.num_classes} classes"


def _within(name: str, groups: Collection[str]) -> bool:
    return any(f"{name}.".startswith(f"{group}.") for group in groups)


def _defaults(key: str, part: object) -> dict[str, Any]:
    """Of the arguments that its constructors take. None where there is no default."""
    defaults: dict[str, Any] = {}
    constructors = [vars(cls)["__init__"] for cls in type(part).__mro__ if "__init__" in vars(cls)]
    for constructor in filter(inspect.isfunction, reversed(constructors)):
        for name, parameter in inspect.signature(constructor).parameters.items():
            if isinstance(value := getattr(part, name, None), Surrogate | Recipe):
                defaults |= _defaults(f"{key}.{name}", value)
            else:
                default = None if parameter.default is parameter.empty else parameter.default
                defaults |= _flatten({f"{key}.{name}": default}) | {f"{key}.{name}": default}
    return defaults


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
