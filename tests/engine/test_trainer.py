"""Every flag and callback of Lightning's Trainer takes effect in a search, or is refused by name."""

import inspect
import logging
import signal
import subprocess
import sys

import pytest
import torch
from helpers import Landscape, TinyImages, journal
from pytorch_lightning import Callback, Trainer
from pytorch_lightning import callbacks as stock
from pytorch_lightning.plugins import TorchCheckpointIO, TorchSyncBatchNorm
from pytorch_lightning.profilers import SimpleProfiler

from lightning_nas import Budget, SearchModule, SearchTrainer
from lightning_nas.engine import trainer_flags
from lightning_nas.engine.stopping import SearchStopped
from lightning_nas.errors import UserError
from lightning_nas.evaluators import TableLookup, Training
from lightning_nas.searchers import RandomSearch
from lightning_nas.spaces import NatsTopology
from lightning_nas.training.candidate import Candidate

pytestmark = pytest.mark.usefixtures("workspace")

TAKE_EFFECT = {
    *("accelerator", "strategy", "devices", "num_nodes", "plugins", "default_root_dir", "callbacks"),
    *("logger", "enable_autolog_hparams", "enable_checkpointing", "enable_progress_bar", "max_epochs"),
    *("max_time", "precision", "gradient_clip_val", "gradient_clip_algorithm", "accumulate_grad_batches"),
    *("profiler", "detect_anomaly", "deterministic"),
}
CALLBACKS_THAT_TAKE_EFFECT = {
    *("Callback", "LambdaCallback", "Checkpoint", "ModelCheckpoint", "EarlyStopping", "Timer"),
    *("ProgressBar", "TQDMProgressBar", "RichProgressBar"),
}


class FourBatches(TinyImages):
    def train_dataloader(self):
        return super().train_dataloader() * 4


def new_trainer(**flags):
    return SearchTrainer(**{"accelerator": "cpu", "logger": False, "enable_progress_bar": False} | flags)


def landscape(evaluations=6):
    return SearchModule(NatsTopology(), Landscape(), RandomSearch(batch_size=1), Budget(evaluations))


def search(evaluations=6, **flags):
    (trainer := new_trainer(**flags)).fit(landscape(evaluations))
    return trainer


def train(**flags):
    space = NatsTopology(width=2, cells_per_stage=1)
    module = SearchModule(space, Training(epochs=1, short_epochs=None), RandomSearch(batch_size=1), Budget(2))
    (trainer := new_trainer(**{"precision": "32-true"} | flags)).fit(module, FourBatches())
    return trainer


def losses(trainer):
    return [trial["losses"] for trial in journal(trainer.folder.path)]


@pytest.mark.parametrize("flag", sorted(inspect.signature(Trainer).parameters.keys() - TAKE_EFFECT))
def test_every_other_flag_is_refused_by_name(flag, workspace):
    with pytest.raises(UserError, match=rf"trainer\.{flag} does not apply to a search\. Remove it: "):
        SearchTrainer(**{flag: 5})
    assert not list(workspace.glob("logs/*/*"))


def test_values_that_change_nothing_are_accepted():
    defaults = {name: each.default for name, each in inspect.signature(Trainer).parameters.items()}
    defaults = {name: value for name, value in defaults.items() if name not in TAKE_EFFECT}
    assert search(**defaults).winner == search(**trainer_flags.ALREADY_SO).winner


@pytest.mark.parametrize(
    "flags",
    [
        {"limit_val_batches": 0},
        {"limit_train_batches": 1},
        {"precision": "64-true"},
        {"plugins": [TorchSyncBatchNorm()]},
    ],
    ids=lambda flags: next(iter(flags)),
)
def test_values_that_cannot_take_effect_are_refused(flags):
    with pytest.raises(UserError, match=f"trainer.{next(iter(flags))}"):
        new_trainer(**flags)


@pytest.mark.parametrize(
    "flags",
    [
        {"gradient_clip_val": 1e-9},
        {"gradient_clip_val": 1e-9, "gradient_clip_algorithm": "value"},
        {"accumulate_grad_batches": 3},
        {"precision": "bf16-mixed"},
    ],
    ids=str,
)
def test_training_flags_reach_the_candidates_and_an_epoch_stays_one_step(flags):
    trainer = train(**flags)
    assert losses(trainer) != losses(train())
    assert trainer.global_step == trainer.current_epoch == 2
    assert {name: getattr(trainer, name) for name in flags} == flags


def test_anomaly_detection_and_determinism_reach_the_candidates(monkeypatch, request):
    def note_modes(*arguments, step=Candidate.training_step):
        modes.add((torch.is_anomaly_enabled(), torch.are_deterministic_algorithms_enabled()))
        return step(*arguments)

    modes = set()
    monkeypatch.setattr(Candidate, "training_step", note_modes)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    train(detect_anomaly=True, deterministic=True)
    assert modes == {(True, True)}


@pytest.mark.parametrize("flag", ["gradient_clip_val", "accumulate_grad_batches"])
def test_gradient_flags_are_refused_where_nothing_is_trained(flag):
    with pytest.raises(UserError, match=f"{flag}.*TableLookup trains no candidate"):
        new_trainer(**{flag: 2}).fit(SearchModule(NatsTopology(), TableLookup("cifar10"), budget=Budget(1)))


def test_another_kind_of_plugin_leaves_the_default_precision(monkeypatch):
    monkeypatch.setattr(trainer_flags, "default_precision", lambda device: "bf16-mixed")
    assert new_trainer(plugins=[TorchCheckpointIO()]).precision == "bf16-mixed"


