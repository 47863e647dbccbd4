"""The fit loop of the ranks that only evaluate."""

import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytorch_lightning.loops import _FitLoop

from lightning_nas.distributed.heartbeat import Heartbeat, Stop
from lightning_nas.distributed.job_queue import JobQueue
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.stopping import noting_signals
from lightning_nas.engine.trials import Job, Trial, run_job
from lightning_nas.errors import Interrupted, require
from lightning_nas.storage.settings import first_change


class EvaluationLoop(_FitLoop):
    """What every rank does: evaluate the jobs that it claims. It needs nothing from the run folder."""

    def __init__(self, stock: _FitLoop, module: SearchModule, heartbeat: Heartbeat) -> None:
        super().__init__(stock.trainer, stock.min_epochs, stock.max_epochs)
        self.epoch_loop = stock.epoch_loop
        self.module = module
        self.heartbeat = heartbeat
        self.queue = JobQueue(heartbeat)
        self._signals: list[signal.Signals] = []

    def run(self) -> None:
        self.heartbeat.own_stop = self._own_stop
        self.module.runner.should_stop = lambda: self.heartbeat.stop() is not None
        with noting_signals(self._signals):
            self._work()

    def _work(self) -> None:
        messages = self.queue.messages()
        change = first_change(next(messages, {}), self._shared_settings())
        require(
            not change, f"Rank {self.queue.rank} differs from rank 0: {change}. Give all the same config."
        )
        for rows in messages:
            with self.queue.sending() as send:
                self._evaluate([Job.from_row(*row) for row in rows], send)

    def _evaluate(self, jobs: list[Job], report: Callable[[Trial], None]) -> None:
        with suppress(Interrupted):
            for position in self.queue.claims(len(jobs)):
                report(run_job(jobs[position], self.module.evaluator, self.module.seed, self.queue.rank))

    def _own_stop(self) -> Stop | None:
        return Stop(self._signals[0].name, 128 + self._signals[0]) if self._signals else None

    def _shared_settings(self) -> dict[str, Any]:
        """What must be the same on every machine for their results to be comparable."""
        module = self.module
        measuring = ("model.space", "model.evaluator")
        settings = {name: value for name, value in module.settings.items() if name.startswith(measuring)}
        return settings | module.identity() | module.task._asdict() | {"seed_everything": module.seed}
