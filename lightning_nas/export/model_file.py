"""The trained model as one file, which holds only tensors, text and numbers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from lightning_nas.data.pixels.view import View
from lightning_nas.errors import UserError, require
from lightning_nas.export.classifier import Classifier
from lightning_nas.export.format_1 import Format1Classifier
from lightning_nas.networks import operations
from lightning_nas.spaces import CellSpace, NasBench101, NatsSize, NatsTopology, Space
from lightning_nas.storage.tensor_files import read_tensors, write_tensors
from lightning_nas.task import Task

FORMAT_VERSION = 2
SPACES = {space.__name__: space for space in (CellSpace, NasBench101, NatsSize, NatsTopology)}
"""The only classes that a file can have built."""


def load(path: str | Path, space: Space | None = None) -> Classifier:
    """The model that `retrain` saved, on the CPU and in evaluation mode.

    Args:
        path: Its model.pt.
        space: The space that was searched. Needed only if that, or one of its operations, is your own.
    """
    file = Path(path).expanduser()
    require(not file.is_dir(), f"{path} is a folder. Name the model.pt that retrain wrote.")
    content = read_tensors(file)
    require("weights" in content, f"{path} is damaged, or not a model. Name the model.pt that retrain wrote.")
    require(
        content["format_version"] <= FORMAT_VERSION,
        f"{path} was written by a newer Lightning NAS. Upgrade to open it.",
    )
    if space is None:
        require(
            _is_built_in(content["space"], content["space_settings"]),
            f"{path} was built with your own code, which a model file never runs. "
            f"Pass the space as the search had it: load(path, space={content['space']}(...)).",
        )
        space = SPACES[content["space"]](**content["space_settings"])
    task = Task(**content["task"])
    with torch.random.fork_rng(devices=[]):
        network = space.build_for(space.parse(content["architecture"]), task)
    try:
        network.load_state_dict(content["weights"])
    except RuntimeError as error:
        raise UserError(
            f"The weights in {path} do not fit this {type(space).__name__}. Give it the search's settings."
        ) from error
    parts = network, task, content["class_names"], content["mean"], content["std"]
    if content["format_version"] == 1:
        return Format1Classifier(*parts, View(task.image_size, task.channels, resize="crop")).eval()
    return Classifier(*parts, content["view"] and View(**content["view"])).eval()


def describe_space(space: Space, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A model file's entries for a space that was built from these settings."""
    built_in = type(space) in SPACES.values()
    return {"space": type(space).__name__, "space_settings": dict(settings) if built_in else None}


def write_model(path: Path, content: Mapping[str, Any]) -> None:
    write_tensors(path, {"format_version": FORMAT_VERSION, **content})


def _is_built_in(space: str, settings: Mapping[str, Any] | None) -> bool:
    """A CellSpace imports any operation that is not one of ours."""
    if space not in SPACES or settings is None:
        return False
    return all(
        isinstance(name, str) and name in operations.BUILT_IN for name in settings.get("operations", ())
    )
