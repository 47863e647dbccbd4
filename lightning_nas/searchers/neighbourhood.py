"""The pool of children from which guided evolution chooses."""

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes

IMMIGRANTS = 100


def children_of(problem: Problem, parents: Genomes, count: int) -> Genomes:
    """Every unknown single mutation of the parents, and at least `count` random architectures."""
    # A gene can only change in ways that its vertex order allows, so each parent takes a random one.
    isomorphs, rows = problem.space.isomorphs(parents)
    shuffled = problem.rng.permutation(len(rows))
    parents = isomorphs[shuffled[np.unique(rows[shuffled], return_index=True)[1]]]
    return problem.unknown(
        np.vstack([problem.space.neighbours(parents), problem.sample(max(IMMIGRANTS, count))])
    )
