"""Every private or undocumented API of torch and Lightning that the package uses, and what it relies on.

After an upgrade, a failure here names the cause. docs/extending.md has the same list.
"""

import ast
import inspect
import re

import pytest
import torch
from helpers import ROOT
from lightning_fabric.strategies.launchers import subprocess_script
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, Timer
from pytorch_lightning.loops import _FitLoop
from pytorch_lightning.trainer.states import RunningStage
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler
from torch.utils.flop_counter import FlopCounterMode
from torch.utils.module_tracker import ModuleTracker
from torch.utils.weak import WeakIdKeyDictionary

from lightning_nas.networks.size import MISSING_FORMULAS
from lightning_nas.training.muon import Muon

aten = torch.ops.aten
PRIVATE_NAMES = {
    *("_FitLoop", "_data_connector", "_prepare_dataloader", "_detect_anomaly", "_version", "_int_mm"),
    *("_foreach_lerp_", "_foreach_copy_", "_scaled_dot_product_flash_attention_for_cpu"),
}
OF_PYTHON = {"_asdict", "_replace", "_fields", "_exit", "_actions", "_option_string_actions"}


def trainer(**settings):
    return Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, **settings)


def test_the_package_uses_no_other_private_name():
    used, defined = set(), set()
    for path in (ROOT / "lightning_nas").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and re.match("torch|pytorch_|lightning_f", node.module or ""):
                used.update(node.module.split("."), (alias.name for alias in node.names))
            elif isinstance(node, ast.Attribute):
                (used if isinstance(node.ctx, ast.Load) else defined).add(node.attr)
            elif isinstance(node, ast.FunctionDef):
                defined.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
    assert {name for name in used - defined - OF_PYTHON if re.match("_[^_]", name)} == PRIVATE_NAMES


# Lightning


class Anchor(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))

    def training_step(self, batch, index):
        self.log_dict({"loss": 1.0})
        return self.weight * 0

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_a_fit_loop_can_be_replaced_stopped_and_given_state(tmp_path):
    calls = []

    class Loop(_FitLoop):
        def on_advance_start(self):
            if calls.count("advance") == 2:
                raise StopIteration
            super().on_advance_start()

        def advance(self):
            calls.append("advance")
            super().advance()

        def on_advance_end(self):
            calls.append("end")
            super().on_advance_end()

        def on_save_checkpoint(self):
            return {"own": 7}

        def on_load_checkpoint(self, state):
            calls.append(state["own"])

    for checkpoint in (None, tmp_path / "last.ckpt"):
        fitting = trainer(max_epochs=-1, enable_progress_bar=False)
        stock = fitting.fit_loop
        fitting.fit_loop = Loop(fitting, stock.min_epochs, stock.max_epochs)
        fitting.fit_loop.epoch_loop = stock.epoch_loop
        fitting.fit(Anchor(), [0], ckpt_path=checkpoint)
        fitting.save_checkpoint(tmp_path / "last.ckpt")
    assert calls == ["advance", "end", "advance", "end", 7]
    assert torch.load(tmp_path / "last.ckpt")["loops"]["fit_loop"]["state_dict"] == {"own": 7}


def test_the_data_connector_gives_a_loader_its_distributed_sampler():
    connector = trainer(devices=2, strategy="ddp")._data_connector
    loader = connector._prepare_dataloader(DataLoader(range(8)), shuffle=True, mode=RunningStage.TRAINING)
    assert isinstance(loader.sampler, DistributedSampler)
    assert loader.sampler.shuffle and len(loader) == 4


def test_a_trainer_keeps_its_flags_as_plain_attributes():
    flagged = trainer(detect_anomaly=True, gradient_clip_val=2, accumulate_grad_batches=3, profiler="simple")
    names = "_detect_anomaly", "gradient_clip_val", "accumulate_grad_batches"
    assert [vars(flagged)[name] for name in names] == [True, 2, 3]
    assert type(vars(flagged)["profiler"]).__name__ == "SimpleProfiler"


def test_callbacks_keep_when_they_act_under_these_names():
    assert EarlyStopping("loss", check_on_train_epoch_end=False)._check_on_train_epoch_end is False
    assert ModelCheckpoint(save_on_train_epoch_end=False)._save_on_train_epoch_end is False


def test_callbacks_show_that_they_were_used(tmp_path):
    callbacks = EarlyStopping("loss"), ModelCheckpoint(tmp_path), Timer()
    stopping, saving, timer = callbacks
    assert not (stopping.best_score.isfinite() or saving.best_model_path or timer.end_time())
    Trainer(accelerator="cpu", logger=False, callbacks=list(callbacks), max_epochs=1).fit(Anchor(), [0])
    assert stopping.best_score.isfinite() and saving.best_model_path and timer.end_time()


