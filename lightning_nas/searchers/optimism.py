"""Choosing a batch under uncertainty."""

import numpy as np

from lightning_nas.surrogates.base import Belief


def hopeful_and_diverse(belief: Belief, count: int, optimism: float) -> list[int]:
    """Pick by upper confidence bound, each time as if the earlier picks had been evaluated.

    Their results are unknown, but the uncertainty that they will remove is not (Desautels et al., 2014).
    """
    variance = belief.variance.copy()
    picks: list[int] = []
    lessons: list[np.ndarray] = []
    for _ in range(min(count, len(variance))):
        hope = belief.mean + optimism * np.sqrt(np.maximum(variance, 0))
        hope[picks] = -np.inf
        picks.append(pick := int(hope.argmax()))
        unexplained = belief.covariance(pick) - sum(lesson * lesson[pick] for lesson in lessons)
        lessons.append(unexplained / np.sqrt(max(variance[pick], 0) + belief.noise))
        variance -= np.square(lessons[-1])
    return picks
