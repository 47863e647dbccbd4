"""The interface of every surrogate."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes


class Belief(NamedTuple):
    """What a surrogate expects of some architectures, and how sure it is."""

    mean: np.ndarray
    variance: np.ndarray
    covariance: Callable[[int], np.ndarray]
    """Of one of the architectures with all of them."""
    noise: float
    """The variance of one evaluation."""


class Surrogate(ABC):
    """Predicts fitness from the architectures that were evaluated."""

    needs_images = False
    """Set it to be given `problem.naswt`."""

    @abstractmethod
    def fit(self, problem: Problem, genomes: Genomes, fitness: np.ndarray) -> None:
        """Learn afresh from finite labels. Randomness comes from `problem.seed`, never from `problem.rng`."""

    @abstractmethod
    def predict(self, genomes: Genomes) -> np.ndarray: ...

    def belief(self, genomes: Genomes) -> Belief:
        """Predictions with their uncertainty. By default there is none, so a search on them is greedy."""
        certain = np.zeros(len(genomes))
        return Belief(self.predict(genomes), certain, lambda _: certain, noise=1.0)
