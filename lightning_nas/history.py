"""What a search has paid for so far: all that a searcher may learn from."""

import numpy as np

from lightning_nas.spaces import Genomes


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
