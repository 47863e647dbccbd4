"""What this processor can do, and how to make it repeatable."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch


@cache
def cpu_has(feature: str) -> bool:
    """Whether torch's CPU kernels can use an instruction set. False on a torch too old to say."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.backends.mkldnn.is_available() and bool(capabilities.get(feature))


def has_bf16(device: torch.device) -> bool:
    """Whether it computes bf16 natively. Emulated, that is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and cpu_has("avx512_bf16")


@contextmanager
def repeatable_kernels() -> Iterator[None]:
    """Keep cuDNN from adding in a random order, so that a training on a GPU depends on its seed alone."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = before
