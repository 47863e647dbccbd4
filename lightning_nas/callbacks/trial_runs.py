"""Makes each trial a TensorBoard run, which gives it a loss curve and a row in the HParams tab."""

import time
from collections.abc import Iterator

from lightning_fabric.utilities.cloud_io import get_filesystem
from pytorch_lightning import Trainer
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from lightning_nas.callbacks.hyperparameters import named_measures
from lightning_nas.callbacks.tensorboard import tensorboards
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial

FIRST_TRIALS = 300
"""A run is a folder, so of later trials only each new best and the winner get one."""


class TrialRuns(SearchCallback):
    """A trial without a run has its loss curve in the search's own run, as `loss/trial_INDEX`."""

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        self.boards = tensorboards(trainer)
        for trial in search.trials.values():  # a kill may have come between the journal and the run
            if trial.index < FIRST_TRIALS:
                self._write_run(trial)

    def on_trial(self, search: Search, trial: Trial) -> None:
        if trial.index < FIRST_TRIALS or trial == search.fittest:
            self._write_run(trial)
            return
        for board in self.boards:
            for step, loss in enumerate(trial.losses):
                board.experiment.add_scalar(f"loss/trial_{trial.index}", loss, step)

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        if winner:
            self._write_run(winner)

    def _write_run(self, trial: Trial) -> None:
        """Without a SummaryWriter, which would start a thread for every trial."""
        for board in self.boards:
            folder, files = f"{board.log_dir}/trials/{trial.index:04}", get_filesystem(board.log_dir)
            files.makedirs(folder, exist_ok=True)
            with files.open(f"{folder}/events.out.tfevents.0", "wb") as file:
                for event in _events(trial):
                    RecordWriter(file).write(event.SerializeToString())


def _events(trial: Trial) -> Iterator[Event]:
    now = time.time()
    columns = {name: getattr(trial, name) for name in ("architecture", "epochs", "status")}
    # TensorBoard averages runs that share an id. Without one it uses their paths, which keeps searches apart.
    yield Event(wall_time=now, summary=hparams_pb(columns, trial_id=""))
    yield Event(wall_time=now, step=trial.index, summary=_scalars(named_measures(trial)))
    for step, loss in enumerate(trial.losses):
        yield Event(wall_time=now, step=step, summary=_scalars({"loss": loss}))


def _scalars(values: dict[str, float]) -> Summary:
    return Summary(value=[Summary.Value(tag=f"trial/{name}", simple_value=values[name]) for name in values])
