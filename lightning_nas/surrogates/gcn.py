"""The thesis's graph network as a surrogate."""

import numpy as np

from lightning_nas.errors import require, require_positive
from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes
from lightning_nas.spaces.graphs import FIRST_OPERATION
from lightning_nas.surrogates.base import Surrogate
from lightning_nas.training.runner import seeded
from lightning_nas.training.seeds import derive_seed


class GCN(Surrogate):
    """Five GraphSAGE layers with LSTM aggregators, on the architecture's graph.

    Args:
        filters: The width of the first layer. Each later one is half as wide.
        epochs: Passes over the training rows in each fit.
        batch_size: Graphs in each step.
        learning_rate: Adam's step size.
        train_share: The share of the rows to train on, drawn at random. The thesis uses 0.3.
    """

    def __init__(
        self,
        filters: int = 150,
        epochs: int = 100,
        batch_size: int = 64,
        learning_rate: float = 0.001,
        train_share: float = 1.0,
    ) -> None:
        require_positive(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, filters=filters)
        require(filters >= 32, f"filters is halved five times, so it must be 32 or more, but is {filters}.")
        require(0 < train_share <= 1, f"train_share must be above zero and at most 1, but is {train_share}.")
        self.filters = filters
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.train_share = train_share

    def fit(self, problem: Problem, genomes: Genomes, fitness: np.ndarray) -> None:
        from lightning_nas.surrogates.graph_sage import GraphSage, ShuffledBatches

        self.space = problem.space
        rng = np.random.default_rng(derive_seed(problem.seed, "gcn", "rows"))
        rows = rng.permutation(len(genomes))[: max(2, int(self.train_share * len(genomes)))]
        # Standardised, so that one learning rate suits both accuracies and NASWT scores.
        self.mean, self.scale = fitness[rows].mean(), fitness[rows].std()
        targets = (fitness[rows] - self.mean) / (self.scale or 1.0)
        batches = ShuffledBatches(self.space.graphs(genomes[rows]), targets, self.batch_size, rng)
        with seeded(derive_seed(problem.seed, "gcn", "weights")):
            module = GraphSage(FIRST_OPERATION + len(self.space.operations), self.filters, self.learning_rate)
            problem.fit_module(module, batches, self.epochs)
        # Whatever the Trainer's precision: bf16 has too few digits to tell good cells apart.
        self.module = module.cpu().float().eval()

    def predict(self, genomes: Genomes) -> np.ndarray:
        if not len(genomes):
            return np.empty(0)
        return self.mean + self.scale * self.module.predict(self.space.graphs(genomes))
