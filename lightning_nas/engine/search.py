"""One search, apart from devices and Lightning: propose jobs, record trials, tell the searcher."""

import copy
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from lightning_nas.engine.generation import Generation, Paid
from lightning_nas.engine.limits import LimitChecker
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.naswt_scores import Scores
from lightning_nas.engine.trials import FAILURES_IN_A_ROW, Job, Trial, run_job, stops_a_search, with_measures
from lightning_nas.engine.winner import fitter
from lightning_nas.errors import Interrupted, UserError
from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes

FREE_PROPOSALS_IN_A_ROW = 10_000


class Search:
    """Stored trials are continued by asking the searcher again and answering from them.

    Args:
        module: The prepared settings. Its searcher is copied, so one module serves many searches.
        seed: The run's seed.
        devices: How many evaluations run at once.
        track_winners: Note the winner's position after every trial, in `winners`.
    """

    def __init__(
        self, module: SearchModule, seed: int, devices: int = 1, track_winners: bool = False
    ) -> None:
        self.module = module
        self.budget = module.budget
        self.limit_checker = LimitChecker(module.limits, module.space, module.task)
        self.scores = Scores(module.scorer, seed) if module.scorer else None
        self.problem = Problem(
            module.space,
            seed,
            fit_module=module.runner.fit,
            task=module.task,
            schedules=module.evaluator.schedules,
            noisy=module.evaluator.noisy,
            within_limits=self.limit_checker.screen if self.limit_checker.active else None,
            naswt=self.scores,
            merge_equivalent=module.merge_equivalent,
            devices=devices,
            minimize=module.minimize,
            latencies=lambda genomes: self.limit_checker.estimated_latency(genomes),
        )
        if self.limit_checker.active:
            self.problem.smallest = self.limit_checker.smallest()
        self.searcher = copy.deepcopy(module.searcher)
        self.searcher.setup(self.problem)

        self.trials: dict[int, Trial] = {}
        self.cost_seconds = 0.0
        self.fittest: Trial | None = None
        """The highest result of a full evaluation. The searcher may name another as the winner."""
        self.listeners: list[Callable[[Trial], None]] = []
        self.winners: list[int | None] = []
        self.generation: Generation | None = None
        self.stop_reason: str | None = None
        self.interrupted = False
        """Whether a signal or a fault stopped it."""

        self._track_winners = track_winners
        self._started = time.monotonic()
        self._paid: Paid = {}
        self.seen: list[Trial] = []  # the trials behind the history's rows
        self._failures: list[Trial] = []
        self._free_proposals = 0
        self._batches: list[Genomes] = []
        self._batches_used = 0
        self._rng_state = self.problem.rng.bit_generator.state

    def restore(
        self, trials: Iterable[Trial], state: dict[str, Any] | None = None, elapsed: float = 0
    ) -> None:
        """Take up stored trials. A checkpoint's `state` spares asking a costly searcher again."""
        for trial in self._measured(list(trials)):
            self._count(trial)
        self._started = time.monotonic() - elapsed
        if state and state["batch_sizes"] and self.searcher.pure_ask:
            self._batches = [batch.numpy() for batch in state["genomes"].split(state["batch_sizes"])]
            self.problem.rng.bit_generator.state = self._rng_state = state["rng"]

    def state_dict(self) -> dict[str, Any]:
        genomes = torch.from_numpy(np.vstack([self.searcher.finished(), *self._batches]))
        return {"genomes": genomes, "batch_sizes": list(map(len, self._batches)), "rng": self._rng_state}

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def budget_shares(self) -> dict[str, float]:
        return self.budget.shares(len(self.trials), self.cost_seconds, self.elapsed)

    def out_of_time(self) -> bool:
        return self.elapsed >= (self.budget.wall_seconds or np.inf)

    def can_pay(self) -> bool:
        """Whether another evaluation may begin."""
        for name, share in self.budget_shares().items():
            if share >= 1:
                self.stop_reason = self.stop_reason or f"budget.{name} is used up"
        return self.stop_reason is None and len(self._failures) < FAILURES_IN_A_ROW

    def can_win(self, trial: Trial) -> bool:
        return trial.fitness is not None and trial.epochs == self.problem.schedules[-1]

    def propose(self) -> list[Job]:
        """The next jobs, all of one generation. There are none once the search is over."""
        while len(self.seen) < len(self.trials) or self.can_pay():
            if self.generation is None:
                self.generation = self._next_generation()
                if self.generation is None:
                    break
            if jobs := [job for job in self.generation.jobs if job.number not in self.trials]:
                affordable = [job for job in jobs if job.number < (self.budget.evaluations or np.inf)]
                return affordable if self.can_pay() else []
            self._learn(self.generation.jobs)
            self.searcher.tell(self.generation.genomes, self.generation.fitness(self.trials))
            self.generation = None
        return []

    def record(self, trial: Trial) -> None:
        if self.module.minimize == "latency_ms":
            self.limit_checker.latency(np.array(self.problem.space.parse(trial.architecture).genes))
        [trial] = self._measured([trial])
        self._count(trial)
        if len(self._failures) < FAILURES_IN_A_ROW:
            self._failures = [*self._failures, trial] if trial.error else []
        for listener in self.listeners:
            listener(trial)

    def run(self) -> Trial | None:
        """Do all of the search in this process, and return the winner."""
        evaluator = self.module.evaluator
        self.module.runner.should_stop = self.out_of_time
        with suppress(Interrupted):
            while jobs := self.propose():
                for job in jobs:
                    if self.can_pay():
                        self.record(run_job(job, evaluator, self.problem.seed))
        return self.finish()

    def finish(self) -> Trial | None:
        """Learn from what is left of a batch that was cut short, and name the winner."""
        seen = {trial.index for trial in self.seen}
        left = [self.trials[index] for index in sorted(self.trials.keys() - seen)]
        self._learn(
            Job(trial.index, self.problem.space.parse(trial.architecture), trial.epochs) for trial in left
        )
        self.can_pay()
        if stops_a_search(len(self._failures), len(self.trials)):
            first = min(self._failures)
            raise UserError(
                f"{len(self._failures)} evaluations failed in a row, so the search stopped. Mend the cause "
                "and continue the run, which tries them again. "
                f"The first was {first.architecture}: {first.error}",
            )
        return self.winner()

    def winner(self) -> Trial | None:
        position = self.searcher.best()
        return None if position is None else self.seen[position]

    def _measured(self, trials: list[Trial]) -> list[Trial]:
        task = self.module.task if self.module.knows_sizes else None
        return with_measures(trials, self.module.space, task, self.limit_checker.latencies)

    def _count(self, trial: Trial) -> None:
        self.trials[trial.index] = trial
        self.cost_seconds += trial.cost_seconds
        if self.can_win(trial):
            self.fittest = fitter(self.fittest, trial, self.module.space, self.module.task)

    def _next_generation(self) -> Generation | None:
        if self._free_proposals >= FREE_PROPOSALS_IN_A_ROW:
            self.stop_reason = "the searcher proposes nothing new"
            return None
        genomes = self._ask()
        if not len(genomes):
            self.stop_reason = "the searcher has finished"
            return None
        generation = Generation(genomes, self.searcher.epochs(genomes))
        generation.plan(self.problem, self.limit_checker, self._paid, self.trials)
        self._free_proposals = 0 if generation.jobs else self._free_proposals + len(genomes)
        if self.scores and generation.jobs:
            generation.jobs[0] = generation.jobs[0]._replace(scoring_seconds=self.scores.settle())
        return generation

    def _ask(self) -> Genomes:
        if not self.searcher.pure_ask:
            return np.asarray(self.searcher.ask())
        if self._batches_used == len(self._batches):
            genomes = np.asarray(self.searcher.ask())
            if not len(genomes):
                return genomes
            self._batches.append(genomes)
            self._rng_state = self.problem.rng.bit_generator.state
        self._batches_used += 1
        return self._batches[self._batches_used - 1]

    def _learn(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            trial = self.trials[job.number]
            self.seen.append(trial)
            self.problem.history.append(job.architecture.genes, trial.epochs, trial.fitness_or_worst)
            if self._track_winners:
                self.winners.append(self.searcher.best())
