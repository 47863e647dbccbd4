"""The one rule that ranks results, and the winner and the front that follow from it."""

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.surrogates.gaussian_process import GaussianProcess

JUDGED, FINALISTS = 20, 5


def ranking(fitness: np.ndarray, *costs: np.ndarray) -> np.ndarray:
    """The positions that have a fitness, best first. Ties go by each cost in turn, then to the earliest."""
    order = np.lexsort([*reversed(costs), -fitness])
    return order[np.isfinite(fitness[order])]


def front(fitness: np.ndarray, cost: np.ndarray, *other_costs: np.ndarray) -> np.ndarray:
    """The positions that nothing beats on both fitness and `cost`, cheapest first.

    Each is the first of the ranking among those that cost no more than it does.
    """
    order = ranking(fitness, cost, *other_costs)
    order = order[np.isfinite(cost[order])]
    return order[np.diff(np.minimum.accumulate(cost[order]), prepend=np.inf) < 0][::-1]


def highest(problem: Problem) -> int | None:
    """The position in the history of the highest full result."""
    fitness = full_fitness(problem)
    return _cheapest(problem, fitness == fitness.max()) if np.isfinite(fitness).any() else None


def smoothed(problem: Problem, judge: GaussianProcess) -> int | None:
    """One lucky training should not decide, so a fit to the best results smooths the finalists' noise.

    A search along the front is not smoothed, so that its winner is on that front.
    """
    genomes, fitness = problem.history.genomes, full_fitness(problem)
    top = ranking(fitness)[:JUDGED]
    if not len(top) or not problem.noisy or problem.minimize:
        return highest(problem)
    judge.fit(problem, genomes[top], fitness[top])
    chosen = top[judge.predict(genomes[top[:FINALISTS]]).argmax()]
    return _cheapest(problem, fitness == fitness[chosen])


def full_fitness(problem: Problem) -> np.ndarray:
    """The history's fitness, with minus infinity for the short evaluations, which cannot win."""
    history = problem.history
    return np.where(history.epochs == problem.schedules[-1], history.fitness, -np.inf)


def _cheapest(problem: Problem, tied: np.ndarray) -> int:
    """Of equally fit ones: by the minimised measure, then by parameters, then by FLOPs."""
    rows = np.flatnonzero(tied)
    if len(rows) == 1:
        return int(rows[0])
    genomes = problem.history.genomes[rows]
    minimised = [problem.costs(genomes)] if problem.minimize else []
    return int(rows[ranking(np.zeros(len(rows)), *minimised, *problem.sizes(genomes).T)[0]])
