"""A searcher's batches, kept in checkpoints so that a costly searcher need not be asked for them again."""

from typing import Any

import numpy as np
import torch

from lightning_nas.searchers import Searcher
from lightning_nas.spaces import Genomes


class Proposals:
    def __init__(self, searcher: Searcher) -> None:
        self.searcher = searcher
        self._generator = searcher.problem.rng.bit_generator
        self._rng_state = self._generator.state
        self._batches: list[Genomes] = []
        self._used = 0

    def next_batch(self) -> tuple[Genomes, np.ndarray | None]:
        """The genomes, and the surrogate's opinion of them if it has just given one."""
        self._used += 1
        if self._used <= len(self._batches):
            return self._batches[self._used - 1], None
        genomes = np.asarray(self.searcher.ask())
        if self.searcher.pure_ask:
            self._batches.append(genomes if len(genomes) else self.searcher.finished())
            self._rng_state = self._generator.state
        return genomes, self.searcher.predicted

    def state_dict(self) -> dict[str, Any]:
        genomes = torch.from_numpy(np.vstack([self.searcher.finished(), *self._batches]))
        return {"genomes": genomes, "batch_sizes": list(map(len, self._batches)), "rng": self._rng_state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["batch_sizes"] and self.searcher.pure_ask:
            self._batches = [batch.numpy() for batch in state["genomes"].split(state["batch_sizes"])]
            self._generator.state = self._rng_state = state["rng"]
