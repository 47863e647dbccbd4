"""How long a full training is: so many epochs, or as many steps as fit a time."""

import time
from typing import Any, NamedTuple

from pytorch_lightning import Callback, LightningModule, Trainer

FULL_EPOCHS = 200
CPU_SECONDS = 1800
"""The time allowed on a CPU, if neither epochs nor a time are given."""
PLANNED_SHARE = 0.8
"""Of a wall time. The rest is for checkpoints, the test, the export, and error in the measured pace."""
WARM_UP_STEPS, TIMED_STEPS, TIMED_SECONDS = 2, 200, 5.0


class Schedule(NamedTuple):
    steps: int
    steps_per_epoch: int
    seconds_per_step: float

    @property
    def epochs(self) -> float:
        return self.steps / self.steps_per_epoch

    def fitted(self, wall_seconds: float, spent_seconds: float) -> "Schedule":
        """No longer than the time that is left. A slow start never takes more than half of it away."""
        seconds = max(PLANNED_SHARE * wall_seconds - spent_seconds, wall_seconds / 2)
        return self._replace(steps=min(self.steps, max(int(seconds / self.seconds_per_step), 1)))


class Stopwatch(Callback):
    """Times a few steps of a rehearsal, and then ends it."""

    seconds_per_step: float
    last_step = 0

    def __init__(self, planned_steps: int, wall_seconds: float | None) -> None:
        self.most_steps = min(TIMED_STEPS, planned_steps // 20)
        self.most_seconds = min(TIMED_SECONDS, wall_seconds / 20) if wall_seconds else TIMED_SECONDS

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        if trainer.global_step == self.last_step:  # Gradients are still accumulating.
            return
        self.last_step = trainer.global_step
        next(pl_module.parameters()).sum().item()  # waits for the device
        steps = trainer.global_step - WARM_UP_STEPS
        if steps <= 0:
            self.started = time.monotonic()
            return
        seconds = time.monotonic() - self.started
        self.seconds_per_step = seconds / steps
        enough = steps >= self.most_steps or seconds >= self.most_seconds
        trainer.should_stop = trainer.strategy.reduce_boolean_decision(enough, all=False)
