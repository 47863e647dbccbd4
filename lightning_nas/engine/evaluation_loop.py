"""The fit loop of the ranks that only evaluate."""

import signal
import time
from contextlib import suppress
from typing import Any

from pytorch_lightning.loops import _FitLoop

from lightning_nas.distributed.heartbeat import Heartbeat, Stop
from lightning_nas.distributed.job_queue import POLL_SECONDS, JobQueue
from lightning_nas.engine.identity import identity
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.stopping import noting_signals
from lightning_nas.engine.trials import Job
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
        queue, module = self.queue, self.module
        change = first_change(queue.settings() or {}, self._shared_settings())
        require(not change, f"Rank {queue.rank} differs from rank 0: {change}. Give all the same config.")
        queue.join()
        with suppress(Interrupted):
            while not (queue.closed or self.heartbeat.gone):
                if row := queue.claim():
                    queue.send(module.run_job(Job.from_row(*row), module.seed, queue.rank)._asdict())
                else:
                    time.sleep(POLL_SECONDS)
        queue.send(None)
        while not self.heartbeat.gone:  # rank 0 may still fail, and all ranks then end alike
            time.sleep(POLL_SECONDS)

    def _own_stop(self) -> Stop | None:
        return Stop(self._signals[0].name, 128 + self._signals[0]) if self._signals else None

    def _shared_settings(self) -> dict[str, Any]:
        """What must be the same on every machine for their results to be comparable."""
        module = self.module
        measuring = ("model.space", "model.evaluator")
        settings = {name: value for name, value in module.settings.items() if name.startswith(measuring)}
        return settings | identity(module) | module.task._asdict() | {"seed_everything": module.seed}
