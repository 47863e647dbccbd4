"""Hill climbing with restarts (White et al., 2021)."""

import numpy as np

from lightning_nas.errors import require_positive
from lightning_nas.searchers.asynchronous import AsynchronousSearcher
from lightning_nas.searchers.base import Start
from lightning_nas.spaces import Genomes


class LocalSearch(AsynchronousSearcher):
    """Move to the first neighbour that is better. Where there is none, start again.

    Args:
        starts: Each climb begins at the best of this many architectures.
        batch_size: Neighbours tried at once. By default one for every four devices.
        start: How the architectures that begin each climb are chosen.
        lag: How many of the latest results a proposal may go without. By default it follows the number of
            devices, or is 0 (whole batches) if batch_size is given.
    """

    uses_torch = False

    def __init__(
        self, starts: int = 10, batch_size: int | None = None, start: Start = "random", lag: int | None = None
    ) -> None:
        super().__init__(batch_size, lag, start)
        require_positive(starts=starts)
        self.starts = starts
        self.height = -np.inf
        self.untried: Genomes = np.empty(0)
        self._proposed = self._told = self._proposed_by_last_neighbour = 0

    def ask(self) -> Genomes:
        if len(self.untried):
            batch, self.untried = np.split(self.untried, [self.count])
            self._proposed_by_last_neighbour = self._proposed + len(batch)
        else:
            # While neighbours are pending the climb may still go on, but the next one's starts are tried.
            if self._told >= self._proposed_by_last_neighbour:
                self.height = -np.inf
            batch = self.starters(self.starts)
        self._proposed += len(batch)
        return batch

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        self._told += len(genomes)
        if fitness.max() > self.height:
            self.height = fitness.max()
            neighbours = self.problem.space.neighbours(genomes[[fitness.argmax()]])
            self.untried = self.problem.rng.permutation(neighbours[self.problem.allowed(neighbours)])
