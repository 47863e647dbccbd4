"""Evolution as the Trainer's fit loop. One epoch is one generation."""

import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.loops import _FitLoop

from lightning_nas.distributed.heartbeat import Heartbeat, Stop
from lightning_nas.engine.evaluation_loop import EvaluationLoop
from lightning_nas.engine.search import Search
from lightning_nas.engine.stopping import EarlyStops
from lightning_nas.engine.trials import Job, Trial
from lightning_nas.errors import Interrupted

CHECKPOINT_SECONDS = 30
METRICS = ("best_fitness", "mean_fitness", "evaluations", "cost_seconds")
NO_FITNESS = torch.finfo(torch.float32).min  # EarlyStopping would end the run at an infinite metric


class SearchCallback(Callback):
    """A callback that can also follow the search itself. These hooks run on rank 0."""

    def on_search_start(self, trainer: Trainer, search: Search) -> None: ...

    def on_trial(self, search: Search, trial: Trial) -> None: ...

    def on_generation_end(self, search: Search, trials: list[Trial]) -> None:
        """Given the generation's trials that could win."""

    def on_search_end(self, search: Search, winner: Trial | None) -> None: ...


class EvolutionLoop(EvaluationLoop):
    """Rank 0's loop. It proposes and records a generation, then takes the step that drives callbacks."""

    def __init__(
        self, stock: _FitLoop, search: Search, heartbeat: Heartbeat, checkpoint: Path | None
    ) -> None:
        super().__init__(stock, search.module, heartbeat)
        self.search = search
        self.checkpoint = checkpoint
        self._saved = time.monotonic()
        self._callbacks: list[Callback] = self.trainer.callbacks  # type: ignore[attr-defined]
        self._timers = [callback for callback in self._callbacks if isinstance(callback, Timer)]
        self._early_stops = EarlyStops(self._callbacks)

    def on_advance_start(self) -> None:
        if not self._post_jobs():
            raise StopIteration  # the stock loop's way out
        super().on_advance_start()

    def advance(self) -> None:
        self._full_trials: list[Trial] = []
        self._evaluate_jobs()
        # Callbacks should see no epoch of short trainings alone, in which the best cannot improve.
        while all(job.epochs != self.search.problem.schedules[-1] for job in self.jobs) and self._post_jobs():
            self._evaluate_jobs()
        self._conclude()
        super().advance()

    def on_advance_end(self) -> None:
        super().on_advance_end()
        if self._early_stops.rules or time.monotonic() - self._saved > CHECKPOINT_SECONDS:
            self._save()

    def on_save_checkpoint(self) -> dict[str, Any]:
        run_dir = str(Path(self.trainer.default_root_dir).resolve())
        return super().on_save_checkpoint() | {
            "search": {**self.search.state_dict(), "run_dir": run_dir},
            "early_stops": self._early_stops.met(),
        }

    def on_load_checkpoint(self, state_dict: dict[str, Any]) -> None:
        super().on_load_checkpoint(state_dict)
        self._early_stops.restore(state_dict.get("early_stops", []))
        self.trainer.should_stop = bool(self._early_stops.met())

    def _work(self) -> None:
        self.queue.post(self._shared_settings())
        _FitLoop.run(self)
        if stop := self.heartbeat.stop():
            self.search.stop_reason, self.search.interrupted = stop.reason, bool(stop.status)
        elif self._early_stops.met():
            self.search.stop_reason = "EarlyStopping's rule is met. To go on, loosen or remove it"
        self._save()

    def _post_jobs(self) -> bool:
        self.jobs: list[Job] = []
        with suppress(Interrupted):
            self.jobs = [] if self.heartbeat.stop() else self.search.propose()
        if 1 < self.queue.size < len(self.jobs):
            self.jobs = self._longest_first(self.jobs)
        if self.jobs:
            self.queue.post([job.row() for job in self.jobs])
        return bool(self.jobs)

    def _longest_first(self, jobs: list[Job]) -> list[Job]:
        """So that no rank is left alone with a long job at the end of the generation."""
        flops = self.search.problem.sizes(np.array([job.architecture.genes for job in jobs]))[:, 1]
        work = flops * [job.epochs for job in jobs]
        return [jobs[position] for position in np.argsort(-work, kind="stable")]

    def _evaluate_jobs(self) -> None:
        with self.queue.receiving(self._record) as record:
            self._evaluate(self.jobs, record)

    def _record(self, fields: Any) -> None:
        self.search.record(trial := Trial.from_record(dict(zip(Trial._fields, fields, strict=True))))
        if self.search.can_win(trial):
            self._full_trials.append(trial)
        if not self.search.can_pay():
            self.queue.close_claims()

    def _conclude(self) -> None:
        search = self.search
        for callback in self._callbacks:
            if isinstance(callback, SearchCallback):
                callback.on_generation_end(search, self._full_trials)
        best = search.fittest.fitness_or_worst if search.fittest else NO_FITNESS
        mean = fmean([trial.fitness_or_worst for trial in self._full_trials] or [NO_FITNESS])
        values = best, mean, float(len(search.trials)), search.cost_seconds
        self.module.generation_metrics = dict(zip(METRICS, values, strict=True))

    def _save(self) -> None:
        # A generation that was cut short must not count against EarlyStopping's patience.
        if self.checkpoint and not (self._early_stops.rules and self.heartbeat.stop()):
            self.trainer.save_checkpoint(self.checkpoint)
        self._saved = time.monotonic()

    def _own_stop(self) -> Stop | None:
        if stop := super()._own_stop():
            return stop
        if self.search.out_of_time():
            return Stop("budget.wall_time is used up")
        if any((timer.time_remaining() or 1) < 0 for timer in self._timers):
            return Stop("trainer.max_time is used up")
        return None
