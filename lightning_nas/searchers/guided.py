"""Evolution on a surrogate's optimistic estimate."""

import numpy as np
from scipy.special import ndtri

from lightning_nas.errors import require
from lightning_nas.searchers import winner
from lightning_nas.searchers.asynchronous import AsynchronousSearcher
from lightning_nas.searchers.base import Start
from lightning_nas.searchers.front import ask_along_front
from lightning_nas.searchers.neighbourhood import children_of
from lightning_nas.searchers.optimism import MOST_PENDING_TO_AVOID, hopeful_and_diverse
from lightning_nas.searchers.population import Population
from lightning_nas.searchers.short_first import awaiting_full, full_due
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Surrogate
from lightning_nas.surrogates.gaussian_process import GaussianProcess

PARENTS = 12
MOST_ROWS_TO_FIT = 600
FULL_WEIGHT = 0.5
EARLY_LAG_SHARE = 0.45
WHOLE_LAG_AFTER = 1.3  # times as many results as the lag is long
FEWEST_RESULTS_TO_FIT = 4


class GuidedEvolution(AsynchronousSearcher):
    """Breeds from the best so far, and evaluates the children that the surrogate is most hopeful about.

    If the evaluator has a short schedule, every architecture gets that first, and the promising ones are
    then trained in full.

    Args:
        surrogate: Predicts fitness. GaussianProcess by default; one without uncertainty searches greedily.
        optimism: The standard deviations that are added to each prediction.
        batch_size: Architectures proposed at once. By default one for every four devices.
        start: How the first architectures are chosen.
        lag: How many of the latest results a proposal may go without. By default it follows the number of
            devices, or is 0 (whole batches) if batch_size is given.
    """

    pure_ask = True

    def __init__(
        self,
        surrogate: Surrogate | None = None,
        optimism: float = 3.0,
        batch_size: int | None = None,
        start: Start = "largest",
        lag: int | None = None,
    ) -> None:
        super().__init__(batch_size, lag, start)
        require(optimism >= 0, f"optimism must be 0 or more, but is {optimism}.")
        self.surrogate = surrogate or GaussianProcess()
        self.optimism = optimism
        self._judge = GaussianProcess()

    @property
    def needs_images(self) -> bool:
        return super().needs_images or self.surrogate.needs_images

    @property
    def uses_torch(self) -> bool:  # type: ignore[override]
        return type(self.surrogate) is not GaussianProcess

    def ask(self) -> Genomes:
        problem, count = self.problem, self.count
        lag, results = self.pace(problem.devices).lag, len(problem.history)
        # The first results teach the most, so the lag starts shorter.
        if results < WHOLE_LAG_AFTER * lag and len(problem.pending) > EARLY_LAG_SHARE * lag:
            return self.finished()
        if problem.minimize:
            return ask_along_front(problem, self.surrogate, count, self.optimism)
        if not np.isfinite(problem.history.fitness).any():
            return self.starters(max(count, 2))
        if len(problem.pending) and results < min(FEWEST_RESULTS_TO_FIT, lag // 4):
            return self.first(count)
        # 1. Breed from the best.
        children = children_of(problem, self._fit().genomes[:PARENTS], count)
        # 2. Fill the batch with the full trainings that are due, then with the most hopeful children.
        promoted = self._most_hopeful(awaiting_full(problem), min(count, full_due(problem)), optimism=1)
        batch = np.vstack([promoted, self._most_hopeful(children, count - len(promoted), self.optimism)])
        # 3. Once the space has run out, only full trainings remain.
        if not len(batch):
            batch = self._most_hopeful(awaiting_full(problem), count, optimism=1)
        self.predicted = self.surrogate.predict(batch) if len(batch) else None
        return batch

    def epochs(self, genomes: Genomes) -> list[int]:
        """A new architecture gets the shortest schedule, and one that is asked for again the longest."""
        schedules, known = self.problem.schedules, self.problem.known
        return [schedules[-1] if key in known else schedules[0] for key in self.problem.keys(genomes)]

    def best(self) -> int | None:
        return winner.smoothed(self.problem, self._judge)

    def _fit(self) -> Population:
        """Fit the surrogate to the ranks of the first trainings, corrected by those of any full ones.

        Returns the architectures with those labels, best first.
        """
        problem, history = self.problem, self.problem.history
        first = history.epochs == problem.schedules[0]
        evaluated = Population(history.genomes[first], normal_scores(history.fitness[first]))
        if not first.all():
            rows = {key: row for row, key in enumerate(problem.keys(evaluated.genomes))}
            scores = normal_scores(history.fitness[~first])
            for key, score in zip(problem.keys(history.genomes[~first]), scores, strict=True):
                if key in rows:  # its short training may have failed, and have been set aside
                    evaluated.fitness[rows[key]] += FULL_WEIGHT * score
        ranked = evaluated.fittest(len(evaluated))
        sample = ranked[best_and_a_spread(len(ranked), MOST_ROWS_TO_FIT)]
        self.surrogate.fit(problem, sample.genomes, sample.fitness)
        return ranked

    def _most_hopeful(self, pool: Genomes, count: int, optimism: float) -> Genomes:
        if count <= 0 or not len(pool):
            return pool[:0]
        pending = self.problem.pending[-MOST_PENDING_TO_AVOID:]
        rows = np.vstack([pending, pool])
        return rows[hopeful_and_diverse(self.surrogate.belief(rows), count, optimism, len(pending))]


def best_and_a_spread(count: int, most: int) -> np.ndarray:
    """At most so many of `count` ranks: half of them the first, and the others evenly spread."""
    if count <= most:
        return np.arange(count)
    return np.r_[: most // 2, np.linspace(most // 2, count - 1, most // 2, dtype=int)]


def normal_scores(fitness: np.ndarray) -> np.ndarray:
    """Ranks as normal quantiles: hopeless cells do not swamp the good ones, and failures simply come last."""
    ordered = np.sort(fitness)
    ranks = (np.searchsorted(ordered, fitness, "left") + np.searchsorted(ordered, fitness, "right")) / 2
    return ndtri(ranks / len(fitness))
