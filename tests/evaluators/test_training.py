from types import SimpleNamespace

import pytest
import torch
from fake_cifar import write_fake_cifar10
from pytorch_lightning import LightningDataModule, Trainer
from torch import nn
from torch.utils.data import TensorDataset

from lightning_nas import naswt
from lightning_nas.data import CIFAR10, make_ready, sample_images, task_of
from lightning_nas.errors import UserError
from lightning_nas.evaluators.training import Training
from lightning_nas.spaces import NatsTopology
from lightning_nas.task import Task
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import Runner, seeded

SPACE = NatsTopology()
CELL = SPACE.parse("|nor_conv_3x3~0|+|none~0|none~1|+|skip_connect~0|nor_conv_1x1~1|none~2|")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return CIFAR10(write_fake_cifar10(tmp_path_factory.mktemp("cifar")), batch_size=32, train_images=320)


def training(data, space=SPACE, **settings):
    evaluator = Training(**{"width": 8, "cells_per_stage": 1} | settings)
    evaluator.setup(space, data, Runner(Trainer(accelerator="cpu", logger=False)))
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


def test_a_result_has_a_short_loss_curve_and_the_validation_figures():
    evaluator = training(stripes([48, 48]), Fixed(), soft=True)
    short, long = (evaluator.evaluate(CELL, epochs, seed=0) for epochs in (1, 20))
    assert (len(short.losses), len(long.losses)) == (6, 50)
    assert long.losses[-1] < long.losses[0]
    assert long.measures.keys() == {"val_loss", "val_accuracy", "val_soft_accuracy"}
    assert long.measures["val_soft_accuracy"] == long.fitness


def test_an_epoch_may_read_a_share_of_the_batches():
    assert len(training(stripes([48, 48]), Fixed(), data_share=0.5).evaluate(CELL, 2, seed=0).losses) == 6
    with pytest.raises(UserError, match="data_share must be at most 1"):
        Training(data_share=2)


def test_the_schedule_ends_with_the_last_accumulated_step(monkeypatch):
    rates, schedule = [], Recipe.schedule
    monkeypatch.setattr(Recipe, "schedule", lambda *given: rates.append(schedule(*given)) or rates[-1])
    evaluator = Training()
    evaluator.setup(Fixed(), stripes([48, 48]), Runner(Trainer(accelerator="cpu", accumulate_grad_batches=4)))
    evaluator.evaluate(CELL, epochs=2, seed=0)
    assert rates[::2] == [1, 0.75, 0.5, 0.25, 0]  # It is asked once for each of two parameter groups.


def test_evaluators_share_no_recipe():
    Training().recipe.learning_rate = 5
    assert Training().recipe.learning_rate == 0.1


def test_library_calls_leave_the_allocator_alone(monkeypatch):
    tunings = []
    monkeypatch.setattr(
        "ctypes.CDLL", lambda *_, **__: SimpleNamespace(mallopt=lambda *call: tunings.append(call))
    )
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    naswt(nn.ReLU(), torch.randn(4, 9))
    training(stripes([8, 8]), Fixed()).evaluate(CELL, epochs=1, seed=0)
    assert not tunings
    keep_freed_memory()
    assert tunings


def test_a_diverged_training_raises(data):
    with pytest.raises(FloatingPointError, match="diverged"):
        training(data, recipe=Recipe(learning_rate=1e30)).evaluate(CELL, epochs=1, seed=0)


def test_schedules_are_shortest_first(data):
    assert training(data, epochs=5).schedules == (5,)
    assert training(data, epochs=5, short_epochs=2).schedules == (2, 5)
    with pytest.raises(UserError, match="short_epochs must be below epochs, which is 20"):
        training(data, short_epochs=20)


@pytest.mark.parametrize(("steps", "epochs"), [(2, 20), (100, 7), (3000, 1)])
def test_the_default_epochs_follow_the_size_of_the_data(steps, epochs):
    assert training(stripes([steps, steps], batch_size=2)).schedules == (epochs,)


def stripes(counts, batch_size=16, signal=3):
    """Noise whose brightness tells the class."""
    with seeded(0):
        labels = torch.repeat_interleave(torch.tensor(counts))
        images = TensorDataset(torch.randn(len(labels), 1, 8, 8) + signal * labels.view(-1, 1, 1, 1), labels)
    return LightningDataModule.from_datasets(images, images, batch_size=batch_size)


