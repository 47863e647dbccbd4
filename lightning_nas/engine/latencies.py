"""The latencies of one search: each is measured once and stored, and the others are estimated from them."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from lightning_nas.spaces import Architecture, Genomes, Space
from lightning_nas.storage.journal import Journal
from lightning_nas.task import Task

MEASUREMENTS_TO_SCREEN = 20
FLOPS_PER_MS = 1e8
"""About what one core does. It is the estimate before anything has been measured."""
FLOPS_COLUMN = 1
PRIOR_WEIGHT = 0.1


class Latencies:
    """Estimates rest only on the latencies that this search has asked for so far.

    The journal of a continued search also holds later ones, and a study's holds those of other seeds.
    """

    def __init__(self, space: Space, task: Task, measure: Callable[[Architecture], float]) -> None:
        self.space = space
        self.task = task
        self.measured: dict[str, float] = {}
        """Milliseconds, by architecture."""
        self._measure = measure
        self._store: Callable[[str], None] = lambda text: None
        self._asked: dict[tuple[int, ...], float] = {}

    def store_in(self, journal: Journal, method: str) -> None:
        """Keep measurements there. Those that it has are replayed, not retaken."""
        stored = {record["architecture"]: record["latency_ms"] for record in journal.read()}
        self._store = lambda text: journal.append(
            {"architecture": text, "latency_ms": self.measured[text], "latency_method": method}
        )
        for text in self.measured.keys() - stored.keys():
            self._store(text)
        self.measured |= stored

    def peek(self, genome: Genomes) -> float:
        """The latency of a pruned genome, without letting estimates learn from it."""
        architecture = self.space.architecture(genome)
        if architecture.text not in self.measured:
            self.measured[architecture.text] = self._measure(architecture)
            self._store(architecture.text)
        return self.measured[architecture.text]

    def ask(self, genome: Genomes) -> float:
        latency = self._asked[tuple(genome.tolist())] = self.peek(genome)
        return latency

    def estimate(self, genomes: Genomes) -> np.ndarray:
        """Exact for pruned genomes that were asked for. Otherwise every part of a network adds its time."""
        features = self._features(genomes)
        fitted = features @ _fit(*self._training_set()) if self._asked else features[:, FLOPS_COLUMN]
        return np.array(list(map(self._asked.get, map(tuple, genomes.tolist()), fitted)))

    def lowest_likely(self, genomes: Genomes) -> np.ndarray:
        """A linear fit less twice its typical error, or zero while there is too little to fit."""
        if len(self._asked) < MEASUREMENTS_TO_SCREEN:
            return np.zeros(len(genomes))
        known, latencies = self._training_set()
        weights = np.linalg.lstsq(known, latencies)[0]
        return self._features(genomes) @ weights - 2 * np.std(known @ weights - latencies) - 1e-9

    def _training_set(self) -> tuple[np.ndarray, np.ndarray]:
        genomes, latencies = zip(*sorted(self._asked.items()), strict=True)
        return self._features(np.array(genomes)), np.array(latencies)

    def _features(self, genomes: Genomes) -> np.ndarray:
        _, flops = self.space.sizes(genomes, self.task).T
        counts = self.space.graphs(genomes).operation_counts(len(self.space.operations))
        return np.column_stack([np.ones(len(genomes)), flops / FLOPS_PER_MS, counts])


def _fit(features: np.ndarray, latencies: np.ndarray) -> np.ndarray:
    """Non-negative weights with the least relative error. A weak prior gives all of the time to FLOPs."""
    shares = features / np.maximum(latencies, 1e-9)[:, None]
    mean_shares, prior_shares = np.diag(shares.mean(axis=0)), np.eye(shares.shape[1])[FLOPS_COLUMN]
    rows = np.vstack([shares, PRIOR_WEIGHT * mean_shares])
    weights, _ = nnls(rows, np.r_[np.ones(len(shares)), PRIOR_WEIGHT * prior_shares])
    return weights
