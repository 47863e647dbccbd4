"""`retrain`: full training of a search's winner, one final test, and the exports."""

import argparse
import inspect
import shlex
from collections.abc import Iterator, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule, Trainer

from lightning_nas.cli.config_files import find_config, read_config
from lightning_nas.cli.locations import make_paths_absolute, recall_folders, searched_space
from lightning_nas.cli.parsing import Parser, logs_folder
from lightning_nas.data import make_ready, task_of
from lightning_nas.engine.budget import Budget
from lightning_nas.engine.front import ranked
from lightning_nas.engine.limits import LimitChecker, Limits
from lightning_nas.engine.winner import stored_trials, stored_winner
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.reports.wording import command_name
from lightning_nas.spaces import Architecture, Space
from lightning_nas.storage.code_fingerprint import code_change, code_fingerprint
from lightning_nas.storage.retrain_folder import RetrainFolder
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.storage.settings import config_settings
from lightning_nas.task import Task
from lightning_nas.training.quiet import quiet_lightning
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.retrain.job import Retraining
from lightning_nas.training.retrain.pick import first_within_limits
from lightning_nas.training.retrain.plan import GRADIENT_FLAGS

HARDWARE = ("accelerator", "devices", "precision")
OBSERVERS = ("logger", "callbacks", "profiler")
TRAINER = (*HARDWARE, *GRADIENT_FLAGS, *OBSERVERS, "deterministic", "detect_anomaly", "enable_progress_bar")
GROUPS = ("model", "model.budget", "trainer")
INHERITED = (
    *("seed_everything", "data", "model.space", "model.limits", "model.budget.wall_time"),
    *(f"trainer.{name}" for name in (*HARDWARE, *GRADIENT_FLAGS)),
)


def main(arguments: list[str]) -> None:
    parser = _parser()
    places = argparse.ArgumentParser(add_help=False)
    places.add_argument("--run_dir", nargs="?")
    places.add_argument("--config", nargs="?", action="append", default=[])
    given, _ = places.parse_known_args(arguments)
    run = RunFolder(given.run_dir) if given.run_dir else None
    files = [find_config(name) for name in filter(None, given.config)]
    if run and run.config.exists():
        files.insert(0, run.config)
    require(
        files or not run or any(argument.startswith("--model.space") for argument in arguments),
        f"{given.run_dir} has no config.yaml. Name the folder of a search, or give a --config.",
    )
    earlier_folders = recall_folders(arguments)
    config = parser.parse_args(arguments, namespace=_inherited(parser, files))
    same_data = bool(
        run and run.config.exists() and config.get("data") == _inherited(parser, files[:1]).get("data")
    )
    make_paths_absolute(config, earlier_folders)
    require(config.model.get("space"), "Name a search with --run_dir, or give --config and --architecture.")
    require(config.get("data"), "This search had no images. Say what to train on, as in `--data CIFAR10`.")
    require_positive(epochs=config.epochs)

    parts = parser.instantiate_classes(config)
    plain = yaml.safe_load(parser.dump(config, skip_unset=False))
    if parts.architecture is None:
        require(
            run, "Without a search there is no winner. Add --architecture, or name a search with --run_dir."
        )
        assert run
        architecture, folder = _pick(run, parts, plain, same_data)
    else:
        architecture = parts.model.space.parse(parts.architecture)
        folder = (run.path if run else logs_folder(files)) / "retrain"
    wall_time = (
        parts.wall_time if parts.epochs or parts.wall_time is not None else parts.model.budget.wall_time
    )
    job = Retraining(
        config=plain,
        space=parts.model.space,
        architecture=architecture,
        data=parts.data,
        recipe=parts.recipe,
        limits=parts.model.limits,
        wall_seconds=Budget(wall_time=wall_time).wall_seconds,
        search=run,
        folder=RetrainFolder(parts.output_dir or folder),
        trainer_options={name: parts.trainer[name] for name in OBSERVERS},
    )
    with quiet_lightning():
        job.run()


