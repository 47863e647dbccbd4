"""Muon (Jordan et al., 2024) for convolution filters. Torch's own takes only matrices, one at a time."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lightning_nas.training.hardware import has_bf16

POLYNOMIAL = 3.4445, -4.7750, 2.0315
ITERATIONS = 3
FEWEST_ROWS_FOR_BF16 = 128  # smaller matrices take little of a step's time


class Muon(torch.optim.SGD):
    """SGD in which a group with a `muon_momentum` steps along its Nesterov direction, made orthogonal."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._step_supports_amp_scaling = False  # so a GradScaler unscales the gradients before `step`

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = closure() if closure else None
        for group in self.param_groups:
            if "muon_momentum" in group:
                by_shape = defaultdict(list)
                for filters in group["params"]:
                    if filters.grad is not None:
                        by_shape[filters.shape].append(filters)
                for alike in by_shape.values():
                    self._replace_gradients(alike, group["muon_momentum"])
        super().step()
        return loss

    def _replace_gradients(self, alike: list[Any], momentum: float) -> None:
        gradients = [_as_matrix(filters.grad) for filters in alike]
        for filters, gradient in zip(alike, gradients, strict=True):
            if not self.state[filters]:
                self.state[filters]["velocity"] = torch.zeros_like(gradient)
        velocities = [self.state[filters]["velocity"] for filters in alike]
        torch._foreach_lerp_(velocities, gradients, 1 - momentum)
        torch._foreach_lerp_(gradients, velocities, momentum)
        torch._foreach_copy_(gradients, orthogonalised(torch.stack(gradients)).unbind())


def orthogonalised(matrices: Tensor) -> Tensor:
    """The same matrices with their singular values pushed towards 1, by Newton-Schulz iterations."""
    a, b, c = POLYNOMIAL
    x = torch.nn.functional.normalize(matrices, dim=(1, 2))  # type: ignore[arg-type]
    if x.shape[1] >= FEWEST_ROWS_FOR_BF16 and has_bf16(x.device):
        x = x.bfloat16()
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _as_matrix(filters: Tensor) -> Tensor:
    """A view with a row for each filter. The order of the columns is free, so it is that of the memory."""
    return (filters if filters.is_contiguous() else filters.permute(0, 2, 3, 1)).view(len(filters), -1)
