"""Turns a searcher's batch into the jobs that are worth paying for."""

import numpy as np

from lightning_nas.engine.limits import LimitChecker
from lightning_nas.engine.trials import Job, Trial
from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes

Paid = dict[tuple[int, int], int]
"""The index of the trial that answers for an architecture's key at a number of epochs."""


class Generation:
    """One batch. A known architecture gets its earlier answer, and an invalid or oversized one gets none."""

    def __init__(self, genomes: Genomes, epochs: list[int]) -> None:
        self.genomes = genomes.copy()
        self.epochs = list(epochs)
        self.jobs: list[Job] = []
        self.answers: list[int | None] = []

    def plan(
        self, problem: Problem, limit_checker: LimitChecker, paid: Paid, stored: dict[int, Trial]
    ) -> None:
        space = problem.space
        pruned = space.prune(self.genomes)
        keys, usable = problem.keys(pruned), space.valid(pruned)
        if limit_checker.active:
            usable[usable] = limit_checker.admit(pruned[usable])

        number = len(problem.history)
        for row, key in enumerate(keys):
            if usable[row] and (key, self.epochs[row]) not in paid:
                job = Job(number, space.architecture(pruned[row]), self.epochs[row])
                trial = stored.get(number)
                if trial and (trial.architecture, trial.epochs) != (job.architecture.text, job.epochs):
                    # Other hardware may make a surrogate choose otherwise. The journal has the last word.
                    job = Job(number, space.parse(trial.architecture), trial.epochs)
                    self.genomes[row], self.epochs[row] = job.architecture.genes, job.epochs
                    [key] = problem.keys(self.genomes[[row]])
                paid[key, job.epochs] = number
                self.jobs.append(job)
                number += 1
            self.answers.append(paid[key, self.epochs[row]] if usable[row] else None)
            problem.known.add(key)

    def fitness(self, trials: dict[int, Trial]) -> np.ndarray:
        return np.array(
            [-np.inf if index is None else trials[index].fitness_or_worst for index in self.answers]
        )
