"""With a short schedule on offer: which architectures await a full training, and how many are due."""

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes

FIRST_FULL_AFTER = 6  # short trainings, so that even a small budget ends with a winner
HEAD_START = 1.5  # the short trainings before the second full one cost as much as this many full ones
SHORT_PER_FULL = 2  # from then on


def awaiting_full(problem: Problem) -> Genomes:
    """The architectures that have had a short training, and no full one, not even a pending one."""
    history = problem.history
    full = history.epochs == problem.schedules[-1]
    short = history.genomes[~full & np.isfinite(history.fitness)]
    promoted = np.vstack([history.genomes[full], problem.pending])
    return short[~np.isin(problem.keys(short), problem.keys(promoted))] if len(short) else short


def full_due(problem: Problem) -> int:
    schedules, history = problem.schedules, problem.history
    full = int((history.epochs == schedules[-1]).sum())
    head_start = HEAD_START * schedules[-1] / max(schedules[0], 1)
    short = len(history) - full
    if short and len(problem.pending):  # only a full training repeats an architecture
        full += int(np.isin(problem.keys(problem.pending), problem.keys(history.genomes)).sum())
    return (short >= FIRST_FULL_AFTER) + max(0, int((short - head_start) // SHORT_PER_FULL) + 1) - full
