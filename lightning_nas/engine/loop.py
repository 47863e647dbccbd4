"""Evolution as the Trainer's fit loop. One epoch is one generation."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.loops import _FitLoop

from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.ranks import Ranks
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Job, Trial, run_job
from lightning_nas.errors import Interrupted
from lightning_nas.spaces import Architecture

CHECKPOINT_SECONDS = 30
METRICS = ("best_fitness", "mean_fitness", "evaluations", "cost_seconds")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
NO_FITNESS = torch.finfo(torch.float32).min  # EarlyStopping would end the run at an infinite metric


class SearchCallback(Callback):
    """A callback that can also follow the search itself. These hooks run on rank 0."""

    def on_search_start(self, trainer: Trainer, search: Search) -> None: ...

    def on_trial(self, search: Search, trial: Trial) -> None: ...

    def on_generation_end(self, search: Search, trials: list[Trial]) -> None:
        """Given the generation's trials that could win."""

    def on_search_end(self, search: Search, winner: Trial | None) -> None: ...


class EvolutionLoop(_FitLoop):
    """Rank 0 alone has the `search`. Every rank evaluates, then takes the step that drives callbacks."""

    def __init__(
        self, stock: _FitLoop, module: SearchModule, search: Search | None, checkpoint: Path | None
    ) -> None:
        super().__init__(stock.trainer, stock.min_epochs, stock.max_epochs)
        self.epoch_loop = stock.epoch_loop
        self.module = module
        self.search = search
        self.checkpoint = checkpoint
        self.signal: signal.Signals | None = None
        """The signal that stopped the search, whichever rank got it."""
        self._caught: signal.Signals | None = None
        self._saved = time.monotonic()
        self._full_epochs = module.evaluator.schedules[-1]

    def run(self) -> None:
        self.ranks = Ranks(self.trainer, self._own_reason_to_stop)
        self.module.runner.should_stop = lambda: self.ranks.reason_to_stop() is not None
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        self._timers = [callback for callback in callbacks if isinstance(callback, Timer)]
        with self._catching_signals():
            super().run()
        if reason := self.ranks.reason_to_stop():
            self.signal = signal.Signals.__members__.get(reason)
            if self.search:
                self.search.stop_reason = reason
        self._save()

    def on_advance_start(self) -> None:
        if not self._share_jobs():
            raise StopIteration  # the stock loop's way out
        super().on_advance_start()

    def advance(self) -> None:
        self._full_trials: list[Trial] = []
        self._evaluate_jobs()
        # Callbacks should see no epoch of short trainings alone, in which the best cannot improve.
        while all(job.epochs != self._full_epochs for job in self.jobs) and self._share_jobs():
            self._evaluate_jobs()
        outcome = self.ranks.share(self._conclude(self.search) if self.search else None)
        self.module.generation_metrics, self._save_is_due = outcome
        super().advance()

    def on_advance_end(self) -> None:
        super().on_advance_end()
        if self._save_is_due:
            self._save()

    def on_save_checkpoint(self) -> dict[str, Any]:
        state = super().on_save_checkpoint()
        if self.search:
            run_dir = str(Path(self.trainer.default_root_dir).resolve())
            state["search"] = {**self.search.state_dict(), "run_dir": run_dir}
        return state

    def _share_jobs(self) -> bool:
        jobs: list[Job] = []
        if self.search and not self.ranks.reason_to_stop():
            with suppress(Interrupted):
                jobs = self.search.propose()
        rows = [(job.number, job.architecture.text, job.architecture.genes, *job[2:]) for job in jobs]
        self.jobs = [
            Job(number, Architecture(text, tuple(genes)), *rest)
            for number, text, genes, *rest in self.ranks.share(rows)
        ]
        return bool(self.jobs)

    def _evaluate_jobs(self) -> None:
        evaluator, seed = self.module.evaluator, self.module.seed
        with self.ranks.reporting_to(self._record) as report, suppress(Interrupted):
            for position in self.ranks.claims(len(self.jobs)):
                report(run_job(self.jobs[position], evaluator, seed, self.ranks.rank))

    def _record(self, fields: Any) -> None:
        assert self.search
        self.search.record(trial := Trial(*fields))
        if self.search.can_win(trial):
            self._full_trials.append(trial)
        if not self.search.can_pay():
            self.ranks.close_claims()

    def _conclude(self, search: Search) -> tuple[dict[str, float], bool]:
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, SearchCallback):
                callback.on_generation_end(search, self._full_trials)
        best = search.fittest.standing if search.fittest else NO_FITNESS
        mean = fmean([trial.standing for trial in self._full_trials] or [NO_FITNESS])
        metrics = dict(
            zip(METRICS, (best, mean, float(len(search.trials)), search.cost_seconds), strict=True)
        )
        return metrics, time.monotonic() - self._saved > CHECKPOINT_SECONDS

    def _save(self) -> None:
        if self.checkpoint:
            self.trainer.save_checkpoint(self.checkpoint)
        self._saved = time.monotonic()

    def _own_reason_to_stop(self) -> str | None:
        if self._caught:
            return self._caught.name
        if self.search and self.search.out_of_time():
            return "budget.wall_time is used up"
        if any((timer.time_remaining() or 1) < 0 for timer in self._timers):
            return "trainer.max_time is used up"
        return None

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Only set a flag: Lightning's handler starts a collective, which hangs if one rank is signalled."""

        def catch(number: int, frame: object) -> None:
            self._caught = signal.Signals(number)
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

        in_main_thread = threading.current_thread() is threading.main_thread()
        previous = {number: signal.signal(number, catch) for number in STOP_SIGNALS if in_main_thread}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
