"""What a full training shares with a search's: the Trainer's flags, memory and signals."""

import json
import logging
import os
import signal

import pytest
import torch
from helpers import write_config
from processes import slurm_tasks, wait_until
from pytorch_lightning import Callback, LightningDataModule
from pytorch_lightning import callbacks as stock
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch import nn
from torch.utils.data import TensorDataset

from lightning_nas.engine.limits import Limits
from lightning_nas.errors import UserError
from lightning_nas.spaces import ChoiceSpace
from lightning_nas.storage.retrain_folder import RetrainFolder
from lightning_nas.training.quiet import quiet_lightning
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.retrain import job
from lightning_nas.training.retrain.callback_checks import UNSUPPORTED
from lightning_nas.training.retrain.results import result_lines

BATCHES = 5


class Levels(LightningDataModule):
    def train_dataloader(self):
        labels = torch.arange(8 * BATCHES) % 2
        images = torch.randn(len(labels), 1, 4, 4, generator=torch.Generator().manual_seed(0))
        return torch.utils.data.DataLoader(TensorDataset(images + labels.view(-1, 1, 1, 1), labels), 8)

    val_dataloader = train_dataloader


class Hungry(nn.Linear):
    """Runs out of memory when it trains on more than `most_images`."""

    most_images = 8

    def forward(self, x):
        if self.training and torch.is_grad_enabled() and len(x) > self.most_images:
            torch.empty(2**60, dtype=torch.uint8)
        return super().forward(x.flatten(1))


class Linear(ChoiceSpace):
    def __init__(self):
        super().__init__({"bias": [0, 1]})

    def network(self, chosen, task):
        network = Hungry(16, 2)
        network.unused = nn.Parameter(torch.zeros(1))  # as of a dead edge
        return network


class InEpoch(Callback):
    def __init__(self, epoch, action):
        self.epoch, self.action = epoch, action

    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == self.epoch:
            self.action()


@pytest.fixture
def retrain(workspace, monkeypatch):
    """Gives the last checkpoint."""
    monkeypatch.setattr(job, "write_onnx", lambda model, path: None)

    def run(folder, logger=False, callbacks=(), **flags):
        trainer = {"accelerator": "cpu", "devices": 1, "precision": "32-true", **flags}
        config = {"seed_everything": 0, "epochs": 3, "wall_time": None, "recipe": {}, "trainer": trainer}
        config |= {"model": {"space": {"class_path": "Linear"}}, "data": {"class_path": "Levels"}}
        space, limits = Linear(), Limits(latency_function=lambda *_: 1.0)
        parts = space, space.parse("bias=1"), Levels(), Recipe(), limits, None, None, RetrainFolder(folder)
        with quiet_lightning():
            job.Retraining(config, *parts, {"logger": logger, "callbacks": list(callbacks)}).run()
        return torch.load(f"{folder}/training.ckpt", weights_only=True)

    return run


def test_a_lack_of_memory_changes_neither_the_schedule_nor_the_weights(retrain, monkeypatch):
    whole = retrain("whole")
    shrinking = InEpoch(1, lambda: monkeypatch.setattr(Hungry, "most_images", 2))
    for checkpoint in (retrain("midway", callbacks=[shrinking]), retrain("from the start")):
        assert checkpoint["global_step"] == 3 * BATCHES
        torch.testing.assert_close(checkpoint["state_dict"], whole["state_dict"])
    monkeypatch.setattr(Hungry, "most_images", 1)
    with pytest.raises(UserError, match=r"out of memory\. Lower --data\.batch_size"):
        retrain("never")


def test_an_accumulating_training_ends_its_schedule_and_continues_exactly(retrain):
    flags = {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1}
    whole = retrain("whole", **flags)
    assert (whole["epoch"], whole["global_step"]) == (2, 3 * 3)
    assert whole["optimizer_states"][0]["param_groups"][0]["lr"] == 0

    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        retrain("stopped", callbacks=[InEpoch(1, lambda: os.kill(os.getpid(), signal.SIGTERM))], **flags)
    assert signal.getsignal(signal.SIGTERM) == handler
    with pytest.raises(UserError, match=r"trainer\.gradient_clip_val was 0\.1"):
        retrain("stopped", accumulate_grad_batches=2)
    torch.testing.assert_close(retrain("stopped", **flags)["state_dict"], whole["state_dict"], rtol=0, atol=0)
    unclipped = retrain("unclipped", accumulate_grad_batches=2)["state_dict"]
    assert not torch.allclose(unclipped["network.weight"], whole["state_dict"]["network.weight"])


