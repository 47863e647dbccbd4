"""The genetic algorithm of the thesis's sections 3.2 and 5.1."""

import numpy as np

from lightning_nas.errors import require, require_positive
from lightning_nas.searchers.base import Searcher, Start
from lightning_nas.searchers.population import Population, Replacement, Selection, tournament_size
from lightning_nas.spaces import Genomes


class GeneticAlgorithm(Searcher):
    """Select parents, cross and mutate them, evaluate the children, and renew the population.

    Args:
        population_size: Individuals in the population.
        children: Children in a generation. By default a whole population if they replace the oldest or
            compete with their parents, and otherwise half of one.
        selection: How parents are chosen.
        tournament_share: The share of the population that enters each tournament, at least two.
        crossover_rate: The share of children that have two parents.
        replacement: Whose places the children take, or `best` for the survival of the best of all.
        generations: Stop after this many generations, the first included.
        target_fitness: Stop once an individual is this fit.
        patience: Stop after this many generations without a new best.
        stop_when_unchanged: Stop once a generation leaves the population as it was.
        start: How the first population is chosen.
    """

    def __init__(
        self,
        population_size: int = 10,
        children: int | None = None,
        selection: Selection = "tournament",
        tournament_share: float = 0.5,
        crossover_rate: float = 0.0,
        replacement: Replacement = "oldest",
        generations: int | None = None,
        target_fitness: float | None = None,
        patience: int | None = None,
        stop_when_unchanged: bool = False,
        start: Start = "random",
    ) -> None:
        super().__init__(start)
        require_positive(
            population_size=population_size, children=children, generations=generations, patience=patience
        )
        require(0 < tournament_share <= 1, "tournament_share must be above 0 and at most 1, such as 0.2.")
        require(0 <= crossover_rate <= 1, "crossover_rate must lie between 0 and 1.")
        require((children or 0) <= population_size, "children must not be more than population_size.")
        self.population_size = population_size
        whole = replacement in ("oldest", "best")
        self.children = children or (population_size if whole else (population_size + 1) // 2)
        self.selection = selection
        self.tournament_share = tournament_share
        self.crossover_rate = crossover_rate
        self.replacement = replacement
        self.generations = generations or np.inf
        self.target_fitness = np.inf if target_fitness is None else target_fitness
        self.patience = patience or np.inf
        self.stop_when_unchanged = stop_when_unchanged

        self.population: Population | None = None
        self.generation = self.best_generation = 0
        self.best_fitness = -np.inf
        self.unchanged = False

    def ask(self) -> Genomes:
        if self.population is None:
            return self.first(self.population_size)
        if self._should_stop():
            return self.finished()
        parents = self._select(self.population, self.children)
        if self.crossover_rate:
            crossed = self.problem.rng.random(len(parents)) < self.crossover_rate
            mates = self._select(self.population, crossed.sum())
            parents[crossed] = self.problem.space.crossover(parents[crossed], mates, self.problem.rng)
        return self.problem.mutate(parents)

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        old, new = self.population, Population(genomes, fitness)
        if old is not None:
            new = old.renewed(new, self.population_size, self.replacement, self.problem.rng)
            self.unchanged = self.stop_when_unchanged and self._members(old) == self._members(new)
        self.population = new
        self.generation += 1
        if fitness.max() > self.best_fitness:
            self.best_fitness, self.best_generation = fitness.max(), self.generation

    def _select(self, population: Population, count: int) -> Genomes:
        if self.selection == "tournament":
            return population.tournament(
                count, tournament_size(self.tournament_share, population), self.problem.rng
            )
        return population.lottery(count, self.selection, self.problem.rng)

    def _should_stop(self) -> bool:
        return (
            self.generation >= self.generations
            or self.best_fitness >= self.target_fitness
            or self.generation - self.best_generation >= self.patience
            or self.unchanged
        )

    def _members(self, population: Population) -> list[int]:
        return sorted(self.problem.keys(population.genomes))
