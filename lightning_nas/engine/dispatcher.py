"""Rank 0's work: post the searcher's jobs, record the results, and evaluate jobs in between."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np

from lightning_nas.distributed.job_queue import POLL_SECONDS, JobQueue
from lightning_nas.engine.epochs import Epochs
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Job, Trial
from lightning_nas.errors import Interrupted

MOST_RANKS_IF_EVALUATING = 16
"""With more, rank 0 only thinks: a job of its own would delay the others by more than it adds."""


class Dispatcher:
    """A second thread records what other ranks send. While rank 0 evaluates, that thread also thinks."""

    def __init__(self, search: Search, queue: JobQueue) -> None:
        self.search = search
        self.queue = queue
        self.epochs = Epochs(search)
        self.recording = threading.Lock()
        """Held while a trial is added, so that callbacks can read the trials."""
        self.unshown: set[int] = set()
        """The indices of the new trials that have been in no epoch yet."""
        self._recorded = 0
        # With a lag, the search goes on for one more epoch while callbacks have yet to see the last.
        self._most_epochs_ended = 2 if search.lag else 1
        self._thinking = threading.Lock()
        self._thinks_while_evaluating = bool(search.lag) and not search.module.thinks_with_torch
        self._receiver: Future[None] | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()
        with self._thinking, ThreadPoolExecutor(1) as executor:
            if self.queue.size > 1:
                self._receiver = executor.submit(self._receive, ended)
            try:
                yield
                self.queue.close()
                if self._receiver:
                    self._receiver.result()
            finally:
                ended.set()

    def next_epoch(self) -> list[Trial]:
        """Work until an epoch has ended, or the search has, and give its trials."""
        while self.think_and_expect() and not self.epochs.ended:
            self._evaluate_or_wait()
        with self.recording:
            trials = self.epochs.take()
            self.unshown -= {trial.index for trial in trials}
        return trials

    def finish_posted_jobs(self) -> None:
        """Once the Trainer has stopped, go as far as the search might have, so timing decides nothing."""
        self._most_epochs_ended -= 1
        while self.think_and_expect():
            self._evaluate_or_wait()

    def think_and_expect(self) -> bool:
        """Think, and say whether a result is to come that has not been thought about."""
        posted, expected = self.queue.posted, self._expects_results()
        self._think()
        return expected or self.queue.posted > posted

    def _think(self) -> None:
        """Ask and tell the searcher for as long as that needs no further result."""
        with suppress(Interrupted):
            while len(self.epochs.ended) < self._most_epochs_ended and not self.queue.heartbeat.stop():
                if (jobs := self.search.step()) is None:
                    break
                for job in self._longest_first(jobs):
                    self.queue.post(job.row())
                self.epochs.update()

    def _expects_results(self) -> bool:
        unfinished = self._recorded < self.queue.posted
        return unfinished and (self.queue.others_work or not self.queue.closed)

    def _evaluate_or_wait(self) -> None:
        if self._receiver and self._receiver.done():
            self._receiver.result()  # raises its error, such as a full disk
        row = self.queue.claim() if self.queue.size <= MOST_RANKS_IF_EVALUATING else None
        if row is None:
            time.sleep(POLL_SECONDS)
            return
        with suppress(Interrupted):
            with self._letting_the_receiver_think():
                trial = self.search.module.run_job(Job.from_row(*row), self.search.problem.seed)
            self._record(trial)

    @contextmanager
    def _letting_the_receiver_think(self) -> Iterator[None]:
        self._thinking.release()
        try:
            yield
        finally:
            self._thinking.acquire()

    def _receive(self, ended: threading.Event) -> None:
        while self.queue.others_work and not ended.wait(POLL_SECONDS):
            for record in self.queue.results():
                self._record(Trial.from_record(record))
            if self._thinks_while_evaluating and self._thinking.acquire(blocking=False):
                try:
                    self._think()
                finally:
                    self._thinking.release()

    def _record(self, trial: Trial) -> None:
        with self.recording:
            self.search.record(trial)
            if not self.search.can_pay():
                self.queue.close()
            self.unshown.add(trial.index)
            self._recorded += 1

    def _longest_first(self, jobs: list[Job]) -> list[Job]:
        """So that no rank is left alone with a long job at the end of a generation."""
        if self.search.lag or not 1 < self.queue.size < len(jobs):
            return jobs
        _, flops = self.search.problem.sizes(np.array([job.architecture.genes for job in jobs])).T
        work = flops * [job.epochs for job in jobs]
        return [jobs[position] for position in np.argsort(-work, kind="stable")]