class Fixed(NatsTopology):
    """Builds the given layers, whatever the architecture."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = layers

    def build(self, architecture, num_classes, in_channels, image_size):
        return nn.Sequential(*self.layers, nn.Flatten(), nn.Linear(in_channels * image_size**2, num_classes))


class Picky(nn.Module):
    """Runs out of memory on large batches, and notes the shapes that it was given."""

    def __init__(self, most_images):
        super().__init__()
        self.most_images, self.shapes = most_images, set()

    def forward(self, x):
        if len(x) > self.most_images:
            torch.empty(2**60, dtype=torch.uint8)
        self.shapes.add(tuple(x.shape))
        return x


def test_running_out_of_memory_retries_with_smaller_batches():
    layer = Picky(most_images=5)
    assert training(stripes([48, 48]), Fixed(layer)).evaluate(CELL, epochs=3, seed=0).fitness > 0.9
    assert max(layer.shapes) == (4, 1, 8, 8)
    with pytest.raises(RuntimeError, match="allocate memory"):
        training(stripes([48, 48]), Fixed(Picky(most_images=1))).evaluate(CELL, epochs=1, seed=0)


def test_candidates_can_train_on_shrunken_images():
    layer = Picky(most_images=16)
    assert training(stripes([48, 48]), Fixed(layer), image_size=4).evaluate(CELL, 3, seed=0).fitness > 0.9
    assert max(layer.shapes) == (16, 1, 4, 4)


@pytest.mark.parametrize("shape", [(8, 8), (6, 12)])
def test_images_shrink_to_a_square_by_averaging_whatever_their_shape(shape):
    """The fitnesses of stored runs depend on it."""
    images = torch.rand(4, 1, *shape)
    dataset = TensorDataset(images, torch.arange(4) % 2)
    evaluator = training(
        LightningDataModule.from_datasets(dataset, dataset, batch_size=4), Fixed(), image_size=5
    )
    shrinking, _ = evaluator.candidates.build(CELL, steps=1).network
    assert torch.equal(shrinking(images), nn.functional.adaptive_avg_pool2d(images, 5))


def test_a_layer_that_flattens_with_view_can_be_trained():
    class Viewing(nn.Module):
        def forward(self, x):
            return x.view(len(x), -1)[:, :64]

    space = Fixed(nn.Conv2d(1, 4, 3, padding=1), Viewing())
    assert training(stripes([48, 48]), space).evaluate(CELL, epochs=3, seed=0).fitness > 0.9


def test_a_rare_class_does_not_become_the_answer_to_everything():
    assert training(stripes([194, 6], batch_size=200), Fixed()).evaluate(CELL, 60, seed=0).fitness > 0.95


def test_a_data_module_that_changes_batches_in_a_hook_is_refused():
    class Normalising(LightningDataModule):
        def on_after_batch_transfer(self, batch, index):
            return batch[0] / 255, batch[1]

    with pytest.raises(UserError, match="Normalising has on_after_batch_transfer"):
        make_ready(Normalising())


def test_with_uneven_classes_guessing_the_largest_earns_no_more_than_chance():
    evaluator = training(stripes([90, 6, 4], signal=0), Fixed())
    assert evaluator.fitness_name == "balanced validation accuracy"
    guess = nn.Sequential(nn.Flatten(), nn.Linear(64, 3))
    nn.init.zeros_(guess[1].weight)
    guess[1].bias.data = torch.tensor([1.0, 0, 0])
    candidate = Candidate(guess, evaluator.candidates.task, Recipe(), counts=evaluator.candidates.counts)
    assert evaluator.runner.validate(candidate, evaluator.loaders[1])["val_accuracy"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("epochs", 0),
        ("short_epochs", 0),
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
        candidate = Candidate(NatsTopology(width=8, cells_per_stage=1).build(CELL), Task(), Recipe())
        trainer.fit(candidate, datamodule=data)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0)
    assert trainer.callback_metrics["val_accuracy"] > 0.9


def test_any_datamodule_will_do():
    data = stripes([32, 32, 32])
    assert task_of(data) == Task(num_classes=3, channels=1, image_size=8)
    assert sample_images(data, 20, seed=1).shape == (20, 1, 8, 8)
    assert torch.equal(sample_images(data, 20, seed=1), sample_images(data, 20, seed=1))
    assert training(data).evaluate(CELL, epochs=5, seed=0).fitness > 0.9
    with pytest.raises(UserError, match="only 96"):
        sample_images(data, 97, seed=0)
    with pytest.raises(UserError, match="must be a pair"):
        task_of(LightningDataModule.from_datasets(TensorDataset(torch.arange(3))))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("only_when_testing", [False, True])
def test_a_network_with_view_takes_channels_last_images(channels, only_when_testing):
    class Viewing(nn.Module):
        def forward(self, x):
            return x.flatten(1) if self.training and only_when_testing else x.view(len(x), -1)

    network = nn.Sequential(nn.Conv2d(channels, 4, 3), Viewing())
    candidate = Candidate(network, Task(image_size=8, channels=channels), Recipe()).eval()
    assert candidate(torch.zeros(2, 8, 8, channels).permute(0, 3, 1, 2)).shape == (2, 4 * 6 * 6)
