import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from lightning_nas import spaces
from lightning_nas.errors import UserError
from lightning_nas.networks.nasbench101 import nasbench101_network, vertex_widths
from lightning_nas.networks.naswt import naswt
from lightning_nas.networks.nats import Cell, size_network, topology_network
from lightning_nas.networks.pooling import AveragePool, MaxPool
from lightning_nas.networks.size import measure_size
from lightning_nas.task import Task

EVERY_OPERATION = ["nor_conv_3x3", "avg_pool_3x3", "none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3"]


def adjacency(vertices, edges):
    matrix = np.zeros((vertices, vertices), dtype=bool)
    for source, target in edges.split():
        matrix[int(source), int(target)] = True
    return matrix


THREE_BRANCHES = adjacency(6, "01 02 05 13 24 25 34 35 45")
BUILDERS = {
    "topology": lambda *task: topology_network(EVERY_OPERATION, 8, 1, *task),
    "size": lambda *task: size_network([8, 16, 8, 24, 16], 2, *task),
    "nasbench101": lambda *task: nasbench101_network(
        THREE_BRANCHES, ["conv3x3", "maxpool3x3", "conv1x1", "conv3x3"], 8, 1, *task
    ),
}


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def with_golden_weights(network):
    for module in network.double().modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            weight = module.weight.data
            values = np.random.RandomState(weight.numel()).standard_normal(weight.shape)
            weight.copy_(torch.from_numpy(values / np.sqrt(weight[0].numel())))
            if module.bias is not None:
                module.bias.data.zero_()
    return network


def placeholders(case):
    """NASBench-PyTorch's count includes an unused scalar in each empty slot of its nine cells."""
    if case["space"] != "NasBench101":
        return 0
    edges = case["architecture"].partition(":")[2].split(",")
    vertices = 1 + max(int(edge[-1]) for edge in edges)
    return 9 * (1 + vertices - sum(edge.startswith("0") for edge in edges))


def test_networks_give_the_outputs_of_the_public_ones(golden):
    images = torch.from_numpy(np.random.RandomState(0).standard_normal((8, 3, 32, 32)))
    for case in golden("network_outputs")["cases"]:
        space = getattr(spaces, case["space"])(**case["init_args"])
        network = with_golden_weights(space.build(space.parse(case["architecture"])))
        assert parameters(network) == case["params"] - placeholders(case), case
        with torch.no_grad():
            assert network(images)[0].tolist() == pytest.approx(case["logits_of_image_0"], abs=1e-6), case
        assert naswt(network, images) == pytest.approx(case["naswt"], abs=1e-3), case


def test_vertex_widths_are_the_official_ones(golden):
    for case in golden("nb101_specs")["cases"]:
        if case["valid"]:
            matrix = np.array([case["pruned_matrix"]], dtype=bool)
            for width in (128, 256):
                assert vertex_widths(matrix, width)[0, 1:-1].tolist() == case[f"channels_128_{width}"][1:-1]


def test_vertex_widths_of_a_batch_with_isolated_vertices():
    cells = np.stack([THREE_BRANCHES, adjacency(6, "05"), adjacency(6, "02 24 45")])
    assert vertex_widths(cells, 128).tolist() == [[0, 43, 43, 43, 42, 0], [0] * 6, [0, 0, 128, 0, 128, 0]]


def test_parameters_are_the_published_ones():
    inception = adjacency(7, "01 02 03 05 16 26 34 46 56")
    operations = ["conv1x1", "conv3x3", "conv3x3", "conv3x3", "maxpool3x3"]
    assert parameters(nasbench101_network(inception, operations, 128, 3, 10, 3)) == 2_694_282
    assert parameters(topology_network(EVERY_OPERATION, 16, 5, 10, 3)) == 73_306 + 28_000 + 2 * 243_040
    assert parameters(size_network([32, 64, 8, 24, 32], 1, 10, 3)) == 166_698


def test_dead_edges_are_built_and_a_disconnected_cell_ignores_its_input():
    network = topology_network(["nor_conv_1x1", *["none"] * 5], 16, 5, 10, 3).eval()
    assert parameters(network) == 73_306 + 28_000
    first, second = network(torch.randn(2, 3, 8, 8))
    torch.testing.assert_close(first, second)


def test_a_width_too_small_for_the_branches_is_refused():
    with pytest.raises(UserError, match="3 branches"):
        nasbench101_network(THREE_BRANCHES, ["conv1x1"] * 4, 2, 1, 10, 3)


@pytest.mark.parametrize("name", BUILDERS)
def test_networks_train_on_other_tasks(name):
    network = BUILDERS[name](7, 1)
    logits = network(torch.randn(2, 1, 15, 15))
    logits.square().sum().backward()
    assert logits.shape == (2, 7)
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("side", [2, 8, 65, 161, 224])
def test_networks_take_other_sizes_than_they_were_built_for(name, side):
    network = BUILDERS[name](7, 1, side)
    for shape in [(side // 2, side // 2), (side, side // 2 + 1)]:
        assert network(torch.randn(2, 1, *shape)).shape == (2, 7)


@pytest.mark.parametrize(
    ("side", "stage_sides", "largest_map"),
    [
        (8, [8, 4], 8),
        (16, [16, 8, 4], 16),
        (40, [40, 20, 10], 40),
        (64, [32, 16, 8], 32),
        (224, [28, 14, 7, 4], 56),
    ],
)
def test_the_skeleton_follows_the_image_size(side, stage_sides, largest_map):
    maps, x = [], torch.randn(2, 3, side, side)
    for layer in BUILDERS["topology"](10, 3, side)[:-2]:
        x = layer(x)
        maps.append((isinstance(layer, Cell), x.shape[-1]))
    assert [size for is_cell, size in maps if is_cell] == stage_sides
    assert max(size for _, size in maps) == largest_map


@pytest.mark.parametrize("name", BUILDERS)
def test_networks_can_be_copied_and_exported_with_ordinary_pools(name):
    network = BUILDERS[name](10, 3).eval()
    images = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    with torch.no_grad():
        exported = torch.export.export(copy.deepcopy(network), (images,))
        torch.testing.assert_close(exported.module()(images), network(images))
    convolutions = [node for node in exported.graph.nodes if "conv2d" in str(node.target)]
    assert len(convolutions) == sum(isinstance(module, nn.Conv2d) for module in network.modules())


@pytest.mark.parametrize("name", BUILDERS)
def test_size_agrees_with_torch_and_leaves_the_network_alone(name):
    network = BUILDERS[name](4, 2)
    before = copy.deepcopy(network.state_dict())
    size = measure_size(network, Task(num_classes=4, channels=2, image_size=12))
    assert network.training
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 2, 12, 12))
    assert size == (parameters(network), counter.get_total_flops() // 2)


@pytest.mark.parametrize("shape", [(2, 5, 7, 6), (3, 16, 1, 1), (1, 1, 2, 4)])
@pytest.mark.parametrize(
    ("ours", "torchs"),
    [(AveragePool(), nn.AvgPool2d(3, 1, 1, count_include_pad=False)), (MaxPool(), nn.MaxPool2d(3, 1, 1))],
)
def test_pools_equal_torchs(ours, torchs, shape):
    x = torch.randn(shape).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(ours(x), torchs(x))
    x.requires_grad_()
    gradients = [torch.autograd.grad(pool(x).square().sum(), x) for pool in (ours, torchs)]
    torch.testing.assert_close(*gradients)
