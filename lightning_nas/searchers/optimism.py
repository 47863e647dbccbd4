"""Choosing a batch under uncertainty."""

import numpy as np

from lightning_nas.surrogates.base import Belief


def hopeful_and_diverse(belief: Belief, count: int, optimism: float, pending: int = 0) -> list[int]:
    """Pick by upper confidence bound, each time as if the earlier picks had been evaluated.

    Their results are unknown, but the uncertainty that they will remove is not (Desautels et al., 2014).
    The belief's first `pending` rows are being evaluated already, and count as earlier picks.
    """
    variance = belief.variance.copy()
    picks: list[int] = []
    lessons: list[np.ndarray] = []
    for turn in range(min(pending + count, len(variance))):
        hope = belief.mean + optimism * np.sqrt(np.maximum(variance, 0))
        hope[picks] = -np.inf
        picks.append(pick := turn if turn < pending else int(hope.argmax()))
        unexplained = belief.covariance(pick) - sum(lesson * lesson[pick] for lesson in lessons)
        lessons.append(unexplained / np.sqrt(max(variance[pick], 0) + belief.noise))
        variance -= np.square(lessons[-1])
    return picks[pending:]
