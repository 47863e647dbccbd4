"""The interface of every searcher."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from lightning_nas.problem import Problem
from lightning_nas.searchers import winner
from lightning_nas.spaces import Genomes

Start = Literal["random", "largest", "naswt"]
START_SAMPLE = 200


class Searcher(ABC):
    """Proposes batches of architectures and learns from their fitness.

    All randomness must come from `self.problem.rng`: a run is continued by asking and telling again.

    Args:
        start: The first architectures: random ones, or of 200 random ones the largest or the best by NASWT.
    """

    problem: Problem
    start: Start = "random"
    pure_ask: ClassVar[bool] = False
    """Set if only `tell` changes the searcher, and draws nothing. A checkpoint then spares the asking."""
    uses_torch = True
    """Clear it if `ask` and `tell` run no torch code. With a lag, they then run while rank 0 evaluates."""
    predicted: np.ndarray | None = None
    """A surrogate's opinion of the last batch, for reports."""

    def __init__(self, start: Start = "random") -> None:
        self.start = start

    @property
    def needs_images(self) -> bool:
        return self.start == "naswt"

    def setup(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def ask(self) -> Genomes:
        """The next batch. Known architectures cost nothing, and an empty batch ends the search."""

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:  # noqa: B027
        """Learn from the last batch. Fitness is minus infinity where there is none."""

    def epochs(self, genomes: Genomes) -> list[int]:
        """Which of `problem.schedules` each architecture of the last batch gets."""
        return [self.problem.schedules[-1]] * len(genomes)

    def best(self) -> int | None:
        """The winner's position in the history, if there is one yet. Draws nothing and changes nothing."""
        return winner.highest(self.problem)

    def finished(self) -> Genomes:
        """The empty batch."""
        return self.problem.history.genomes[:0]

    def first(self, count: int) -> Genomes:
        """Unknown architectures to start from, chosen as `start` says."""
        if self.start == "random":
            return self.problem.sample(count)
        sample = self.problem.sample(max(START_SAMPLE, 2 * count))
        if self.start == "naswt" and self.problem.naswt:
            return sample[best_first(self.problem.naswt(sample))[:count]]
        return sample[best_first(self.problem.sizes(sample)[:, 0])[:count]]


def best_first(fitness: np.ndarray) -> np.ndarray:
    """Positions in order of falling fitness, the earliest first among equals."""
    return np.argsort(-fitness, kind="stable")
