"""NSGA-II (Deb et al., 2002), the usual baseline for a search with two objectives."""

import numpy as np

from lightning_nas.errors import require, require_positive
from lightning_nas.problem import Problem
from lightning_nas.searchers.base import Searcher, Start
from lightning_nas.searchers.population import Population
from lightning_nas.spaces import Genomes

BROOD = 20
"""Children bred for each one that is needed, since many are known already."""


class Nsga2(Searcher):
    """Evolves a population towards the front of fitness against `model.minimize`.

    Args:
        population_size: Individuals in the population, and children in each generation.
        crossover_rate: The share of children that have two parents.
        start: How the first population is chosen.
    """

    uses_torch = False

    def __init__(
        self, population_size: int = 20, crossover_rate: float = 0.9, start: Start = "random"
    ) -> None:
        super().__init__(start)
        require_positive(population_size=population_size)
        require(0 <= crossover_rate <= 1, "crossover_rate must lie between 0 and 1.")
        self.population_size = population_size
        self.crossover_rate = crossover_rate

    def setup(self, problem: Problem) -> None:
        require(problem.minimize, "Nsga2 needs a second objective. Add `--model.minimize params`.")
        super().setup(problem)
        self.population = Population(self.finished(), np.empty(0))
        """Best first, by the crowded comparison."""

    def ask(self) -> Genomes:
        problem, size = self.problem, self.population_size
        if not len(self.population):
            return self.first(size)
        # 1. Binary tournaments choose the parents: of two, the one that comes first wins.
        entrants = problem.rng.integers(len(self.population), size=(2, BROOD * size, 2))
        mothers, fathers = self.population.genomes[entrants.min(axis=2)]
        # 2. Cross and mutate them. A known child teaches nothing, so only new ones make up the generation.
        crossed = problem.rng.random(len(mothers)) < self.crossover_rate
        mothers[crossed] = problem.space.crossover(mothers[crossed], fathers[crossed], problem.rng)
        children = problem.unknown(problem.mutate(mothers))[:size]
        return children if len(children) else problem.sample(size)

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        # 3. Parents and children compete: by their front, and within it for being far from the others.
        everyone = self.population + Population(genomes, fitness)
        everyone = everyone[np.isfinite(everyone.fitness)]
        losses = np.column_stack([-everyone.fitness, self.problem.costs(everyone.genomes)])
        fronts, distances = non_dominated_sort(losses), np.empty(len(losses))
        for members in (fronts == front for front in np.unique(fronts)):
            distances[members] = crowding_distances(losses[members])
        self.population = everyone[np.lexsort([-distances, fronts])[: self.population_size]]


def non_dominated_sort(losses: np.ndarray) -> np.ndarray:
    """For each row, 0 if no other dominates it, 1 if only those do, and so on."""
    differences = losses[:, None] - losses
    dominates = (differences.max(axis=2) <= 0) & (differences.min(axis=2) < 0)
    fronts = np.zeros(len(losses), dtype=int)
    left: np.ndarray = np.ones(len(losses), dtype=bool)
    while left.any():
        left = dominates[left].sum(axis=0) > 0
        fronts += left
    return fronts


def crowding_distances(losses: np.ndarray) -> np.ndarray:
    """The distance between each row's neighbours, summed over the objectives. The ends are infinitely far."""
    distances = np.zeros(len(losses))
    for objective in losses.T:
        order = np.argsort(objective, kind="stable")
        distances[order[1:-1]] += (objective[order[2:]] - objective[order[:-2]]) / (np.ptp(objective) or 1)
        distances[order[[0, -1]]] = np.inf
    return distances
