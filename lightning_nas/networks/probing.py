"""Running a network to look at it, without changing it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn

T = TypeVar("T")


@contextmanager
def probing(network: nn.Module, *, training: bool) -> Iterator[ExitStack]:
    """Switch to a mode, without gradients, and then restore modes and buffers. The stack is for hooks."""
    modes = [(module, module.training) for module in network.modules()]
    buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]
    with torch.no_grad(), ExitStack() as stack:
        try:
            if any(mode != training for _, mode in modes):
                network.train(training)
            yield stack
        finally:
            for module, mode in modes:
                if module.training != mode:  # nn.Module's __setattr__ is slow
                    module.training = mode
            for buffer, saved in buffers:
                buffer.copy_(saved)


def in_layout(images: Tensor, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    """Images whose convolutions have that layout too. Any network can take the default one.

    `contiguous` alone would pass on grey channels-last images as they are, because they fit both layouts.
    """
    if layout == torch.contiguous_format:
        return images.clone(memory_format=layout)
    return images.contiguous(memory_format=layout)


def in_fastest_layout(attempt: Callable[[torch.memory_format], T]) -> T:
    """Channels-last is faster, but breaks a network or a hook that flattens with `view`."""
    try:
        return attempt(torch.channels_last)
    except RuntimeError as error:
        if "view size is not compatible" not in str(error):
            raise
    return attempt(torch.contiguous_format)
