"""The interface of every surrogate."""

from abc import ABC, abstractmethod

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes


class Surrogate(ABC):
    """Predicts fitness from the architectures that were evaluated."""

    @abstractmethod
    def fit(self, problem: Problem, genomes: Genomes, fitness: np.ndarray) -> None:
        """Learn afresh from finite labels. Randomness comes from `problem.seed`, never from `problem.rng`."""

    @abstractmethod
    def predict(self, genomes: Genomes) -> np.ndarray: ...
