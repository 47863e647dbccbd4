"""Running a network to look at it, without changing it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn


@contextmanager
def probing(network: nn.Module, *, training: bool) -> Iterator[ExitStack]:
    """Switch to a mode, without gradients, and then restore modes and buffers. The stack is for hooks."""
    modes = [(module, module.training) for module in network.modules()]
    buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]
    with torch.no_grad(), ExitStack() as stack:
        try:
            network.train(training)
            yield stack
        finally:
            for module, mode in modes:
                module.training = mode
            for buffer, saved in buffers:
                buffer.copy_(saved)
