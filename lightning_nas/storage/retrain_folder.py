"""The files of one full training."""

import itertools
import logging
import shlex
from pathlib import Path
from typing import Any

from lightning_nas.errors import UserError, require
from lightning_nas.storage.run_folder import read_manifest
from lightning_nas.storage.tensor_files import read_tensors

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

    def stored_plan(self) -> dict[str, Any]:
        """Nothing if no epoch was finished."""
        found = [path for path in (self.result, self.model, self.onnx, self.checkpoint) if path.exists()]
        if not found:
            return {}
        plan = read_manifest(self.plan)
        require(
            "settings" in plan,
            f"{found[0]} would be overwritten, and is not known to be of this training. "
            "Name another --output_dir.",
        )
        return plan

    def require_no_change(self, change: str | None) -> None:
        if change:
            others = (Path(f"{self.path.resolve()}-{number}") for number in itertools.count(2))
            free = next(path for path in others if not path.exists())
            raise UserError(
                f"{self.path} holds another training: {change}. Change it back, or keep that training and "
                f"start this one with --output_dir {shlex.quote(str(free))}"
            )

    def sound_checkpoint(self) -> Path | None:
        if not self.checkpoint.exists():
            return None
        if "state_dict" not in read_tensors(self.checkpoint):
            log.warning(f"{self.checkpoint} is damaged, so the training is repeated from its start.")
            return None
        return self.checkpoint
