"""How a network is trained."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from lightning_nas.errors import require, require_positive
from lightning_nas.training.muon import Muon


@dataclass
class Recipe:
    """Muon for convolution filters and Nesterov SGD for the rest, at rates that rise and fall linearly.

    Args:
        learning_rate: SGD's peak learning rate.
        muon_rate: Muon's peak learning rate. With null, SGD trains the filters too.
        momentum: Nesterov momentum.
        weight_decay: SGD's L2 penalty. Muon shrinks the filters as fast as it would.
        warmup: The fraction of the steps over which the learning rate rises.
        label_smoothing: The probability spread over all classes in the training loss.
    """

    learning_rate: float = 0.1
    muon_rate: float | None = 0.05
    momentum: float = 0.9
    weight_decay: float = 5e-4
    warmup: float = 0.05
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        require_positive(learning_rate=self.learning_rate, muon_rate=self.muon_rate)
        require(self.weight_decay >= 0, f"weight_decay must be at least 0, not {self.weight_decay}.")
        for name in ("momentum", "warmup", "label_smoothing"):
            share = getattr(self, name)
            require(0 <= share < 1, f"{name} must be at least 0 and below 1, not {share}.")

    def optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        filters = [each for each in network.parameters() if each.ndim == 4 and self.muon_rate]
        others = [each for each in network.parameters() if each.ndim != 4 or not self.muon_rate]
        sgd = {"lr": self.learning_rate, "momentum": self.momentum, "nesterov": self.momentum > 0}
        groups: list[dict[str, Any]] = [{"params": others, "weight_decay": self.weight_decay, **sgd}]
        if self.muon_rate:
            shrinking = self.learning_rate * self.weight_decay / (1 - self.momentum)
            muon = {"lr": self.muon_rate, "muon_momentum": self.momentum}
            groups.append({"params": filters, "weight_decay": shrinking / self.muon_rate, **muon})
        if (device := next(network.parameters()).device).type == "cuda":
            for group in groups:  # A CUDA graph would keep a number as it was recorded, but reads a tensor.
                group["lr"] = torch.full((), group["lr"], device=device)
        return Muon(groups, fused=True)

    def schedule(self, step: int, steps: int) -> float:
        """The share of the peak learning rate at one of so many steps."""
        warm_steps = int(self.warmup * steps)
        return (step + 1) / warm_steps if step < warm_steps else (steps - step) / (steps - warm_steps)
