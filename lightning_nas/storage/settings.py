"""What must stay the same for stored trials to keep their meaning."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from lightning_nas.data import Images
from lightning_nas.storage.dotted_names import as_config, constructor_defaults, flatten
from lightning_nas.task import Task

MAY_CHANGE = re.compile(r"model\.(budget\..*|report_table|seed|evaluator\.(table|source))|data\.root")
"""A table is known by its content, not by its name or path."""
IMAGE_PATHS = ("data.root", "data.labels")
FINGERPRINT = "the images' fingerprint"
VIEW = "what the model sees"
SHAPE = "the networks' input and output"


def config_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The lasting settings of a config's `model` and `data`, by dotted name."""
    settings = flatten({part: config.get(part) for part in ("model", "data")})
    return {name: value for name, value in settings.items() if not MAY_CHANGE.fullmatch(name)}


def object_settings(model: Mapping[str, object], data: object) -> dict[str, Any]:
    """The same for a search that was built in Python, as far as its parts' attributes tell."""
    return config_settings(
        {"model": {name: as_config(part) for name, part in model.items()}, "data": as_config(data)}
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
    defaults: dict[str, Any] = {}
    for key, part in parts.items():
        defaults |= json.loads(json.dumps(constructor_defaults(key, part), default=str))
    one_sided = [
        name
        for name in sorted(stored.keys() ^ wanted.keys())
        if _within(name, parts if from_config else defaults)
    ]
    before = {**stored, **{name: defaults.get(name) for name in one_sided if name not in stored}}
    now = {**wanted, **{name: defaults.get(name) for name in one_sided if name not in wanted}}
    if isinstance(data := parts.get("data"), Images):
        # Their fingerprint tells whether the images are the same, wherever they are.
        now = {name: value for name, value in now.items() if name not in IMAGE_PATHS}
        # Format 1 stored the default as `flip: true`. What counts is whether the images in use are mirrored.
        if format_version == 1 and before.get("data.flip") and now.get("data.flip") is None:
            now["data.flip"] = not before.get(FINGERPRINT) or data.flip is not False
    return first_change(before, now)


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