def test_a_logger_gets_the_settings_the_architecture_and_the_metrics(retrain, workspace):
    retrain("out", logger=CSVLogger("csv", name="", version=""))
    hyperparameters = (workspace / "csv/hparams.yaml").read_text().splitlines()
    assert {"architecture: bias=1", "model.space: Linear", "epochs: 3"} <= set(hyperparameters)
    assert "val_accuracy" in (workspace / "csv/metrics.csv").read_text()


def test_a_profilers_report_is_shown_once(retrain, caplog):
    logger = logging.getLogger("pytorch_lightning.profilers")
    logger.addHandler(caplog.handler)  # Lightning's loggers may not propagate.
    try:
        retrain("out", profiler="simple")
    finally:
        logger.removeHandler(caplog.handler)
    [report] = set(caplog.messages)
    assert "training_step" in report


def test_stock_callbacks_act_and_the_result_gives_the_epochs_trained(retrain, workspace):
    stopping = EarlyStopping("val_loss", min_delta=100, patience=1)
    retrain("out", callbacks=[stopping, ModelCheckpoint("kept", "best", monitor="val_loss")])
    assert json.loads((workspace / "out/result.json").read_text())["epochs"] == 2
    assert (workspace / "kept/best.ckpt").exists()


def test_every_stock_callback_is_known_to_act_or_is_refused():
    acting = (EarlyStopping, stock.Checkpoint, stock.ProgressBar, stock.Timer, stock.WeightAveraging)
    acting += (
        stock.DeviceStatsMonitor,
        stock.LearningRateMonitor,
        stock.ThroughputMonitor,
        stock.LambdaCallback,
    )
    kinds = {getattr(stock, name) for name in stock.__all__} - {Callback}
    assert [kind for kind in kinds if not issubclass(kind, (*acting, *UNSUPPORTED))] == []


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (
            stock.StochasticWeightAveraging(0.1),
            "StochasticWeightAveraging does not apply.*EMAWeightAveraging",
        ),
        (ModelCheckpoint(monitor="accuracy"), "cannot monitor accuracy. Choose from val_accuracy"),
        (EarlyStopping("val_accuracy"), "Set its mode to max"),
        (stock.LearningRateMonitor(), "LearningRateMonitor.*no logger"),
    ],
)
def test_a_callback_that_cannot_act_is_refused_by_name(retrain, workspace, callback, message):
    with pytest.raises(UserError, match=message):
        retrain("out", callbacks=[callback])
    assert not (workspace / "out/training.ckpt").exists()


def test_averaged_weights_are_the_ones_saved_and_the_latency_names_its_method(retrain, workspace):
    checkpoint = retrain("out", callbacks=[stock.EMAWeightAveraging()])
    saved = torch.load("out/model.pt")["weights"]["weight"]
    assert not torch.allclose(saved, checkpoint["current_model_state"]["network.weight"])
    result = json.loads((workspace / "out/result.json").read_text())
    assert result_lines(result)["Latency"] == "1 ms on cpu, by <lambda>"
    assert "in ONNX Runtime" in result_lines(result | {"latency_method": "onnx_runtime_latency"})["Latency"]


def test_slurms_warning_requeues_the_job_and_ends_the_training(retrain, monkeypatch):
    requeued = []
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr("lightning_nas.training.retrain.callbacks.requeue", lambda: requeued.append(True))
    with pytest.raises(SystemExit, match=str(128 + signal.SIGUSR1)):
        retrain("out", callbacks=[InEpoch(1, lambda: signal.raise_signal(signal.SIGUSR1))])
    assert requeued == [True]


def scarce_memory_and_accumulation():
    Hungry.most_images = 4 if os.environ["SLURM_PROCID"] == "1" else 8
    start = job.FullTraining
    job.FullTraining = lambda seed, options: start(seed, options | {"accumulate_grad_batches": 2})


def test_two_ranks_go_on_if_one_lacks_memory_and_stop_if_one_is_signalled(workspace):
    model, data = {"space": "test_full_training.Linear"}, {"class_path": "test_full_training.Levels"}
    config = write_config(workspace, model=model, data=data, trainer={"accelerator": "cpu"})
    options = "--config", config, "--architecture", "bias=1", "--output_dir", "out", "--epochs", 10**5
    first, second = slurm_tasks("retrain", *options, before=scarce_memory_and_accumulation)
    wait_until((workspace / "out/training.ckpt").exists)
    second.signal(signal.SIGTERM)
    assert [first.status(), second.status()] == [143, 143]
