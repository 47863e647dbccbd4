"""Training-free scores for searchers that ask for them."""

import numpy as np

from lightning_nas.engine.trials import Job, run_job
from lightning_nas.errors import Interrupted, require
from lightning_nas.evaluators import Evaluator
from lightning_nas.spaces import Genomes


class NaswtScores:
    """Computes each score once, and keeps count of the time so that it can be charged."""

    def __init__(self, scorer: Evaluator, seed: int) -> None:
        self.scorer = scorer
        self.seed = seed
        self.unpaid_seconds = 0.0
        self._scores: dict[str, float] = {}
        self._first_error: str | None = None

    def __call__(self, genomes: Genomes) -> np.ndarray:
        space = self.scorer.space
        architectures = [space.architecture(genome) for genome in space.prune(genomes)]
        for architecture in architectures:
            if self.scorer.runner.should_stop():
                raise Interrupted
            if architecture.text not in self._scores:
                trial = run_job(Job(0, architecture, epochs=0), self.scorer, self.seed)
                self._scores[architecture.text] = trial.fitness_or_worst
                if trial.fitness is None:
                    self._first_error = self._first_error or trial.error or "its ReLUs tell no images apart"
                self.unpaid_seconds += trial.cost_seconds
        require(
            self._first_error is None or max(self._scores.values()) > -np.inf,
            f"NASWT could score no architecture of {space.name} ({str(self._first_error).rstrip('.')}). Set "
            "model.searcher.start to largest or random, and leave NASWT out of the surrogate's features.",
        )
        return np.array([self._scores[architecture.text] for architecture in architectures])

    def settle(self) -> float:
        seconds, self.unpaid_seconds = self.unpaid_seconds, 0.0
        return seconds
