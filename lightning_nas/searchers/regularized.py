"""Regularized evolution (Real et al., 2019)."""

import numpy as np

from lightning_nas.errors import require_positive
from lightning_nas.searchers.asynchronous import AsynchronousSearcher
from lightning_nas.searchers.base import Start
from lightning_nas.searchers.population import Population
from lightning_nas.spaces import Genomes

TRIES = 20


class RegularizedEvolution(AsynchronousSearcher):
    """Change one gene of the best of a sample, and let the oldest individual die.

    Args:
        population_size: Individuals in the population.
        sample_size: Individuals in each tournament.
        batch_size: Children proposed at once. By default one for every four devices.
        start: How the first population is chosen.
        lag: How many of the latest results a proposal may go without. By default it follows the number of
            devices, or is 0 (whole batches) if batch_size is given.
    """

    uses_torch = False

    def __init__(
        self,
        population_size: int = 20,
        sample_size: int = 5,
        batch_size: int | None = None,
        start: Start = "random",
        lag: int | None = None,
    ) -> None:
        super().__init__(batch_size, lag, start)
        require_positive(population_size=population_size, sample_size=sample_size)
        self.population_size = population_size
        self.sample_size = sample_size
        self.population: Population | None = None

    def ask(self) -> Genomes:
        if self.population is None:
            return self.starters(self.population_size)
        count = self.count
        children = self.population.tournament(TRIES * count, self.sample_size, self.problem.rng)
        # A known child teaches nothing. Once all near the best are known, take further steps.
        for _ in range(TRIES):
            children = self.problem.mutate(children, one_gene=True)
            if len(unknown := self.problem.unknown(children)) >= count:
                break
        return unknown[:count]

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        children = Population(genomes, fitness)
        everyone = children if self.population is None else self.population + children
        self.population = everyone[-self.population_size :]
