"""Evolution as the Trainer's fit loop."""

import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.loops import _FitLoop

from lightning_nas.distributed.heartbeat import Heartbeat, Stop
from lightning_nas.engine.dispatcher import Dispatcher
from lightning_nas.engine.epochs import Epochs
from lightning_nas.engine.evaluation_loop import EvaluationLoop
from lightning_nas.engine.search import Search
from lightning_nas.engine.stopping import EarlyStops
from lightning_nas.engine.trials import Trial

CHECKPOINT_SECONDS = 30


class SearchCallback(Callback):
    """A callback that can also follow the search itself. These hooks run on rank 0."""

    def on_search_start(self, trainer: Trainer, search: Search) -> None: ...

    def on_trial(self, search: Search, trial: Trial) -> None: ...

    def on_generation_end(self, search: Search, trials: list[Trial]) -> None:
        """Given the epoch's trials that could win."""

    def on_search_end(self, search: Search, winner: Trial | None) -> None: ...


class EvolutionLoop(EvaluationLoop):
    """Rank 0's loop. It has an epoch's trials evaluated, then takes the step that drives callbacks."""

    def __init__(
        self, stock: _FitLoop, search: Search, heartbeat: Heartbeat, checkpoint: Path | None
    ) -> None:
        super().__init__(stock, search.module, heartbeat)
        self.search = search
        self.checkpoint = checkpoint
        self.dispatcher = Dispatcher(search, self.queue)
        self._saved = time.monotonic()
        self._callbacks: list[Callback] = self.trainer.callbacks  # type: ignore[attr-defined]
        self._timers = [callback for callback in self._callbacks if isinstance(callback, Timer)]
        self._early_stops = EarlyStops(self._callbacks)

    def on_advance_start(self) -> None:
        dispatcher = self.dispatcher
        has_trials = dispatcher.think_and_expect() or dispatcher.epochs.ended or dispatcher.unshown
        if self.heartbeat.stop() or not has_trials:
            raise StopIteration  # the stock loop's way out
        super().on_advance_start()

    def advance(self) -> None:
        trials = self.dispatcher.next_epoch()
        with self.dispatcher.recording:
            for callback in self._callbacks:
                if isinstance(callback, SearchCallback):
                    callback.on_generation_end(self.search, list(filter(self.search.can_win, trials)))
        self.module.epoch_metrics = self.dispatcher.epochs.metrics(trials)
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
            "trials_shown": self.dispatcher.epochs.shown,
        }

    def on_load_checkpoint(self, state_dict: dict[str, Any]) -> None:
        super().on_load_checkpoint(state_dict)
        self.dispatcher.epochs = Epochs(self.search, state_dict.get("trials_shown"))
        self._early_stops.restore(state_dict.get("early_stops", []))
        self.trainer.should_stop = bool(self._early_stops.met())

    def _work(self) -> None:
        self.queue.open(self._shared_settings())
        with self.dispatcher.running():
            _FitLoop.run(self)
            self.dispatcher.finish_posted_jobs()
        if stop := self.heartbeat.stop():
            self.search.stop_reason, self.search.interrupted = stop.reason, bool(stop.status)
        elif self._early_stops.met():
            self.search.stop_reason = "EarlyStopping's rule is met. To go on, loosen or remove it"
        self._save()

    def _save(self) -> None:
        # An epoch that was cut short must not count against EarlyStopping's patience.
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
