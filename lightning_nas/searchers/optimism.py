"""Choosing a batch under uncertainty."""

import numpy as np

from lightning_nas.surrogates.base import Belief

MOST_PENDING_TO_AVOID = 32
PENDING_SHORTFALL, OPTIMISM_WHILE_PENDING = 0.25, 1.5  # times the optimism


class Picks:
    """Rows of a belief, picked one by one, each as if the earlier ones had been evaluated.

    Their results are unknown, but the uncertainty that they will remove is not (Desautels et al., 2014).
    """

    def __init__(self, belief: Belief) -> None:
        self.belief = belief
        self.rows: list[int] = []
        self._variance = belief.variance.copy()
        self._shifts: list[np.ndarray] = []

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation that is left in each row."""
        return np.sqrt(np.maximum(self._variance, 0))

    def highest(self, hope: np.ndarray) -> int:
        """Of the rows that are not picked yet."""
        hope[self.rows] = -np.inf
        return int(hope.argmax())

    def add(self, row: int) -> np.ndarray:
        """Gives how far each mean would move if this row's result were one standard deviation too high."""
        unexplained = self.belief.covariance(row) - sum(shift * shift[row] for shift in self._shifts)
        shift = unexplained / np.sqrt(max(self._variance[row], 0) + self.belief.noise)
        self.rows.append(row)
        self._shifts.append(shift)
        self._variance -= np.square(shift)
        return shift


def hopeful_and_diverse(belief: Belief, count: int, optimism: float, pending: int = 0) -> list[int]:
    """Pick by upper confidence bound. The belief's first `pending` rows are being evaluated already.

    Those will show how good their neighbourhoods are. So that the picks look elsewhere meanwhile, they are
    taken to disappoint, like the constant liar of Ginsbourger et al. (2010), and the optimism is raised.
    """
    picks, mean = Picks(belief), belief.mean
    for row in range(pending):
        mean = mean - PENDING_SHORTFALL * optimism * picks.add(row)
    if pending:
        optimism *= OPTIMISM_WHILE_PENDING
    for _ in range(min(count, len(mean) - pending)):
        picks.add(picks.highest(mean + optimism * picks.spread))
    return picks.rows[pending:]
