import pytest
import torch
from fake_cifar import write_fake_cifar10
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import TensorDataset

from lightning_nas.data import CIFAR10, sample_images, task_of
from lightning_nas.errors import UserError
from lightning_nas.evaluators.training import Training
from lightning_nas.fitting import Runner, seeded
from lightning_nas.networks.candidate import Candidate
from lightning_nas.networks.recipe import Recipe
from lightning_nas.spaces import NatsTopology
from lightning_nas.task import Task

SPACE = NatsTopology()
CELL = SPACE.parse("|nor_conv_3x3~0|+|none~0|none~1|+|skip_connect~0|nor_conv_1x1~1|none~2|")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return CIFAR10(write_fake_cifar10(tmp_path_factory.mktemp("cifar")), batch_size=32, train_images=320)


def training(data, **settings):
    evaluator = Training(**{"width": 8} | settings)
    evaluator.setup(SPACE, data, Runner(Trainer(accelerator="cpu", logger=False)))
    return evaluator


def test_a_connected_cell_learns_and_an_empty_one_cannot(data):
    evaluator = training(data)
    empty = SPACE.parse("|none~0|+|none~0|none~1|+|none~0|none~1|none~2|")
    assert evaluator.evaluate(CELL, epochs=8, seed=0).fitness > 0.9
    assert evaluator.evaluate(empty, epochs=1, seed=0).fitness < 0.25


def test_the_fitness_depends_on_the_seed_alone(data):
    evaluator = training(data)
    results = [evaluator.evaluate(CELL, epochs=1, seed=seed) for seed in (0, 1, 2)]
    assert len(set(results)) > 1
    assert training(data).evaluate(CELL, epochs=1, seed=2) == results[2]


def test_a_diverged_training_raises(data):
    with pytest.raises(FloatingPointError, match="diverged"):
        training(data, recipe=Recipe(learning_rate=1e30)).evaluate(CELL, epochs=1, seed=0)


def test_schedules_are_shortest_first():
    assert Training(epochs=5).schedules == (5,)
    assert Training(epochs=5, short_epochs=2).schedules == (2, 5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("epochs", 0),
        ("short_epochs", 100),
        ("width", 0),
        ("cells_per_stage", 0),
        ("learning_rate", 0),
        ("momentum", 1),
        ("weight_decay", -1),
        ("warmup", 1),
        ("label_smoothing", -0.1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(UserError, match=f"{name} must be"):
        (Recipe if hasattr(Recipe, name) else Training)(**{name: value})


def test_missing_data_is_refused():
    with pytest.raises(UserError, match="needs images"):
        training(None)


def test_a_stock_trainer_trains_a_candidate(data):
    trainer = Trainer(accelerator="cpu", max_epochs=8, logger=False, enable_checkpointing=False)
    with seeded(0):
        candidate = Candidate(SPACE.scaled(width=8, cells_per_stage=1).build(CELL), Recipe())
        trainer.fit(candidate, datamodule=data)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0)
    assert trainer.callback_metrics["val_accuracy"] > 0.9


def test_any_datamodule_will_do():
    with seeded(0):
        labels = torch.arange(96) % 3
        images = TensorDataset(torch.randn(96, 1, 8, 8) + 3 * labels.view(-1, 1, 1, 1), labels)
    data = LightningDataModule.from_datasets(images, images, batch_size=16)
    assert task_of(data) == Task(num_classes=3, channels=1, image_size=8)
    assert sample_images(data, 20, seed=1).shape == (20, 1, 8, 8)
    assert torch.equal(sample_images(data, 20, seed=1), sample_images(data, 20, seed=1))
    assert training(data).evaluate(CELL, epochs=5, seed=0).fitness > 0.9
    with pytest.raises(UserError, match="only 96"):
        sample_images(data, 97, seed=0)
    with pytest.raises(UserError, match="must be a pair"):
        task_of(LightningDataModule.from_datasets(TensorDataset(labels)))
