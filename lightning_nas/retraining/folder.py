"""The files of one full training."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_nas.engine.run_folder import read_stamp
from lightning_nas.engine.settings import first_change
from lightning_nas.errors import require
from lightning_nas.tensor_files import read_tensors

log = logging.getLogger(__name__)


class RetrainFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        require(not self.path.is_file(), f"{path} is a file. Name a folder as --output_dir.")
        self.plan = self.path / "plan.json"
        self.checkpoint = self.path / "training.ckpt"
        self.result = self.path / "result.json"
        self.model = self.path / "model.pt"
        self.onnx = self.path / "model.onnx"

    def plan_to_continue(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The stored plan, whose settings must be these. Nothing if no epoch was finished."""
        found = [path for path in (self.result, self.model, self.onnx, self.checkpoint) if path.exists()]
        if not found:
            return {}
        plan = read_stamp(self.plan)
        require(
            "settings" in plan,
            f"{found[0]} would be overwritten, and is not known to be of this training. "
            "Name another --output_dir.",
        )
        change = first_change(plan["settings"], settings)
        require(
            not change,
            f"{self.path} holds a training with other settings: {change}. "
            "Change it back, or name another --output_dir.",
        )
        return plan

    def has_sound_checkpoint(self) -> bool:
        if not self.checkpoint.exists():
            return False
        if not (sound := "state_dict" in read_tensors(self.checkpoint)):
            log.warning(f"{self.checkpoint} is damaged, so the training is repeated from its start.")
        return sound