@pytest.mark.parametrize("profiler", ["simple", "advanced"])
def test_the_profilers_summary_is_of_the_candidates(profiler, capsys):
    train(profiler=profiler)
    output = capsys.readouterr().out
    assert output.count("Profiler Report") == 1
    assert "Candidate.training_step" in output
    assert "SearchModule" not in output


def test_a_profiler_with_a_file_name_writes_into_the_run_folder():
    trainer = train(profiler=SimpleProfiler(filename="times"))
    assert "Candidate.training_step" in (trainer.folder.path / "fit-times.txt").read_text()


def test_max_epochs_counts_generations_and_checkpoints_can_be_turned_off():
    folder = search(max_epochs=3, enable_checkpointing=False).folder
    assert len(journal(folder.path)) == 3
    assert not folder.checkpoint.exists()


@pytest.mark.parametrize("name", sorted(set(stock.__all__) - CALLBACKS_THAT_TAKE_EFFECT))
def test_every_other_stock_callback_is_refused_by_name(name):
    with pytest.raises(UserError, match=f"^{name} does not apply to a search"):
        new_trainer(callbacks=[object.__new__(getattr(stock, name))])


def test_the_supported_stock_callbacks_take_effect(capsys):
    best, timer = stock.ModelCheckpoint(monitor="best_fitness", mode="max"), stock.Timer()
    trainer = search(callbacks=[best, timer, stock.TQDMProgressBar()])
    assert best.best_model_score == pytest.approx(trainer.winner.fitness)
    assert timer.time_elapsed() > 0
    assert "Epoch 5" in capsys.readouterr().out


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_before_optimizer_step", "on_validation_end"])
def test_own_hooks_that_would_miss_the_candidates_are_refused(hook):
    own = type("Own", (Callback,), {hook: lambda *_: None})
    for callback in (own(), stock.LambdaCallback(**{hook: print})):
        with pytest.raises(UserError, match=f"{type(callback).__name__} has {hook}.*on_trial"):
            new_trainer(callbacks=callback)


@pytest.mark.parametrize("kind", [stock.EarlyStopping, stock.ModelCheckpoint])
@pytest.mark.parametrize("monitor", ["best_fitness", "mean_fitness"])
def test_the_default_mode_never_minimises_fitness(kind, monitor):
    with pytest.raises(UserError, match=f"{kind.__name__} has the mode min.*Set its mode to max"):
        new_trainer(callbacks=kind(monitor=monitor))


def test_callbacks_that_wait_for_validation_are_refused():
    stopping = stock.EarlyStopping("best_fitness", mode="max", check_on_train_epoch_end=False)
    for callback in (stopping, stock.ModelCheckpoint(save_on_train_epoch_end=False)):
        with pytest.raises(UserError, match=r"Remove its \w+_on_train_epoch_end"):
            new_trainer(callbacks=callback)


@pytest.mark.parametrize(
    "make", [lambda: stock.EarlyStopping("best_fitness", mode="max"), stock.ModelCheckpoint, stock.Timer]
)
def test_a_callback_does_not_carry_its_state_into_another_search(make):
    callback = make()
    first, second = new_trainer(callbacks=callback), new_trainer(callbacks=callback)
    first.fit(landscape(2))
    with pytest.raises(UserError, match=f"Make a new {type(callback).__name__}"):
        second.fit(landscape())
    first.fit(landscape(3))
    assert len(journal(first.folder.path)) == 3


@pytest.mark.parametrize("session", ["notebook", "python -c"])
def test_several_devices_need_a_script(session, monkeypatch):
    if session == "notebook":
        monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    else:
        monkeypatch.setattr(sys, "argv", ["-c"])
        monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    with pytest.raises(UserError, match="Set devices=1, or put the search in a script"):
        new_trainer(devices=2)
    assert search(devices=1).winner


@pytest.mark.parametrize(
    ("signals", "raised"),
    [
        ([signal.SIGTERM], SearchStopped),
        ([signal.SIGINT], SearchStopped),
        ([signal.SIGINT] * 2, KeyboardInterrupt),
    ],
)
def test_a_stopped_search_raises_and_does_not_exit(signals, raised):
    handler = signal.getsignal(signal.SIGINT)
    stopping = stock.LambdaCallback(on_train_epoch_end=lambda *_: list(map(signal.raise_signal, signals)))
    with pytest.raises(KeyboardInterrupt) as caught:
        search(100, callbacks=stopping)
    assert caught.type is raised
    assert signal.getsignal(signal.SIGINT) is handler


def test_neither_import_nor_fit_leaves_a_loggers_level_changed():
    search()
    assert not logging.getLogger("lightning_fabric.strategies.launchers.subprocess_script").level


SCRIPT = """
from pathlib import Path
from lightning_nas import Budget, SearchModule, SearchTrainer
from lightning_nas.evaluators import TableLookup
from lightning_nas.searchers import RandomSearch
from lightning_nas.spaces import NatsTopology

for seed in (0, 1):
    trainer = SearchTrainer(accelerator="cpu", devices=2, logger=False)
    trainer.fit(SearchModule(NatsTopology(), TableLookup("cifar10"), RandomSearch(), Budget(9), seed=seed))
    assert trainer.winner.architecture in trainer.folder.best.read_text()
    Path(f"saved_{seed}_{trainer.global_rank}").touch()
"""


def test_a_script_goes_on_after_searches_on_two_devices(workspace):
    (workspace / "search.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "search.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert len(list(workspace.glob("saved_*"))) == 4
