"""NAS-EA-FA V2 (Pan and Yao, 2021): evolution on a surrogate, paying for the best and the new."""

import numpy as np

from lightning_nas.errors import require, require_positive
from lightning_nas.searchers.base import Searcher, Start, best_first
from lightning_nas.searchers.breeding import evolve
from lightning_nas.searchers.population import Population
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Surrogate
from lightning_nas.surrogates.trees import XGBoost


class NasEaFa(Searcher):
    """Each iteration evaluates the K best by the surrogate, and the H least like anything evaluated.

    Args:
        surrogate: Predicts fitness. XGBoost by default.
        population_size: P, the children in each generation of the inner GA.
        top_k: K.
        distant_h: H.
        inner_generations: G, the generations of the inner GA.
        iterations: T. By default the budget ends the search.
        start: How the first pool is chosen.
    """

    pure_ask = True

    def __init__(
        self,
        surrogate: Surrogate | None = None,
        population_size: int = 10,
        top_k: int = 3,
        distant_h: int = 2,
        inner_generations: int = 10,
        iterations: int | None = None,
        start: Start = "random",
    ) -> None:
        super().__init__(start)
        require_positive(
            population_size=population_size,
            top_k=top_k,
            inner_generations=inner_generations,
            iterations=iterations,
        )
        require(distant_h >= 0, f"distant_h must be 0 or more, but is {distant_h}.")
        self.surrogate = surrogate or XGBoost()
        self.population_size = population_size
        self.top_k = top_k
        self.distant_h = distant_h
        self.inner_generations = inner_generations
        self.iterations = iterations
        self.iteration = 0
        self.parents: Population

    @property
    def needs_images(self) -> bool:
        return super().needs_images or self.surrogate.needs_images

    def ask(self) -> Genomes:
        if self.iteration == self.iterations:
            return self.finished()
        problem, history = self.problem, self.problem.history
        labelled = np.isfinite(history.fitness)
        if not labelled.any():
            return self._top_and_distant(self.first(self.population_size))

        # 1. Fit the surrogate to every isomorph of everything evaluated.
        isomorphs, rows = problem.space.isomorphs(history.genomes[labelled])
        self.surrogate.fit(problem, isomorphs, history.fitness[labelled][rows])
        # 2. Run the inner GA on predicted fitness, from the architectures just evaluated.
        pool = evolve(
            problem, self.parents, self.surrogate.predict, self.population_size, self.inner_generations
        )
        # 3. Of all its children, evaluate the K best and the H most distant.
        batch = self._top_and_distant(pool.genomes[best_first(pool.fitness)])
        self.predicted = self.surrogate.predict(batch) if len(batch) else None
        return batch

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        self.parents = Population(genomes, fitness)
        self.iteration += 1

    def _top_and_distant(self, ranked: Genomes) -> Genomes:
        problem, space = self.problem, self.problem.space
        pool, wanted = problem.unknown(ranked), self.top_k + self.distant_h
        if len(pool) <= wanted:
            return problem.unknown(np.vstack([pool, problem.sample(wanted)]))[:wanted]
        top, rest = np.split(pool, [self.top_k])
        evaluated, _ = space.isomorphs(np.vstack([problem.history.genomes, top]))
        distances = hamming_distances(space.encode(rest), space.encode(evaluated)).min(axis=1)
        return np.vstack([top, rest[best_first(distances)[: self.distant_h]]])


def hamming_distances(bits: np.ndarray, others: np.ndarray) -> np.ndarray:
    signs, other_signs = (2 * array.astype(np.float32) - 1 for array in (bits, others))
    return (bits.shape[1] - signs @ other_signs.T) / 2
