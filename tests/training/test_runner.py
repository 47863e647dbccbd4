import copy
import weakref

import pytest
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.plugins import MixedPrecision
from torch import nn

from lightning_nas.errors import Interrupted
from lightning_nas.networks.nats import topology_network
from lightning_nas.task import Task
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.optimization import Optimization, TrainerFlags
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import Runner, default_precision, seeded

pytestmark = pytest.mark.filterwarnings("ignore:You defined a `validation_step`")


def trainer(**settings):
    return Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, **settings)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


class Regression(LightningModule):
    def __init__(self, form=lambda optimizer, scheduler: optimizer):
        super().__init__()
        self.form = form
        self.layer = nn.Linear(3, 1)

    def training_step(self, batch, index):
        loss = (self.layer(batch) - 1).float().square().mean()
        self.log_dict({"loss": loss})
        return {"loss": loss}

    def validation_step(self, batch, index):
        self.log("mean", batch.mean(), batch_size=len(batch))
        self.log("training", float(self.training))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        return self.form(optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5))


@pytest.fixture
def batches():
    with seeded(0):
        yield list(torch.randn(3, 4, 3))


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "64-true"])
def test_a_candidate_ends_as_under_a_stock_trainer(precision):
    operations = ["nor_conv_3x3", "avg_pool_3x3", "none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3"]
    stock = Candidate(topology_network(operations, 4, 1, 10, 3), Task(), Recipe(), steps=6)
    ours, untrained = copy.deepcopy(stock), copy.deepcopy(stock)
    images = [(torch.randn(8, 3, 8, 8), torch.randint(10, (8,))) for _ in range(3)]
    trainer(precision=precision, max_epochs=2, limit_val_batches=0).fit(stock, iterable(images))
    Runner(trainer(precision=precision)).fit(ours, images, epochs=2)
    assert_same_weights(ours, stock)
    assert not torch.allclose(ours.network[0].weight.float(), untrained.network[0].weight)


@pytest.mark.parametrize(
    "flags",
    [
        {"gradient_clip_val": 0.05},
        {"gradient_clip_val": 0.01, "gradient_clip_algorithm": "value"},
        {"accumulate_grad_batches": 2},
        {"accumulate_grad_batches": 9},
        {"accumulate_grad_batches": 3, "gradient_clip_val": 0.05, "precision": "bf16-mixed"},
        {"accumulate_grad_batches": 2, "gradient_clip_val": 0.05, "scaled": True},
    ],
    ids=str,
)
def test_clipping_and_accumulation_act_as_under_a_stock_trainer(flags):
    def flagged(scaled=False, **settings):
        return trainer(plugins=MixedPrecision("16-mixed", "cpu") if scaled else None, **settings)

    with seeded(0):
        network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 10))
        images = [(torch.randn(8, 3, 4, 4), torch.randint(10, (8,))) for _ in range(5)]
    runner = Runner(flagged(**flags))
    stock = Candidate(copy.deepcopy(network), Task(), Recipe())  # asks its Trainer for the schedule's length
    ours = Candidate(network, Task(), Recipe(), steps=3 * runner.steps_per_epoch(images))
    unflagged = copy.deepcopy(ours)
    flagged(max_epochs=3, limit_val_batches=0, **flags).fit(stock, iterable(images))
    assert len(runner.fit(ours, images, epochs=3)) == 3 * len(images)
    assert_same_weights(ours, stock)
    Runner(trainer()).fit(unflagged, images, epochs=1)
    assert not torch.allclose(ours.network[3].weight, unflagged.network[3].weight)


def test_the_profiler_times_each_step(batches):
    profiled = trainer(profiler="simple", accumulate_grad_batches=2)
    Runner(profiled).fit(Regression(), batches, epochs=2)
    counts = {name: len(durations) for name, durations in profiled.profiler.recorded_durations.items()}
    for action, count in {"training_step": 6, "backward": 6, "optimizer_step": 4}.items():
        assert counts[f"[Runner]Regression.{action}"] == count


