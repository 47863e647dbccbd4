"""The base of the searchers that can propose while results are outstanding, so that no rank waits."""

import math
from typing import NamedTuple

from lightning_nas.errors import require, require_positive
from lightning_nas.searchers.base import Searcher, Start
from lightning_nas.spaces import Genomes

DEVICES_PER_PROPOSAL = 4
"""Larger batches on more devices let a surrogate's fitting keep up with them."""


class Pace(NamedTuple):
    batch_size: int
    lag: int


class AsynchronousSearcher(Searcher):
    """With a lag, it is told results one by one, in the order proposed. `problem.pending` has the rest.

    An empty batch then waits for the next result. It ends the search only when none is pending.

    Args:
        batch_size: Architectures proposed at once. By default one for every four devices.
        lag: How many of the latest results a proposal may go without. By default it follows the number of
            devices, or is 0 (whole batches) if batch_size is given.
        start: How the first architectures are chosen.
    """

    def __init__(
        self, batch_size: int | None = None, lag: int | None = None, start: Start = "random"
    ) -> None:
        super().__init__(start)
        require_positive(batch_size=batch_size)
        require(lag is None or lag >= 0, f"lag must be 0 or more, but is {lag}.")
        self.batch_size = batch_size
        self.lag = lag

    def pace(self, devices: int) -> Pace:
        """The settings, with the defaults for so many devices in place of those that are unset."""
        lag = self.lag if self.lag is not None else 0 if self.batch_size else lag_for(devices)
        return Pace(self.batch_size or (math.ceil(devices / DEVICES_PER_PROPOSAL) if lag else devices), lag)

    @property
    def count(self) -> int:
        """How many architectures to propose."""
        return self.pace(self.problem.devices).batch_size

    def starters(self, count: int) -> Genomes:
        """Like `first`, but with a lag enough for every device, and none while all of those are pending."""
        if len(self.problem.pending) and not self.problem.history:
            return self.finished()
        return self.first(max(count, self.pace(self.problem.devices).lag // 2))


def lag_for(devices: int) -> int:
    """Enough proposals to keep the others busy during the slowest of so many evaluations."""
    return round(devices * (1.5 + 0.3 * math.log2(devices))) if devices > 1 else 0
