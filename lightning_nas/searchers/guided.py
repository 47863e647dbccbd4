"""Evolution on a surrogate's optimistic estimate."""

import numpy as np
from scipy.special import ndtri

from lightning_nas.errors import require
from lightning_nas.searchers import winner
from lightning_nas.searchers.asynchronous import AsynchronousSearcher
from lightning_nas.searchers.base import Start
from lightning_nas.searchers.front import ask_along_front
from lightning_nas.searchers.optimism import hopeful_and_diverse
from lightning_nas.searchers.population import Population
from lightning_nas.spaces import Genomes
from lightning_nas.surrogates.base import Surrogate
from lightning_nas.surrogates.gaussian_process import GaussianProcess

PARENTS = 12
IMMIGRANTS = 100
MOST_ROWS_TO_FIT = 600
FIRST_LAG_SHARE, LAG_PER_RESULT = 0.5, 0.5
MOST_PENDING_TO_AVOID = 32
# With a short schedule on offer:
FIRST_FULL_AFTER = 6  # short trainings, so that even a small budget ends with a winner
HEAD_START = 1.5  # the short trainings before the second full one cost as much as this many full ones
SHORT_PER_FULL = 2  # from then on
FULL_WEIGHT = 0.5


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
        count = self.count
        # The first results teach the most, so the lag starts at a part of its length and grows with them.
        if len(self.problem.pending) > FIRST_LAG_SHARE * self.pace(
            self.problem.devices
        ).lag + LAG_PER_RESULT * len(self.problem.history):
            return self.finished()
        if self.problem.minimize:
            return ask_along_front(self.problem, self.surrogate, count)
        if not np.isfinite(self.problem.history.fitness).any():
            return self.starters(max(count, 2))
        parents = self._fit().genomes[:PARENTS]
        # 1. Fill the batch with the full trainings that are due, then with the most hopeful children.
        promoted = self._most_hopeful(self._awaiting_full(), min(count, self._full_due()), optimism=1)
        batch = np.vstack(
            [
                promoted,
                self._most_hopeful(self._children(parents, count), count - len(promoted), self.optimism),
            ]
        )
        # 2. Once the space has run out, only full trainings remain.
        if not len(batch):
            batch = self._most_hopeful(self._awaiting_full(), count, optimism=1)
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

    def _children(self, parents: Genomes, count: int) -> Genomes:
        """Every single mutation of the parents, and some random architectures."""
        problem = self.problem
        # A gene can only change in ways that its vertex order allows, so each parent takes a random one.
        isomorphs, rows = problem.space.isomorphs(parents)
        shuffled = problem.rng.permutation(len(rows))
        parents = isomorphs[shuffled[np.unique(rows[shuffled], return_index=True)[1]]]
        return problem.unknown(
            np.vstack([problem.space.neighbours(parents), problem.sample(max(IMMIGRANTS, count))])
        )

    def _most_hopeful(self, pool: Genomes, count: int, optimism: float) -> Genomes:
        if count <= 0 or not len(pool):
            return pool[:0]
        pending = self.problem.pending[-MOST_PENDING_TO_AVOID:]
        rows = np.vstack([pending, pool])
        return rows[hopeful_and_diverse(self.surrogate.belief(rows), count, optimism, len(pending))]

    def _awaiting_full(self) -> Genomes:
        """The architectures that have had a short training, and no full one, not even a pending one."""
        problem, history = self.problem, self.problem.history
        full = history.epochs == problem.schedules[-1]
        short = history.genomes[~full & np.isfinite(history.fitness)]
        promoted = np.vstack([history.genomes[full], problem.pending])
        return short[~np.isin(problem.keys(short), problem.keys(promoted))] if len(short) else short

    def _full_due(self) -> int:
        schedules, epochs = self.problem.schedules, self.problem.history.epochs
        full = int((epochs == schedules[-1]).sum())
        head_start = HEAD_START * schedules[-1] / max(schedules[0], 1)
        short = len(epochs) - full
        if short and len(pending := self.problem.pending):  # only a full training repeats an architecture
            full += int(
                np.isin(self.problem.keys(pending), self.problem.keys(self.problem.history.genomes)).sum()
            )
        return (short >= FIRST_FULL_AFTER) + max(0, int((short - head_start) // SHORT_PER_FULL) + 1) - full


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
