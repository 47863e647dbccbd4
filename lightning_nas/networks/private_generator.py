"""Random numbers that leave torch's own generators alone."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

RANDOM_FUNCTIONS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "multinomial"),
    *("normal", "normal_", "uniform_", "bernoulli", "bernoulli_", "random_", "exponential_"),
}


class PrivateGenerator(TorchFunctionMode):
    """Within it, this thread draws from a CPU generator of its own.

    Saving and restoring torch's generator would rewind it under another thread that is training.
    """

    def __init__(self, seed: int = 0) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if "generator" in kwargs or function.__name__ in RANDOM_FUNCTIONS:
            kwargs = kwargs | {"generator": kwargs.get("generator") or self.generator}
        return function(*args, **kwargs)
