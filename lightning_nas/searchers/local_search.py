"""Hill climbing with restarts (White et al., 2021)."""

import numpy as np

from lightning_nas.errors import require_positive
from lightning_nas.searchers.base import Searcher, Start
from lightning_nas.spaces import Genomes


class LocalSearch(Searcher):
    """Move to the first neighbour that is better. Where there is none, start again.

    Args:
        starts: Each climb begins at the best of this many architectures.
        batch_size: Neighbours tried at once. By default one for each device.
        start: How the architectures that begin each climb are chosen.
    """

    def __init__(self, starts: int = 10, batch_size: int | None = None, start: Start = "random") -> None:
        super().__init__(start)
        require_positive(starts=starts, batch_size=batch_size)
        self.starts = starts
        self.batch_size = batch_size
        self.height = -np.inf
        self.untried: Genomes = np.empty(0)

    def ask(self) -> Genomes:
        if not len(self.untried):
            self.height = -np.inf
            return self.first(self.starts)
        batch, self.untried = np.split(self.untried, [self.batch_size or self.problem.devices])
        return batch

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        if fitness.max() > self.height:
            self.height = fitness.max()
            neighbours = self.problem.space.neighbours(genomes[[fitness.argmax()]])
            self.untried = self.problem.rng.permutation(neighbours[self.problem.allowed(neighbours)])
