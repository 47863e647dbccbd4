"""Guided evolution along the whole front of fitness against a cost, such as the number of parameters.

A cost is known without paying, so only fitness needs a surrogate. The front is taken as the best architecture
under each of many limits, and a child is worth what it may gain under all the limits that it meets.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lightning_nas.problem import Problem
from lightning_nas.searchers.neighbourhood import children_of
from lightning_nas.searchers.optimism import MOST_PENDING_TO_AVOID, Picks
from lightning_nas.searchers.population import Population
from lightning_nas.searchers.short_first import awaiting_full, full_due
from lightning_nas.searchers.winner import full_fitness
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Surrogate

STARTERS = 5
LIMITS = 30
PARENTS_PER_LIMIT = 2
COST_SAMPLE = 500
SMALLEST_QUANTILE = 0.03
EXPLORE_EVERY = 3
EXPLORING_SHARE, SPREAD_SHARE = 1.5, 1 / 3  # of the searcher's optimism
LEAST_SPREAD = 0.02  # lets a surrogate without uncertainty rank those that it expects to gain nothing
FAILURE_PENALTY = 0.1
MOST_ROWS_TO_FIT = 600


def ask_along_front(problem: Problem, surrogate: Surrogate, count: int, optimism: float = 3.0) -> Genomes:
    history = problem.history
    first = history.epochs == problem.schedules[0]
    # 1. Start from architectures that are spread over the range of costs.
    if not np.isfinite(history.fitness[first]).any():
        return _across_costs(problem, max(STARTERS, count))
    # 2. Rank what is known under each limit, and fit the surrogate to the best under all of them.
    evaluated = Population(history.genomes[first], _stretched(history.fitness[first]))
    chooser = Chooser(problem, surrogate, _limits(problem), optimism, floor=evaluated.fitness.min())
    by_rank = dict.fromkeys(chooser.leaders(evaluated).T.ravel().tolist())
    fitted = evaluated[np.sort(list(by_rank)[:MOST_ROWS_TO_FIT])]
    surrogate.fit(problem, fitted.genomes, fitted.fitness)
    # 3. Breed from the leaders. The surrogate names them, so that a lucky result discourages no rival.
    evaluated = Population(evaluated.genomes, surrogate.predict(evaluated.genomes))
    parents = evaluated.genomes[np.unique(chooser.leaders(evaluated)[:, :PARENTS_PER_LIMIT])]
    children = children_of(problem, parents, count)
    # 4. Fill the batch with the full trainings that are due, then with the children that may gain most.
    due = min(count, full_due(problem)) if len(children) else count
    promoted = chooser.choose(awaiting_full(problem), due, _trained_in_full(problem, evaluated), children[:0])
    pending = problem.pending[-MOST_PENDING_TO_AVOID:]
    return np.vstack([promoted, chooser.choose(children, count - len(promoted), evaluated, pending)])


@dataclass
class Chooser:
    """Weighs architectures against the best that are known under each limit."""

    problem: Problem
    surrogate: Surrogate
    limits: np.ndarray
    optimism: float
    floor: float
    """The label that stands in under a limit that nothing has met yet."""

    def under_limits(self, rivals: Population) -> np.ndarray:
        """Limits by rivals: the label of each, or minus infinity where it costs too much."""
        return np.where(self.problem.costs(rivals.genomes) <= self.limits[:, None], rivals.fitness, -np.inf)

    def leaders(self, rivals: Population) -> np.ndarray:
        """For each limit, the rivals' positions: first those that meet it, best first."""
        return np.argsort(-self.under_limits(rivals), axis=1, kind="stable")

    def choose(self, pool: Genomes, count: int, rivals: Population, pending: Genomes) -> Genomes:
        """One by one, each as if the pending and the earlier ones had turned out as predicted."""
        if count <= 0 or not len(pool):
            return pool[:0]
        rows = np.vstack([pending, pool])
        belief, meets = self.surrogate.belief(rows), self.problem.costs(rows) <= self.limits[:, None]
        best = self.under_limits(rivals).max(axis=1, initial=self.floor)
        picks = Picks(belief)
        for turn in range(min(len(pending) + count, len(rows))):
            bonus = self.optimism * picks.spread
            if (len(rivals) + turn) % EXPLORE_EVERY == 0:  # corrects the surrogate where it is wrongly sure
                hope = belief.mean + EXPLORING_SHARE * bonus
            else:
                spread = np.maximum(SPREAD_SHARE * bonus, LEAST_SPREAD)
                hope = _expected_gains(belief.mean, spread, meets, best)
            picks.add(pick := turn if turn < len(pending) else picks.highest(hope))
            best = np.where(meets[:, pick], np.maximum(best, belief.mean[pick]), best)
        return rows[picks.rows[len(pending) :]]


def _expected_gains(mean: np.ndarray, spread: np.ndarray, meets: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The expected improvement (Jones et al., 1998) of each, summed over the limits that it meets."""
    lead = (mean - best[:, None]) / spread
    improvement = spread * (lead * ndtr(lead) + np.exp(-np.square(lead) / 2) / np.sqrt(2 * np.pi))
    return np.exp(-best) @ (improvement * meets)  # the weights turn labels back into fitness


def _stretched(fitness: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the distance to a ceiling, so that hopeless cells do not swamp the good ones."""
    known = fitness[np.isfinite(fitness)]
    headroom = known.max() - np.median(known) or np.ptp(known) or 1.0
    labels = -np.log1p((known.max() - fitness) / headroom)
    return np.where(np.isfinite(labels), labels, labels[np.isfinite(labels)].min() - FAILURE_PENALTY)


def _limits(problem: Problem) -> np.ndarray:
    """The last is none at all, so that the front can grow beyond the largest seen."""
    sample = problem.space.sample(COST_SAMPLE, np.random.default_rng(problem.seed))
    costs = problem.costs(np.vstack([sample[problem.allowed(sample)], problem.history.genomes]))
    return np.append(_log_spaced(costs, LIMITS)[:-1], np.inf)


def _across_costs(problem: Problem, count: int) -> Genomes:
    sample = problem.sample(max(COST_SAMPLE, 2 * count))
    if len(sample) <= count:
        return sample
    costs = problem.costs(sample)
    picks: list[int] = []
    for target in _log_spaced(costs, count):
        distances = np.abs(costs - target)
        distances[picks] = np.inf
        picks.append(int(distances.argmin()))
    return sample[picks]


def _log_spaced(costs: np.ndarray, count: int) -> np.ndarray:
    low, high = np.maximum(np.quantile(costs, [SMALLEST_QUANTILE, 1]), np.finfo(np.float32).eps)
    return np.geomspace(low, high, count)


def _trained_in_full(problem: Problem, evaluated: Population) -> Population:
    """Or being so trained. One whose full training failed leaves its place on the front open."""
    done = problem.history.genomes[np.isfinite(full_fitness(problem))]
    return evaluated[
        np.isin(problem.keys(evaluated.genomes), problem.keys(np.vstack([done, problem.pending])))
    ]
