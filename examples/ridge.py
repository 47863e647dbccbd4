"""Your own surrogate: ridge regression on structural features. `own-surrogate.yaml` names it."""

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates import Surrogate, structure


class Ridge(Surrogate):
    """A linear model.

    Args:
        penalty: How strongly the weights are drawn towards zero.
    """

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = penalty

    def fit(self, problem: Problem, genomes: Genomes, fitness: np.ndarray) -> None:
        features = structure(problem, genomes)
        self.problem, self.centre, self.level = problem, features.mean(axis=0), fitness.mean()
        centred = features - self.centre
        gram = centred.T @ centred + self.penalty * np.eye(centred.shape[1])
        self.weights = np.linalg.solve(gram, centred.T @ (fitness - self.level))

    def predict(self, genomes: Genomes) -> np.ndarray:
        return self.level + (structure(self.problem, genomes) - self.centre) @ self.weights
