"""A Gaussian process on structural features: a surrogate that knows what it does not know."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from lightning_nas.errors import require
from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Belief, Surrogate
from lightning_nas.surrogates.features import Group, feature_groups

# The prior spread of each group's effect. Its sign and size are learnt from the run alone.
TREND: dict[Group, float] = {"counts": 2.0, "shortest": 1.0, "fewest": 1.0, "size": 0.3, "naswt": 0.3}
DETAIL: dict[Group, float] = {"degrees": 1.0, "pairs": 1.0, "encoding": 0.1}
TREND_VARIANCE = 2.0
LENGTH_SCALES = (0.5, 1.0, 2.0, 4.0)
NOISES = np.array([0.002, 0.03, 0.2])
# Along a front, size explains most of the fitness, and a fit would underrate the noise among the best.
FRONT_SIZE_WEIGHT = 50.0
FRONT_NOISES = np.array([0.03])
SCALING_SAMPLE = 500
MOST_ROWS_TO_TUNE_ON = 150


class GaussianProcess(Surrogate):
    """A linear trend in coarse features, plus an exponential kernel on those and the fine ones.

    Args:
        naswt: Add the NASWT score as a feature. It needs images, and hundreds of scores for each batch.
        without: Groups of features to leave out.
    """

    def __init__(self, naswt: bool = False, without: tuple[Group, ...] = ()) -> None:
        self.needs_images = naswt
        without = tuple(without) if naswt else (*without, "naswt")
        self.weights = {group: weight for group, weight in (TREND | DETAIL).items() if group not in without}
        require(self.weights, "GaussianProcess needs some features. Take a group out of `without`.")
        self.problem: Problem | None = None

    def fit(self, problem: Problem, genomes: Genomes, fitness: np.ndarray) -> None:
        if problem is not self.problem:
            self._learn_scales(problem)
        self._rows = self._features(genomes)
        self._offset, self._scale = fitness.mean(), fitness.std() or 1.0
        labels = (fitness - self._offset) / self._scale
        some = slice(None, None, -(-len(labels) // MOST_ROWS_TO_TUNE_ON))
        self._length, self._noise = self._likeliest(self._rows[some], labels[some])

        covariance = self._kernel(self._rows, self._rows, self._length) + self._noise * np.eye(len(labels))
        self._root = cholesky(covariance, lower=True)
        self._coefficients = cho_solve((self._root, True), labels)
        self._variance = self._scale**2 * max(labels @ self._coefficients / len(labels), 1e-9)

    def predict(self, genomes: Genomes) -> np.ndarray:
        return self._mean(self._kernel(self._features(genomes), self._rows, self._length))

    def belief(self, genomes: Genomes) -> Belief:
        rows = self._features(genomes)
        similarity = self._kernel(rows, self._rows, self._length)
        explained = solve_triangular(self._root, similarity.T, lower=True)
        prior = 2 + np.square(rows) @ self._trend

        def covariance(row: int) -> np.ndarray:
            [unconditioned] = self._kernel(rows[[row]], rows, self._length)
            return self._variance * (unconditioned - explained[:, row] @ explained)

        variance = self._variance * (prior - np.square(explained).sum(axis=0))
        return Belief(self._mean(similarity), variance, covariance, self._variance * self._noise)

    def _mean(self, similarity: np.ndarray) -> np.ndarray:
        return self._offset + self._scale * (similarity @ self._coefficients)

    def _learn_scales(self, problem: Problem) -> None:
        """Standardise on random architectures, and give each group its weight however many columns it has."""
        self.problem = problem
        sample = problem.space.sample(SCALING_SAMPLE, np.random.default_rng(problem.seed))
        groups = feature_groups(problem, sample, self.needs_images)
        weights = dict(self.weights)
        if problem.minimize and "size" in weights:
            weights["size"] = FRONT_SIZE_WEIGHT
        self._noises = FRONT_NOISES if problem.minimize else NOISES
        columns = []
        for group, weight in weights.items():
            centre, spread = groups[group].mean(axis=0, dtype=float), groups[group].std(axis=0, dtype=float)
            varies = spread > 1e-6
            share = weight / sum(weights.values()) / max(varies.sum(), 1)
            factor = varies * np.sqrt(share) / np.maximum(spread, 1e-6)
            columns.append([centre, factor, varies * TREND_VARIANCE * (group in TREND)])
        self._centre, self._factor, self._trend = np.hstack(columns)

    def _features(self, genomes: Genomes) -> np.ndarray:
        assert self.problem
        groups = feature_groups(self.problem, genomes, self.needs_images)
        return (np.hstack([groups[group] for group in self.weights]) - self._centre) * self._factor

    def _likeliest(self, rows: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """The length scale and noise with the highest likelihood. One decomposition prices every noise."""
        options = []
        for length in LENGTH_SCALES:
            eigenvalues, eigenvectors = np.linalg.eigh(self._kernel(rows, rows, length))
            spectra = eigenvalues + self._noises[:, None]
            variances = (np.square(labels @ eigenvectors) / spectra).mean(axis=1) + 1e-9
            surprise = len(labels) * np.log(variances) + np.log(spectra).sum(axis=1)
            options.append((surprise.min(), length, self._noises[surprise.argmin()]))
        return min(options)[1:]

    def _kernel(self, rows: np.ndarray, others: np.ndarray, length: float) -> np.ndarray:
        squared = np.square(rows).sum(axis=1)[:, None] + np.square(others).sum(axis=1) - 2 * rows @ others.T
        return 1 + rows * self._trend @ others.T + np.exp(-np.sqrt(np.maximum(squared, 0)) / length)
