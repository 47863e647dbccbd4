"""Everything that searchers and surrogates are handed from outside."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pytorch_lightning import LightningModule

from lightning_nas.spaces import Genomes, Space
from lightning_nas.task import Task

Cost = Literal["params", "flops", "latency_ms"]
DRAWS = 10
"""How often a draw is repeated before the limits, or what is already known, count as leaving no more."""


class History:
    """The paid trials, in the order proposed. A trial that gave no fitness has minus infinity."""

    def __init__(self, genes: int) -> None:
        self._genomes: Genomes = np.empty((64, genes), dtype=np.int64)
        self._epochs: np.ndarray = np.empty(64, dtype=np.int64)
        self._fitness: np.ndarray = np.empty(64)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    @property
    def genomes(self) -> Genomes:
        return self._genomes[: self._length]

    @property
    def epochs(self) -> np.ndarray:
        return self._epochs[: self._length]

    @property
    def fitness(self) -> np.ndarray:
        return self._fitness[: self._length]

    def append(self, genes: tuple[int, ...], epochs: int, fitness: float) -> None:
        if self._length == len(self._fitness):
            self._genomes, self._epochs, self._fitness = (
                np.concatenate([array, array]) for array in (self._genomes, self._epochs, self._fitness)
            )
        self._genomes[self._length] = genes
        self._epochs[self._length] = epochs
        self._fitness[self._length] = fitness
        self._length += 1


@dataclass
class Problem:
    space: Space
    seed: int
    fit_module: Callable[[LightningModule, Iterable[Any], int], object]
    """Trains a module on batches for a number of epochs, with the Trainer's device and precision."""
    task: Task = field(default_factory=Task)
    schedules: tuple[int, ...] = (0,)
    """The numbers of epochs that the evaluator offers, shortest first."""
    noisy: bool = True
    """Whether another evaluation of the same architecture could give another fitness."""
    within_limits: Callable[[Genomes], np.ndarray] | None = None
    naswt: Callable[[Genomes], np.ndarray] | None = None
    """Training-free scores, where there are images. Their time is charged to the search."""
    merge_equivalent: bool = True
    devices: int = 1
    minimize: Cost | None = None
    """The measure that is traded off against fitness, if any."""
    latencies: Callable[[Genomes], np.ndarray] | None = None
    """Milliseconds for pruned genomes: as measured, or else estimated."""

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.history = History(len(self.space.choices))
        self.known: set[int] = set()
        """The keys of the architectures that were paid for, or found to break a limit."""
        self.pending: Genomes = self.history.genomes
        """The architectures that are being paid for, and whose results the searcher has not been told."""
        self.smallest: Genomes = self.history.genomes
        """Architectures known to meet the limits, for when random draws hardly ever do."""

    def keys(self, genomes: Genomes) -> list[int]:
        """Equal for architectures that count as one."""
        classify = self.space.equivalence_classes if self.merge_equivalent else self.space.identities
        return classify(genomes).tolist()

    def sizes(self, genomes: Genomes) -> np.ndarray:
        """The parameters and multiply-adds of each full-size network."""
        return self.space.sizes(self.space.prune(genomes), self.task)

    def costs(self, genomes: Genomes) -> np.ndarray:
        """The minimised measure of each. It is exact, but for a latency that has not been measured."""
        if self.minimize == "latency_ms" and self.latencies:
            return self.latencies(self.space.prune(genomes))
        params, flops = self.sizes(genomes).T
        return params if self.minimize == "params" else flops

    def allowed(self, genomes: Genomes) -> np.ndarray:
        return self.within_limits(genomes) if self.within_limits else np.ones(len(genomes), dtype=bool)

    def unknown(self, genomes: Genomes) -> Genomes:
        """The first of each allowed architecture that is still worth paying for, in order."""
        genomes = genomes[self.allowed(genomes)]
        firsts: dict[int, int] = {}
        for row, key in enumerate(self.keys(genomes)):
            if key not in self.known:
                firsts.setdefault(key, row)
        return genomes[list(firsts.values())]

    def sample(self, count: int) -> Genomes:
        """Random architectures, all distinct, allowed and unknown. Fewer if the space is running out."""
        found = self.space.sample(0, self.rng)
        for draw in range(DRAWS):
            drawn = self.space.sample((count + 8) * 2**draw, self.rng)
            found = self.unknown(np.vstack([found, drawn]))
            if len(found) >= count:
                return found[:count]
            if len(drawn) > 50_000:
                break
        allowed = np.vstack([self.smallest, self.history.genomes, self.pending])
        nearby = self.rng.permutation(self.space.neighbours(allowed))
        return self.unknown(np.vstack([found, self.smallest, nearby]))[:count]

    def mutate(self, parents: Genomes, one_gene: bool = False) -> Genomes:
        """A child of each parent, within the limits. A parent that has no such child stands for it."""
        mutate = self.space.mutate_one_gene if one_gene else self.space.mutate
        children = parents.copy()
        waiting = np.arange(len(parents))
        for _ in range(DRAWS):
            mutants = mutate(parents[waiting], self.rng)
            allowed = self.allowed(mutants)
            children[waiting[allowed]] = mutants[allowed]
            waiting = waiting[~allowed]
            if not len(waiting):
                break
        return children
