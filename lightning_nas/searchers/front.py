"""Evolution along the whole front of fitness against a cost."""

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Surrogate


def ask_along_front(problem: Problem, surrogate: Surrogate, count: int) -> Genomes:
    """Architectures whose costs are spread over the space's range."""
    sample = problem.sample(max(200, count))
    by_cost = sample[np.argsort(problem.costs(sample), kind="stable")]
    return by_cost[np.linspace(0, len(sample) - 1, min(count, len(sample)), dtype=int)]
