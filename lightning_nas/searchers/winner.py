"""Which trial a search returns."""

from collections.abc import Callable

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.gaussian_process import GaussianProcess

JUDGED, FINALISTS = 20, 5


def highest(problem: Problem) -> int | None:
    """The position in the history of the highest full result."""
    return fittest(full_fitness(problem), problem.history.genomes, problem.sizes)


def smoothed(problem: Problem, judge: GaussianProcess) -> int | None:
    """One lucky training should not decide, so a fit to the best results smooths the finalists' noise."""
    history, fitness = problem.history, full_fitness(problem)
    full = np.flatnonzero(np.isfinite(fitness))
    if not len(full) or not problem.noisy:
        return highest(problem)
    top = full[np.argsort(-history.fitness[full], kind="stable")[:JUDGED]]
    judge.fit(problem, history.genomes[top], history.fitness[top])
    chosen = top[judge.predict(history.genomes[top[:FINALISTS]]).argmax()]
    equals = np.where(fitness == fitness[chosen], fitness, -np.inf)
    return fittest(equals, history.genomes, problem.sizes)


def full_fitness(problem: Problem) -> np.ndarray:
    """The history's fitness, with minus infinity for the short evaluations, which cannot win."""
    history = problem.history
    return np.where(history.epochs == problem.schedules[-1], history.fitness, -np.inf)


def fittest(fitness: np.ndarray, genomes: Genomes, sizes: Callable[[Genomes], np.ndarray]) -> int | None:
    """The position of the highest fitness. A tie goes to fewer parameters, then FLOPs, then the earliest."""
    if not np.isfinite(fitness).any():
        return None
    tied = np.flatnonzero(fitness == fitness.max())
    if len(tied) == 1:
        return int(tied[0])
    params, flops = sizes(genomes[tied]).T
    return int(tied[np.lexsort([flops, params])[0]])
