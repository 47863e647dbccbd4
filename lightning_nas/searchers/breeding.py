"""The inner GA: evolution on an estimate of fitness, which costs no evaluation."""

from collections.abc import Callable

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.searchers.population import Population, tournament_size
from lightning_nas.spaces import Genomes

TOURNAMENT_SHARE = 0.2


def evolve(
    problem: Problem,
    parents: Population,
    estimate: Callable[[Genomes], np.ndarray],
    population_size: int,
    generations: int,
) -> Population:
    """Every child of every generation, with its estimated fitness."""
    offspring = parents[:0]
    for _ in range(generations):
        size = tournament_size(TOURNAMENT_SHARE, parents)
        winners = parents.tournament(population_size, size, problem.rng)
        children = problem.mutate(winners)
        parents = Population(children, estimate(children))
        offspring += parents
    return offspring
