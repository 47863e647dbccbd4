"""The baseline that learns nothing."""

from lightning_nas.searchers.asynchronous import AsynchronousSearcher, Pace, lag_for
from lightning_nas.searchers.base import Start
from lightning_nas.spaces import Genomes


class RandomSearch(AsynchronousSearcher):
    """Random architectures, none twice.

    Args:
        batch_size: Architectures proposed at once.
        start: How the first batch is chosen.
        lag: How many results may be outstanding when a batch is drawn. It does not change what is drawn.
            By default it follows the number of devices.
    """

    uses_torch = False

    def __init__(self, batch_size: int = 20, start: Start = "random", lag: int | None = None) -> None:
        super().__init__(batch_size, lag, start)

    def pace(self, devices: int) -> Pace:
        return Pace(super().pace(devices).batch_size, lag_for(devices) if self.lag is None else self.lag)

    def ask(self) -> Genomes:
        has_begun = self.problem.history or len(self.problem.pending)
        return self.problem.sample(self.count) if has_begun else self.first(self.count)
