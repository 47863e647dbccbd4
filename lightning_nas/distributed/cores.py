"""The number of CPU cores. This module imports no torch, so that the table importers can use it."""

import os


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
