"""Gradient-boosted trees, NAS-EA-FA's own surrogate."""

from typing import Literal

import numpy as np

from lightning_nas.errors import require_positive
from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Surrogate
from lightning_nas.surrogates.features import structure


class XGBoost(Surrogate):
    """Boosted regression trees.

    Args:
        trees: Boosting rounds.
        learning_rate: The weight of each tree.
        max_depth: The depth of each tree.
        features: The space's own bits, as in NAS-EA-FA, or those and the graph's structural features.
    """

    def __init__(
        self,
        trees: int = 100,
        learning_rate: float = 0.1,
        max_depth: int = 6,
        features: Literal["encoding", "structure"] = "encoding",
    ) -> None:
        require_positive(trees=trees, learning_rate=learning_rate, max_depth=max_depth)
        self.trees = trees
        self.features = features
        # On data this small, more threads only wait for each other.
        self.settings = {"learning_rate": learning_rate, "max_depth": max_depth, "nthread": 1}

    def fit(self, problem: Problem, genomes: Genomes, fitness: np.ndarray) -> None:
        import xgboost

        self.problem = problem
        # XGBoost drops splits that gain less than 1e-6, which would blur accuracies given as fractions.
        self.scale = fitness.std() or 1.0
        rows = xgboost.DMatrix(self._features(genomes), fitness / self.scale, nthread=1)
        self.booster = xgboost.train(self.settings, rows, self.trees)

    def predict(self, genomes: Genomes) -> np.ndarray:
        return self.booster.inplace_predict(self._features(genomes)) * self.scale

    def _features(self, genomes: Genomes) -> np.ndarray:
        if self.features == "structure":
            return structure(self.problem, genomes)
        return self.problem.space.encode(genomes).astype(np.float32)
