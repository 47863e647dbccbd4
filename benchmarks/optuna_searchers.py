"""Optuna's samplers as searchers, for `optuna.yaml`. Needs `pip install optuna`."""

import math
from abc import abstractmethod

import numpy as np
import optuna

from lightning_nas.problem import Problem
from lightning_nas.searchers import Searcher
from lightning_nas.spaces import Genomes

START_TRIALS = 10  # Optuna's own default


class OptunaSearcher(Searcher):
    """Each gene is a categorical parameter. As for every searcher, repeats and invalid cells cost nothing."""

    @abstractmethod
    def sampler(self, seed: int) -> optuna.samplers.BaseSampler: ...

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(direction="maximize", sampler=self.sampler(problem.seed))
        self.genes = {
            str(gene): optuna.distributions.CategoricalDistribution(list(range(choices)))
            for gene, choices in enumerate(problem.space.choices)
        }
        self.repeats = 0

    def ask(self) -> Genomes:
        if not self.problem.history:
            return self.first(START_TRIALS)
        trial = self.study.ask(self.genes)
        self.study.tell(trial, state=optuna.trial.TrialState.FAIL)  # `tell` adds what was really evaluated
        genomes = np.array([[trial.params[gene] for gene in self.genes]])
        # A converged sampler repeats itself for ever. A step aside lets it spend its budget.
        self.repeats = 0 if len(self.problem.unknown(genomes)) else self.repeats + 1
        return genomes if self.repeats < 3 else self.problem.mutate(genomes)

    def tell(self, genomes: Genomes, fitness: np.ndarray) -> None:
        worst = self.problem.history.fitness.min()
        for genome, value in zip(genomes.tolist(), fitness.tolist(), strict=True):
            params = dict(zip(self.genes, genome, strict=True))
            value = value if math.isfinite(value) else worst
            self.study.add_trial(optuna.create_trial(params=params, distributions=self.genes, value=value))


class Tpe(OptunaSearcher):
    def sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return optuna.samplers.TPESampler(seed=seed, multivariate=True)


class Gp(OptunaSearcher):
    def sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return optuna.samplers.GPSampler(seed=seed)
