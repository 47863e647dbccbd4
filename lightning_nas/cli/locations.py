"""Finds the files and modules that a config names, also from another folder than it was first used in."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace

from lightning_nas.cli.parsing import Parser
from lightning_nas.errors import UserError
from lightning_nas.spaces import Space
from lightning_nas.storage.paths import absolute_path
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.storage.study_folder import StudyFolder


def recall_folders(arguments: Sequence[str]) -> list[str]:
    """The working directories of the run or study that a command names. Their modules become importable."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for options in (["--run_dir", "--trainer.default_root_dir"], ["--config", "-c"], ["--ckpt_path"]):
        parser.add_argument(*options, nargs="?", action="append", default=[])
    given, _ = parser.parse_known_args(arguments)
    places = [
        *filter(None, given.run_dir),
        *(Path(config).parent for config in given.config if config),
        *(parent for checkpoint in given.ckpt_path if checkpoint for parent in Path(checkpoint).parents),
    ]
    folders: list[str] = []
    for place, kind in itertools.product(places, (RunFolder, StudyFolder)):
        # Another program's run.json is passed over, and the command's own parser names a mistyped path.
        with suppress(UserError, OSError, RuntimeError):
            folders += read_manifest(kind(place).manifest).get("working_directories", [])
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    return folders


def make_paths_absolute(config: Namespace, earlier_folders: Sequence[str]) -> None:
    """So that the config that is saved works from any folder."""
    for group in ("model", "data", "methods"):
        _make_absolute(config.get(group), earlier_folders)
    data = config.get("data.init_args") or {}
    root, labels = data.get("root"), data.get("labels")
    if isinstance(root, str | Path) and isinstance(labels, str | Path) and not Path(labels).exists():
        # They are relative to the root, or were saved in full and have moved with it.
        places = [Path(root, labels), *([Path(root, Path(labels).name)] if earlier_folders else [])]
        data["labels"] = next((str(place) for place in places if place.is_file()), labels)


def searched_space(run: RunFolder) -> Space:
    """As the run's saved config has it."""
    config = yaml.safe_load(run.config.read_bytes())["model"]["space"]
    _make_absolute(config, read_manifest(run.manifest).get("working_directories", []))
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
