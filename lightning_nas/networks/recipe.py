"""How a network is trained."""

import math
from dataclasses import dataclass

from lightning_nas.errors import require, require_positive


@dataclass
class Recipe:
    """Nesterov SGD, with a linear warm-up and then a cosine decay.

    Args:
        learning_rate: The peak of the schedule.
        momentum: Nesterov momentum.
        weight_decay: L2 penalty on all parameters.
        warmup: The fraction of the steps over which the learning rate rises.
        label_smoothing: The probability spread over all classes in the training loss.
    """

    learning_rate: float = 0.1
    momentum: float = 0.9
    weight_decay: float = 5e-4
    warmup: float = 0.2
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        require_positive(learning_rate=self.learning_rate)
        require(self.weight_decay >= 0, f"weight_decay must be at least 0, not {self.weight_decay}.")
        for name in ("momentum", "warmup", "label_smoothing"):
            share = getattr(self, name)
            require(0 <= share < 1, f"{name} must be at least 0 and below 1, not {share}.")

    def schedule(self, step: int, steps: int) -> float:
        """The share of the peak learning rate at one of so many steps."""
        warm_steps = int(self.warmup * steps)
        if step < warm_steps:
            return (step + 1) / warm_steps
        return (1 + math.cos(math.pi * (step - warm_steps) / (steps - warm_steps))) / 2
