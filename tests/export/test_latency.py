import itertools
import threading

import numpy as np
import onnx
import pytest
import torch
import torchvision
from torch import nn

from lightning_nas.errors import UserError
from lightning_nas.export import latency
from lightning_nas.export.latency import one_thread_session, onnx_runtime_latency
from lightning_nas.export.onnx_tracing import network_as_onnx
from lightning_nas.networks.operations import BUILT_IN
from lightning_nas.networks.private_generator import PrivateGenerator
from lightning_nas.networks.resizing import at_resolution
from lightning_nas.spaces import CellSpace, NasBench101, NatsSize, NatsTopology
from lightning_nas.task import Task

SPACES = [
    NatsTopology(width=4, cells_per_stage=1),
    NatsSize(),
    NasBench101(width=8, cells_per_stage=1),
    CellSpace(operations=[*BUILT_IN, "examples.gate.Gate"], width=4, cells_per_stage=1),
]


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(3, 4, 3), function

    def forward(self, x):
        return self.function(self.conv(x))


def zero_a_channel(x):
    x[:, 0] = 0
    return x


def assert_same_output(network, shape):
    image = torch.randn(1, *shape)
    network.train()(torch.randn(4, *shape))  # so that batch norms do something
    [output] = one_thread_session(*network_as_onnx(network.eval(), image)).run(None, {"image": image.numpy()})
    torch.testing.assert_close(torch.from_numpy(output), network(image), rtol=1e-3, atol=1e-5)


@pytest.fixture
def no_exporter(monkeypatch):
    monkeypatch.delattr(torch.onnx, "export")


@pytest.mark.parametrize("space", SPACES, ids=lambda space: space.name)
@pytest.mark.parametrize("task", [Task(), Task.from_shape(3, 1, 45, 21), Task(image_size=4)])
def test_built_in_networks_are_traced_without_the_slow_exporter(space, task, no_exporter):
    for genome in space.prune(space.sample(5, np.random.default_rng(task.image_size))):
        assert_same_output(space.build_for(space.architecture(genome), task), task.input_shape)


@pytest.mark.parametrize("name", ["mobilenet_v2", "mobilenet_v3_small"])
def test_standard_networks_are_traced_too(name, no_exporter):
    assert_same_output(torchvision.models.get_model(name, num_classes=3), (3, 32, 32))


def test_a_network_with_its_own_input_size_is_traced_with_its_resizing(no_exporter):
    assert_same_output(at_resolution(lambda task: Calls(torch.relu), Task(), 12), (3, 32, 32))


@pytest.mark.parametrize(
    "function",
    [
        nn.GELU(),
        nn.GroupNorm(2, 4),
        nn.Conv2d(4, 4, 3, padding="same"),
        nn.AdaptiveAvgPool2d(2),
        nn.Linear(6, 2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        zero_a_channel,
        lambda x: torch.add(x, x.relu(), alpha=3),
        lambda x: x.chunk(2, dim=1)[1] * 2,
        lambda x: x[:, 1] + x[:, ::2, 1:2].mean(dim=1),
    ],
)
def test_any_other_layer_is_measured_as_it_is(function):
    assert_same_output(Calls(function), (3, 8, 8))


def test_work_that_the_output_does_not_need_is_left_out():
    model, _ = network_as_onnx(Calls(lambda x: [x.sigmoid(), x.relu()][1]), torch.zeros(1, 3, 8, 8))
    assert [node.op_type for node in onnx.load_from_string(model).graph.node] == ["Conv", "Relu", "Identity"]


def test_a_network_that_cannot_be_exported_is_refused_with_the_remedy():
    with pytest.raises(UserError, match=r"cannot run this network.*lightning_nas.export.latency.pytorch_lat"):
        onnx_runtime_latency(Calls(torch.special.bessel_j0).eval(), torch.zeros(1, 3, 8, 8))


def test_disturbed_runs_do_not_count(monkeypatch):
    times = itertools.accumulate(itertools.cycle([0.004, 0.001, 0.003]))
    monkeypatch.setattr(latency, "CLOCK", lambda: next(times))
    assert onnx_runtime_latency(Calls(torch.relu), torch.zeros(1, 3, 8, 8)) == pytest.approx(1)


def test_a_private_generator_repeats_and_serves_only_its_own_thread():
    def draws():
        return [nn.Conv2d(2, 2, 1).weight, nn.init.trunc_normal_(torch.empty(3)), torch.randperm(9)]

    torch.manual_seed(5)
    expected, elsewhere = [draws(), draws()], []
    torch.manual_seed(5)
    with PrivateGenerator(seed=5):
        private = draws()
        thread = threading.Thread(target=lambda: elsewhere.extend(draws()))
        thread.start()
        thread.join()
    torch.testing.assert_close([private, elsewhere, draws()], [expected[0], *expected])
