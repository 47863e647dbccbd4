"""Your own searcher: simulated annealing. `own-searcher.yaml` names it."""

import numpy as np

from lightning_nas.searchers import Searcher, Start
from lightning_nas.spaces import Genomes


class Annealing(Searcher):
    """Takes one step at a time, and accepts a worse architecture less and less often.

    Args:
        temperature: The loss of fitness that is accepted about one time in three at first.
        cooling: What each step multiplies the temperature by.
        start: How the first architecture is chosen.
    """

    def __init__(self, temperature: float = 0.01, cooling: float = 0.99, start: Start = "random") -> None:
        super().__init__(start)
        self.temperature = temperature
        self.cooling = cooling
        self.current: Genomes | None = None
        self.fitness = -np.inf

    def ask(self) -> Genomes:
        return self.first(1) if self.current is None else self.problem.mutate(self.current)

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        if fitness[0] > self.fitness - self.temperature * self.problem.rng.exponential():
            self.current, self.fitness = genomes, fitness[0]
        self.temperature *= self.cooling
