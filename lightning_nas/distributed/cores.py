"""How many processes can work at once. Apart from `hardware`, so that importing a table needs no torch."""

import os


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