def _parser() -> Parser:
    parser = Parser(prog="lightning-nas retrain", description="Train a network fully, test it and export it.")
    add = parser.add_argument
    add("--run_dir", type=str | None, help="A search. It gives the architecture, and the settings below.")
    add("--config", type=str | None, help="A search's config, which gives the settings below.")
    add("--architecture", type=str | None, help="In quotes. By default the search's best within the limits.")
    add(
        "--output_dir",
        type=str | None,
        help="A training here is continued. By default RUN_DIR/retrain, or if the limits rule out the "
        "winner, a folder named after them, such as RUN_DIR/retrain-params-300000.",
    )
    add("--epochs", type=int | None, help="By default 200, or as many as fit the wall time.")
    add(
        "--wall_time",
        type=float | str | None,
        help="Shorten the schedule to fit this time, in seconds or as H:MM:SS. Without --epochs, "
        "the default is the search's, or else half an hour on a CPU.",
    )
    add("--seed_everything", type=int, default=0, help="Decides the first weights and the images' order.")
    add("--model.space", type=Space | None, help="The network is built at this space's full size.")
    add("--model.budget.wall_time", type=float | str | None, help=argparse.SUPPRESS)
    parser.add_class_arguments(Limits, "model.limits")
    parser.add_subclass_arguments(LightningDataModule, "data", fail_untyped=False)
    parser.add_class_arguments(Recipe, "recipe")
    others = inspect.signature(Trainer).parameters.keys() - TRAINER
    parser.add_class_arguments(Trainer, "trainer", skip=set(others), instantiate=False)
    return parser


def _inherited(parser: Parser, files: list[Path]) -> Namespace:
    """What a full training takes from a search's configs."""
    config = parser.get_defaults()
    for path in files:
        settings = dict(_picked(yaml.safe_load(read_config(path))))
        with chdir(path.parent):  # a config may name others beside it
            config = parser.parse_object(settings, namespace=config)
    if "data.init_args.train_images" in config:
        config.data.init_args.train_images = None
    return config


def _picked(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        name = f"{prefix}{key}"
        if name in GROUPS and isinstance(value, Mapping):
            yield from _picked(value, f"{name}.")
        elif value is not None and any(f"{name}.".startswith(f"{each}.") for each in INHERITED):
            yield name, value


def _pick(
    run: RunFolder, parts: Namespace, config: dict[str, Any], same_data: bool
) -> tuple[Architecture, Path]:
    """The search's best architecture within the limits, and the folder that it gets by default."""
    space, bounds = parts.model.space, parts.model.limits.bounds
    candidates = [space.parse(text) for text in _best_first(run, space)]
    picked = candidates[0]
    if bounds:
        if not same_data:
            make_ready(parts.data)
        task = Task(**read_manifest(run.manifest)["task"]) if same_data else task_of(parts.data)
        checker = LimitChecker(parts.model.limits, space, task)
        picked = first_within_limits(candidates, checker, run, config_settings(config))
    if picked == candidates[0]:
        return picked, run.path / "retrain"
    return picked, run.path / "-".join(
        ["retrain", *(f"{name}-{bound:.12g}" for name, bound in bounds.items())]
    )


def _best_first(run: RunFolder, space: Space) -> list[str]:
    """The search's winner, and then its other architectures by rank."""
    space = searched_space(run) if run.config.exists() else space
    change = code_change(read_manifest(run.manifest).get("code"), code_fingerprint([space]))
    require(
        not change,
        f"The search in {run.path} chose among other networks: {change}. Change it back, search again, "
        "or name the network to train with --architecture.",
    )
    trials = stored_trials(run, space) if run.manifest.exists() else []
    if winner := stored_winner(run, trials, space):
        minimize = read_manifest(run.manifest)["facts"].get("minimize")
        return [trial.architecture for trial in [winner, *ranked(trials, winner.epochs, minimize)]]
    config, folder = (shlex.quote(str(path)) for path in (run.config, run.path))
    raise UserError(
        f"The search in {run.path} has no winner yet. Give --architecture, or continue it with "
        f"`{command_name()} fit --config {config} --run_dir {folder}`."
    )
