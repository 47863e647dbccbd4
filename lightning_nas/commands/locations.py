"""Finds the files and modules that a config names, also from another folder than it was first used in."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace

from lightning_nas.commands.parsing import Parser
from lightning_nas.engine.paths import absolute_path
from lightning_nas.engine.run_folder import RunFolder, read_stamp
from lightning_nas.errors import UserError
from lightning_nas.spaces import Space
from lightning_nas.studies.folder import StudyFolder


def recall_folders(arguments: Sequence[str]) -> list[str]:
    """The working directories of the run or study that a command names. Their modules become importable."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for options in (["--run_dir", "--trainer.default_root_dir"], ["--config", "-c"], ["--ckpt_path"]):
        parser.add_argument(*options, nargs="?", action="append", default=[])
    given = {
        option: [Path(os.path.expanduser(path)) for path in paths if path]  # noqa: PTH111
        for option, paths in vars(parser.parse_known_args(arguments)[0]).items()
    }
    places = [
        *given["run_dir"],
        *(config.parent for config in given["config"]),
        *(parent for checkpoint in given["ckpt_path"] for parent in checkpoint.parents),
    ]
    folders: list[str] = []
    for stamp in (kind(place).stamp for place in places for kind in (RunFolder, StudyFolder)):
        with suppress(UserError, OSError):  # it may be another program's file
            folders += read_stamp(stamp).get("working_directories", [])
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    return folders


def make_paths_absolute(config: Namespace, earlier_folders: Sequence[str]) -> None:
    """So that the config that is saved works from any folder."""
    for group in ("model", "data", "methods"):
        _make_absolute(config.get(group), earlier_folders)
    data = config.get("data.init_args") or {}
    if isinstance(root := data.get("root"), str | Path) and isinstance(
        labels := data.get("labels"), str | Path
    ):
        in_root = Path(root, labels)
        if in_root.is_file() and not Path(labels).is_absolute():
            data["labels"] = str(in_root)


def searched_space(run: RunFolder) -> Space:
    """As the run's saved config has it."""
    config = yaml.safe_load(run.config.read_bytes())["model"]["space"]
    _make_absolute(config, read_stamp(run.stamp).get("working_directories", []))
    parser = Parser()
    parser.add_argument("--space", type=Space)
    return parser.instantiate_classes(parser.parse_object({"space": config})).space


def _make_absolute(group: Any, earlier_folders: Sequence[str]) -> None:
    if isinstance(group, Namespace | dict):
        for name, value in list(group.items()):
            _make_absolute(value, earlier_folders)
            if (path := absolute_path(str(name), value, earlier_folders)) is not value:
                group[name] = path
    elif isinstance(group, list):
        for item in group:
            _make_absolute(item, earlier_folders)
