"""One search, apart from devices and Lightning: ask the searcher for jobs, and tell it their trials."""

import copy
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from lightning_nas.engine.generation import Generation, Planner
from lightning_nas.engine.limits import LimitChecker
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.naswt_scores import NaswtScores
from lightning_nas.engine.proposals import Proposals
from lightning_nas.engine.search_state import SearchState
from lightning_nas.engine.trials import Job, Trial, known_measures, with_measures
from lightning_nas.errors import Interrupted
from lightning_nas.searchers.asynchronous import AsynchronousSearcher

FREE_PROPOSALS_IN_A_ROW = 10_000


class Search(SearchState):
    """The searcher is asked whenever at most `lag` jobs are pending, and is otherwise told the oldest.

    So the order in which trials finish never matters. Stored trials are continued by asking the searcher
    again, and answering from them.

    Args:
        module: The prepared settings. Its searcher is copied, so one module serves many searches.
        seed: The run's seed.
        devices: How many evaluations run at once.
        track_winners: Note the winner's position after every trial, in `winners`.
    """

    def __init__(
        self, module: SearchModule, seed: int, devices: int = 1, track_winners: bool = False
    ) -> None:
        super().__init__(module)
        self.limit_checker = LimitChecker(module.limits, module.space, module.task)
        self.scores = NaswtScores(module.scorer, seed) if module.scorer else None
        self.problem = module.problem(seed, devices, self.limit_checker, self.scores)
        self.searcher = copy.deepcopy(module.searcher)
        self.searcher.setup(self.problem)
        self.lag = self.searcher.pace(devices).lag if isinstance(self.searcher, AsynchronousSearcher) else 0

        self.seen: list[Trial] = []
        """The trials that the searcher has been told, in the order of its history."""
        self.forecasts: dict[int, float] = {}
        """What a surrogate predicted for a trial, by its index."""
        self.winners: list[int | None] = []

        self._track_winners = track_winners
        self._proposals = Proposals(self.searcher)
        self._planner = Planner(self.problem, self.limit_checker)
        self._pending: deque[Generation] = deque()
        self._searcher_waits = False
        self._free_proposals = 0
        self._restored: list[int] = []

    def restore(
        self, trials: Iterable[Trial], state: dict[str, Any] | None = None, elapsed: float = 0
    ) -> None:
        """Take up stored trials. A checkpoint's `state` spares asking a costly searcher again."""
        module, latencies = self.module, self.limit_checker.latencies
        stored = with_measures(list(trials), module.space, module.sized_task, latencies)
        for trial in stored:
            self._count(trial)
        self._planner.restore(stored)
        self._restored = sorted(self.trials)
        self._started = time.monotonic() - elapsed
        if state:
            self._proposals.load_state_dict(state)

    def state_dict(self) -> dict[str, Any]:
        return self._proposals.state_dict()

    def step(self) -> list[Job] | None:
        """Ask or tell the searcher once, and give any new jobs. None if neither can be done yet, or ever."""
        if self._may_ask():
            return self._ask()
        if self._pending and all(job.number in self.trials for job in self._pending[0].jobs):
            generation = self._pending.popleft()
            self._learn(generation.jobs)
            self.searcher.tell(generation.genomes, generation.fitness(self.trials))
            self._searcher_waits = False
            return []
        return None

    def run(self) -> Trial | None:
        """Do all of the search in this process, and return the winner."""
        self.limit_checker.require_fast_enough()
        self.module.runner.should_stop = self.out_of_time
        with suppress(Interrupted):
            while (jobs := self.step()) is not None:
                for job in jobs:
                    if self.can_pay():
                        self.record(self.module.run_job(job, self.problem.seed))
        return self.finish()

    def finish(self) -> Trial | None:
        """Learn from the trials that the searcher was not told, and name the winner."""
        seen = {trial.index for trial in self.seen}
        left = [self.trials[index] for index in sorted(self.trials.keys() - seen)]
        self._learn(
            Job(trial.index, self.problem.space.parse(trial.architecture), trial.epochs) for trial in left
        )
        self.can_pay()
        self._failures.raise_if_fatal(len(self._restored), self.problem.devices)
        return self.winner()

    def winner(self) -> Trial | None:
        position = self.searcher.best()
        return None if position is None else self.seen[position]

    def _count(self, trial: Trial) -> None:
        super()._count(trial)
        if "latency_ms" in trial.measures:  # another rank may have measured it
            self.limit_checker.latencies.setdefault(trial.architecture, trial.measures["latency_ms"])

    def _may_ask(self) -> bool:
        planned = self._planner.job_count
        if self._searcher_waits or planned - len(self.seen) > self.lag:
            return False
        if self._pending and not self._pending[0].jobs:  # its answers are there, so it is told first
            return False
        replaying = bool(self._restored) and planned <= self._restored[-1]
        return replaying or (planned < (self.budget.evaluations or np.inf) and self.can_pay())

    def _ask(self) -> list[Job]:
        if self._free_proposals >= FREE_PROPOSALS_IN_A_ROW:
            return self._wait_or_stop("the searcher proposes nothing new")
        pending = [job.architecture.genes for generation in self._pending for job in generation.jobs]
        self.problem.pending = np.array(pending) if pending else self.searcher.finished()
        genomes, predicted = self._proposals.next_batch()
        if not len(genomes):
            return self._wait_or_stop("the searcher has finished")

        epochs = self.searcher.epochs(genomes)
        parts = [slice(row, row + 1) for row in range(len(genomes))] if self.lag else [slice(None)]
        generations = [self._planner.plan(genomes[part], epochs[part]) for part in parts]
        self._pending += generations
        if predicted is not None:
            answers = [index for generation in generations for index in generation.answers]
            self.forecasts |= {
                i: value for i, value in zip(answers, predicted, strict=False) if i is not None
            }
        jobs = [job for generation in generations for job in generation.jobs]
        self._free_proposals = 0 if jobs else self._free_proposals + len(genomes)
        return self._unpaid(jobs) if jobs else []

    def _wait_or_stop(self, reason: str) -> list[Job]:
        """A searcher with nothing to propose is asked again once it has been told more."""
        self._searcher_waits = True
        if not self._pending:
            self.stop_reason = self.stop_reason or reason
        return []

    def _unpaid(self, jobs: list[Job]) -> list[Job]:
        """Those that the budget allows and no trial answers yet, with what is known before evaluating."""
        if self.scores:
            jobs[0] = jobs[0]._replace(scoring_seconds=self.scores.settle())
        jobs = [job for job in jobs if job.number < (self.budget.evaluations or np.inf)]
        if self.module.minimize == "latency_ms":  # also for stored trials, as estimates learn from them
            for job in jobs:
                self.limit_checker.latency(np.array(job.architecture.genes))
        jobs = [job for job in jobs if job.number not in self.trials]
        if not jobs or (self._restored and not self.can_pay()):  # a replay asks beyond the budget
            return []
        module, latencies = self.module, self.limit_checker.latencies
        measures = known_measures(
            [job.architecture for job in jobs], module.space, module.sized_task, latencies
        )
        return [job._replace(measures=known) for job, known in zip(jobs, measures, strict=True)]

    def _learn(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            trial = self.trials[job.number]
            self.seen.append(trial)
            self.problem.history.append(job.architecture.genes, trial.epochs, trial.fitness_or_worst)
            if self._track_winners:
                self.winners.append(self.searcher.best())