def test_a_modules_log_can_be_shadowed():
    module, logged = Anchor(), []
    vars(module)["log"] = lambda name, value, **_: logged.append((name, value))
    module.training_step(None, 0)
    assert logged == [("loss", 1.0)]


def test_the_launcher_names_a_dead_rank_in_this_logger():
    assert subprocess_script._logger.name == "lightning_fabric.strategies.launchers.subprocess_script"
    assert "_logger.info" in inspect.getsource(subprocess_script._ChildProcessObserver)


# torch


def test_the_foreach_operations_work_in_place():
    values = [torch.zeros(2), torch.ones(3)]
    torch._foreach_lerp_(values, [torch.full((2,), 4.0), torch.full((3,), 5.0)], 0.25)
    assert [value.tolist() for value in values] == [[1, 1], [2, 2, 2]]
    torch._foreach_copy_(values, [torch.full((2,), 7.0), torch.zeros(3)])
    assert [value.tolist() for value in values] == [[7, 7], [0, 0, 0]]


def test_a_scaler_unscales_the_gradients_before_muons_step():
    """By `_step_supports_amp_scaling`, which a fused SGD sets."""
    weight, seen = nn.Parameter(torch.zeros(())), []
    optimizer, scaler = Muon([weight], fused=True), torch.amp.GradScaler("cpu")
    optimizer.register_step_pre_hook(lambda *_: seen.append(weight.grad.item()))
    scaler.scale(3 * weight).backward()
    scaler.step(optimizer)
    assert seen[0] == 3


def test_int_mm_counts_beyond_a_byte():
    marks = torch.ones(2, 300, dtype=torch.int8)
    assert torch._int_mm(marks, marks.T).tolist() == [[300, 300]] * 2


def test_a_tensors_version_and_identity_show_when_it_changes():
    tensor, known = torch.zeros(2), WeakIdKeyDictionary()
    known[tensor] = tensor._version
    assert tensor.clone() not in known
    assert tensor.relu_()._version > known[tensor]
    del tensor
    assert not known


def test_the_flop_counter_enters_its_module_tracker():
    entered = []

    class Tracker(ModuleTracker):
        def __enter__(self):
            entered.append(self)
            return super().__enter__()

    counter = FlopCounterMode(display=False)
    counter.mod_tracker = Tracker()
    with counter:
        torch.ones(2, 3) @ torch.ones(3, 4)
    assert entered and counter.get_total_flops() == 2 * 24


@pytest.mark.parametrize(
    ("kernel", "work"),
    [
        (
            aten._scaled_dot_product_flash_attention_for_cpu,
            lambda: nn.functional.scaled_dot_product_attention(*torch.ones(3, 1, 1, 4, 8)),
        ),
        (aten.mkldnn_rnn_layer, lambda: nn.LSTM(2, 3)(torch.ones(4, 1, 2))),
    ],
    ids=["attention", "lstm"],
)
def test_the_kernels_that_get_a_flop_formula_are_the_ones_that_run(kernel, work):
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=MISSING_FORMULAS) as counter:
        work()
    assert counter.get_flop_counts()["Global"][kernel] > 0


def test_the_batch_norm_kernels_give_statistics_outputs_and_gradients():
    rows, gradient, weight = torch.randn(9, 4), torch.randn(9, 4), torch.rand(4, requires_grad=True)
    mean, variance = torch.batch_norm_update_stats(rows, torch.zeros(4), torch.zeros(4), 0.0)
    torch.testing.assert_close((variance, mean), torch.var_mean(rows, dim=0, correction=0))
    expected = (rows - mean) * variance.rsqrt() * weight
    outputs = torch.empty(9, 4), *torch.empty(2, 0)
    torch.native_batch_norm(rows, weight.detach(), None, mean, variance, False, 0.0, 0.0, out=outputs)
    torch.testing.assert_close(outputs[0], expected)
    _, *sums = aten.native_batch_norm_backward(
        gradient, rows, weight, None, None, mean, variance.rsqrt(), True, 0.0, [False, True, True]
    )
    torch.testing.assert_close(sums, [*torch.autograd.grad(expected, weight, gradient), gradient.sum(dim=0)])


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_an_activations_backward_kernel_takes_the_gradient_and_the_output(name):
    x, gradient = torch.randn(5, requires_grad=True), torch.randn(5)
    y = getattr(x, name)()
    [expected] = torch.autograd.grad(y, x, gradient)
    torch.testing.assert_close(getattr(aten, f"{name}_backward")(gradient, y), expected)
