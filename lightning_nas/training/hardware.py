"""What this processor can do, and how to keep it busy."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


@cache
def keep_freed_memory() -> None:
    """Let glibc keep up to 1 GiB of freed memory, for the rest of the process.

    By default it hands activations back to the system as they are freed, and the next layer pays a
    page fault for every 4 KiB of them. Setting MALLOC_TRIM_THRESHOLD_ leaves the allocator alone.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        for megabytes in (32, 128):  # Older versions refuse the second. Any more would raise the peak.
            mallopt(_M_MMAP_THRESHOLD, megabytes << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


@contextmanager
def repeatable_kernels() -> Iterator[None]:
    """Keep cuDNN from adding in a random order, so that a training on a GPU depends on its seed alone."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = before
