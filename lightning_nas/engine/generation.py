"""Turns a searcher's proposals into the jobs that are worth paying for."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lightning_nas.engine.limits import LimitChecker
from lightning_nas.engine.trials import Job, Trial
from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes


class Generation(NamedTuple):
    """Proposals whose results the searcher is told together."""

    genomes: Genomes
    answers: list[int | None]
    """For each, the index of the trial that gives its fitness. An invalid or oversized one has none."""
    jobs: list[Job]

    def fitness(self, trials: Mapping[int, Trial]) -> np.ndarray:
        return np.array(
            [-np.inf if index is None else trials[index].fitness_or_worst for index in self.answers]
        )


class Planner:
    """Numbers the jobs. An architecture that is known gets its earlier answer, and no job."""

    def __init__(self, problem: Problem, limit_checker: LimitChecker) -> None:
        self.problem = problem
        self.limit_checker = limit_checker
        self.job_count = 0
        self._numbers: dict[tuple[int, int], int] = {}  # by an architecture's key and its epochs
        self._stored: dict[int, tuple[int, Job]] = {}  # keys and jobs, by number

    def restore(self, trials: list[Trial]) -> None:
        """These keep their numbers, even if the searcher now proposes otherwise, as on other hardware."""
        jobs = [Job(each.index, self.problem.space.parse(each.architecture), each.epochs) for each in trials]
        keys = self.problem.keys(np.array([job.architecture.genes for job in jobs])) if jobs else []
        for key, job in zip(keys, jobs, strict=True):
            self._stored[job.number] = key, job
            self._numbers[key, job.epochs] = job.number

    def plan(self, genomes: Genomes, epochs: list[int]) -> Generation:
        space = self.problem.space
        pruned = space.prune(genomes)
        keys, usable = self.problem.keys(pruned), space.valid(pruned)
        if self.limit_checker.limits.bounds:
            usable[usable] = self.limit_checker.admit(pruned[usable])

        generation = Generation(genomes.copy(), [], [])
        for row, (key, length) in enumerate(zip(keys, epochs, strict=True)):
            number = self._numbers.get((key, length), self.job_count) if usable[row] else None
            if number == self.job_count:
                job = Job(number, space.architecture(pruned[row]), length)
                key, stored = self._stored.get(number, (key, job))
                if stored != job:
                    job, generation.genomes[row] = stored, stored.architecture.genes
                self._numbers[key, job.epochs] = number
                generation.jobs.append(job)
                self.job_count += 1
            generation.answers.append(number)
            self.problem.known.add(key)
        return generation
