"""Intervals and tests, on plain arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    mean: Floats
    margin: Floats
    """Half the width of the 95% interval."""


def estimate(samples: Floats) -> Estimate:
    """Student's interval over the first axis. One unknown sample makes the mean unknown, not flattering."""
    count, mean = len(samples), samples.mean(axis=0)
    if count < 2:
        return Estimate(mean, np.full_like(mean, np.nan))
    return Estimate(mean, stats.t.ppf(0.975, count - 1) * samples.std(axis=0, ddof=1) / np.sqrt(count))


def mann_whitney(first: Floats, second: Floats) -> tuple[float, float]:
    """The chance that `first` is higher, ties counting half, and the two-sided p. Unknowns rank last."""
    ranks = stats.rankdata(np.nan_to_num(np.concatenate([first, second]), nan=-np.inf))
    if np.ptp(ranks) == 0:
        return 0.5, 1.0
    result = stats.mannwhitneyu(ranks[: len(first)], ranks[len(first) :])
    return float(result.statistic) / (len(first) * len(second)), float(result.pvalue)


def holm(p_values: list[float]) -> list[float]:
    """P-values adjusted for having made all of these tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()
