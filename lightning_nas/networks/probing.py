"""Running a network to look at it, without changing it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn


@contextmanager
def probing(network: nn.Module, *, training: bool) -> Iterator[ExitStack]:
    """Switch to a mode, without gradients. Modes are restored, and hooks entered on the stack removed."""
    modes = [(module, module.training) for module in network.modules()]
    network.train(training)
    try:
        with torch.no_grad(), ExitStack() as stack:
            yield stack
    finally:
        for module, mode in modes:
            module.training = mode
