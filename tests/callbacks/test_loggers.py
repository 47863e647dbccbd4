"""What TensorBoard and other loggers are given."""

import csv
from pathlib import Path

import psutil
import pytest
import yaml
from helpers import Landscape, journal, run, write_landscape_config
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from lightning_nas import Budget, SearchModule, SearchTrainer
from lightning_nas.callbacks import trial_runs
from lightning_nas.evaluators import Result
from lightning_nas.searchers import RandomSearch
from lightning_nas.spaces import NatsTopology

pytestmark = pytest.mark.usefixtures("workspace")


class WithLosses(Landscape):
    def evaluate(self, architecture, epochs, seed):
        fitness, cost = super().evaluate(architecture, epochs, seed)
        return Result(fitness, 100 * cost, {"memory": 7}, [3, 2, fitness])


def search(evaluations, **flags):
    trainer = SearchTrainer(default_root_dir="run", accelerator="cpu", enable_progress_bar=False, **flags)
    trainer.fit(SearchModule(NatsTopology(), WithLosses(), RandomSearch(), Budget(evaluations)))
    return trainer


def events(folder):
    return EventAccumulator(str(folder)).Reload()


def values(events, tag):
    return [event.value for event in events.Scalars(tag)]


def test_each_trial_has_a_loss_curve_and_a_row_of_hparams():
    search(2)
    search(4)
    for trial, folder in zip(journal(Path("run")), sorted(Path("run/trials").iterdir()), strict=True):
        logged = events(folder)
        content = logged.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        columns = metadata.parse_session_start_info_plugin_data(content).hparams
        assert columns["architecture"].string_value == trial["architecture"]
        assert values(logged, "trial/loss") == pytest.approx([3, 2, trial["fitness"]])
        assert values(logged, "trial/params") == [trial["measures"]["params"]]
        assert values(logged, "trial/memory") == [7]


def test_a_long_search_keeps_every_curve_in_few_files(monkeypatch):
    monkeypatch.setattr(trial_runs, "FIRST_TRIALS", 5)
    winner = search(100).winner
    runs = {int(folder.name) for folder in Path("run/trials").iterdir()}
    others = {int(tag.rpartition("_")[2]) for tag in events("run").Tags()["scalars"] if "loss" in tag}
    assert winner.index in runs
    assert len(runs) < 15
    assert runs | others == set(range(100))
    assert not [file for file in psutil.Process().open_files() if str(Path("run").resolve()) in file.path]


def test_the_config_does_not_displace_the_trials_in_a_given_tensorboard():
    search(2, logger=TensorBoardLogger("board", version=0))
    search(3, logger=(logger := TensorBoardLogger("board", version=0)))
    folder = Path(logger.log_dir)
    assert metadata.EXPERIMENT_TAG not in events(folder).summary_metadata
    assert events(folder).Tags()["tensors"] == ["config/text_summary"]
    assert len(list(folder.glob("trials/*"))) == 3
    assert yaml.safe_load((folder / "hparams.yaml").read_text())["model.budget.evaluations"] == 3


def test_any_logger_gets_the_config_the_trials_and_steps_in_order():
    winner = search(12, logger=(logger := CSVLogger("csv"))).winner
    stored = yaml.safe_load(Path(logger.log_dir, "hparams.yaml").read_text())
    rows = list(csv.DictReader(Path(logger.log_dir, "metrics.csv").read_text().splitlines()))
    trials = journal(Path("run"))
    assert (stored["model.searcher"], stored["winner"]) == ("RandomSearch", winner.architecture)
    assert [stored[f"trial/{index}"] for index in range(12)] == [trial["architecture"] for trial in trials]
    logged = [float(row["trial/fitness"]) for row in rows if row["trial/index"]]
    assert logged == [trial["fitness"] for trial in trials]
    assert (steps := [int(row["step"]) for row in rows]) == sorted(steps)


def test_a_commands_config_is_logged_without_the_loggers_own_settings(workspace):
    logger = "{class_path: CSVLogger, init_args: {save_dir: csv, name: secret}}"
    run("fit", "--config", write_landscape_config(workspace), "--trainer.logger", logger)
    text = Path("csv/secret/version_0/hparams.yaml").read_text()
    assert yaml.safe_load(text)["model"]["budget"]["evaluations"] == 30
    assert "secret" not in text


def test_logging_the_config_can_be_turned_off():
    search(1, logger=(logger := CSVLogger("csv")), enable_autolog_hparams=False)
    assert yaml.safe_load(Path(logger.log_dir, "hparams.yaml").read_text()).keys() == {"trial/0", "winner"}
