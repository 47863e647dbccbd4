"""Tunes the C library's allocator. That cannot be undone, so it is for commands, not for library calls."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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