def test_no_step_reads_from_the_device():
    """Meta tensors have no values, so reading one raises. Only the end of the epoch may."""
    network = topology_network(["nor_conv_3x3"] * 3, 4, 1, 10, 3, 8)
    candidate = Candidate(network, Task(), Recipe(), steps=2).to("meta")
    candidate.configure_optimizers = lambda: torch.optim.SGD(candidate.parameters())
    flags = TrainerFlags.of(trainer(gradient_clip_val=1, accumulate_grad_batches=2))
    images = iter([(torch.empty(4, 3, 8, 8, device="meta"), torch.empty(4, dtype=int, device="meta"))] * 4)
    candidate.log = lambda *_, **__: None
    with pytest.raises(NotImplementedError, match="meta tensor"):
        Optimization(candidate, flags).run_epoch(images)
    assert not list(images)


def iterable(batches):
    """A Trainer would take a list for several loaders."""
    return torch.utils.data.DataLoader(batches, batch_size=None)


@pytest.mark.parametrize(
    "form",
    [
        lambda optimizer, scheduler: optimizer,
        lambda optimizer, scheduler: [optimizer],
        lambda optimizer, scheduler: {"optimizer": optimizer},
        lambda optimizer, scheduler: {"optimizer": optimizer, "lr_scheduler": scheduler},
        lambda optimizer, scheduler: ([optimizer], [scheduler]),
        lambda optimizer, scheduler: ([optimizer], [{"scheduler": scheduler, "interval": "step"}]),
    ],
)
def test_optimisers_and_schedulers_act_as_under_a_stock_trainer(form, batches):
    stock = Regression(form)
    ours = copy.deepcopy(stock)
    trainer(max_epochs=3, limit_val_batches=0).fit(stock, iterable(batches))
    Runner(trainer()).fit(ours, batches, epochs=3)
    assert_same_weights(ours, stock)


def test_each_fit_has_a_fresh_loss_scale(batches):
    # The first steps overflow and are skipped until the scale has come down.
    runner = Runner(trainer(plugins=MixedPrecision("16-mixed", "cpu")))
    first = Regression()
    second, stock, untrained = (copy.deepcopy(first) for _ in range(3))
    runner.fit(first, batches, epochs=4)
    runner.fit(second, batches, epochs=4)
    stock_trainer = trainer(plugins=MixedPrecision("16-mixed", "cpu"), max_epochs=4, limit_val_batches=0)
    stock_trainer.fit(stock, iterable(batches))
    assert stock_trainer.precision_plugin.scaler.get_scale() < 2**16
    assert_same_weights(first, stock)
    assert_same_weights(second, stock)
    assert not torch.equal(first.layer.weight, untrained.layer.weight)


def test_validation_weighs_batches_by_size():
    metrics = Runner(trainer()).validate(Regression(), [torch.ones(3, 3), torch.zeros(1, 3)])
    assert metrics == {"mean": 0.75, "training": 0}


def test_stopping_is_checked_before_every_batch(batches):
    runner = Runner(trainer())
    for work in (runner.validate, lambda *arguments: runner.fit(*arguments, epochs=1)):
        module = Regression()
        runner.should_stop = iter([False, False, True]).__next__
        with pytest.raises(Interrupted):
            work(module, batches)
        assert "log" not in vars(module)


def test_a_diverged_loss_ends_the_fit():
    with pytest.raises(FloatingPointError, match="epoch 1"):
        Runner(trainer()).fit(Regression(), [torch.full((2, 3), torch.nan)], epochs=5)


def test_a_module_is_freed_without_the_cycle_collector(batches):
    runner, module = Runner(trainer()), Regression()
    runner.fit(module, batches, epochs=1)
    runner.validate(module, batches)
    alive = weakref.ref(module.layer.weight)
    del module
    assert alive() is None


def test_seeded_repeats_and_restores():
    def draw(seed):
        with seeded(seed):
            return torch.rand(()).item()

    state = torch.get_rng_state()
    assert draw(1) == draw(1) != draw(2)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16-mixed"), (False, "32-true")])
def test_bf16_only_where_native(native, precision, monkeypatch):
    monkeypatch.setattr("lightning_nas.training.hardware.cpu_has", lambda feature: native)
    assert default_precision(torch.device("cpu")) == precision
    assert default_precision(torch.device("mps")) == "32-true"
