"""Populations, and the ways to choose parents from them and to renew them (the thesis's section 3.2)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lightning_nas.searchers.base import best_first
from lightning_nas.spaces import Genomes

Selection = Literal["random", "tournament", "ranking", "roulette"]
Replacement = Literal["oldest", "best", "worst", "random"]


@dataclass(frozen=True)
class Population:
    """Individuals, oldest first."""

    genomes: Genomes
    fitness: np.ndarray

    def __len__(self) -> int:
        return len(self.fitness)

    def __getitem__(self, rows: np.ndarray | slice) -> "Population":
        return Population(self.genomes[rows], self.fitness[rows])

    def __add__(self, other: "Population") -> "Population":
        return Population(np.vstack([self.genomes, other.genomes]), np.append(self.fitness, other.fitness))

    def fittest(self, count: int) -> "Population":
        return self[best_first(self.fitness)[:count]]

    def tournament(self, count: int, size: int, rng: np.random.Generator) -> Genomes:
        """The winners of `count` tournaments, each among `size` individuals drawn with replacement."""
        entrants = rng.integers(len(self), size=(count, size))
        return self.genomes[entrants[np.arange(count), self.fitness[entrants].argmax(axis=1)]]

    def lottery(self, count: int, selection: Selection, rng: np.random.Generator) -> Genomes:
        """Parents drawn with equal chances, or with chances that follow their rank or their fitness."""
        weights = np.ones(len(self))
        if selection == "ranking":
            weights[best_first(self.fitness)] = np.arange(len(self), 0, -1)
        elif selection == "roulette":
            measured = np.isfinite(self.fitness)
            shares = np.where(measured, self.fitness - self.fitness.min(where=measured, initial=0), 0)
            weights = shares if shares.any() else weights
        return rng.choice(self.genomes, size=count, p=weights / weights.sum())

    def renewed(
        self, children: "Population", size: int, replacement: Replacement, rng: np.random.Generator
    ) -> "Population":
        """The next population of `size`: the children compete for a place, or each takes a parent's."""
        if replacement == "best":
            return (self + children).fittest(size)
        match replacement:
            case "oldest":
                by_claim = np.arange(len(self))[::-1]
            case "worst":
                by_claim = best_first(self.fitness)
            case "random":
                by_claim = rng.permutation(len(self))
        return self[np.sort(by_claim[: max(size - len(children), 0)])] + children


def tournament_size(share: float, population: Population) -> int:
    """At least two, since a tournament of one selects nothing."""
    return max(2, int(share * len(population)))
