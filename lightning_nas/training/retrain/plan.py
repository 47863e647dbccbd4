"""What a training is made from, so that a folder never continues or hands over another one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_nas.storage.code_fingerprint import code_change, code_fingerprint
from lightning_nas.storage.paths import with_present_paths, working_directories
from lightning_nas.storage.retrain_folder import RetrainFolder
from lightning_nas.storage.run_folder import write_manifest
from lightning_nas.storage.settings import config_settings, first_change, setting_change

GRADIENT_FLAGS = {"gradient_clip_val": None, "gradient_clip_algorithm": None, "accumulate_grad_batches": 1}
"""The Trainer's settings that are part of a plan, with their defaults."""


class Plan:
    """The training that is wanted, beside the one that the folder holds.

    Args:
        folder: Holds the stored plan.
        config: The command's settings as plain data.
        parts: The space, data and recipe that were built from them, by dotted name.
    """

    def __init__(self, folder: RetrainFolder, config: Mapping[str, Any], parts: Mapping[str, object]) -> None:
        self.folder = folder
        self.parts = parts
        self.stored = folder.stored_plan()
        self.code = code_fingerprint(parts.values())
        self.settings = {
            **{name: config[name] for name in ("seed_everything", "epochs", "wall_time")},
            **config_settings({"model": {"space": config["model"]["space"]}, "data": config["data"]}),
            "data.root": config["data"].get("init_args", {}).get("root"),
            **{f"recipe.{name}": value for name, value in config["recipe"].items()},
            **_gradient_settings(config["trainer"]),
        }
        self.facts: dict[str, Any] = {}

    def require_same_settings(self) -> None:
        """And the same code. Call it once the data has worked out its defaults."""
        if stored := self.stored:
            before = _gradient_settings({}) | with_present_paths(stored["settings"], stored)
            change = setting_change(before, self.settings, self.parts, stored["format_version"])
            self.folder.require_no_change(change or code_change(stored.get("code"), self.code))

    def require_same(self, facts: Mapping[str, Any]) -> None:
        """These facts become part of the plan, and must be the stored one's."""
        self.facts |= facts
        self.folder.require_no_change(first_change(self.stored.get("settings", {}), facts))

    def images_are_gone(self) -> bool:
        roots = self.stored["settings"].get("data.root"), self.settings["data.root"]
        if not all(roots):
            return False
        before, now = (Path(root).expanduser().resolve() for root in roots)
        return before == now and not now.exists()

    def hyperparameters(self) -> dict[str, Any]:
        """For loggers: the settings, and the architecture."""
        return self.settings | {"architecture": self.facts["architecture"]}

    def save(self, **more: Any) -> None:
        plan = {"settings": self.settings | self.facts, "code": self.code, **more}
        write_manifest(self.folder.plan, plan | {"working_directories": working_directories(self.stored)})


def _gradient_settings(trainer: Mapping[str, Any]) -> dict[str, Any]:
    return {f"trainer.{name}": trainer.get(name, default) for name, default in GRADIENT_FLAGS.items()}
