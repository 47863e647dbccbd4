import copy

import pytest
import torch
from torch import nn

from lightning_nas.training.muon import ITERATIONS
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import seeded


@pytest.mark.parametrize(("layout", "width"), [(torch.contiguous_format, 8), (torch.channels_last, 128)])
def test_filters_move_as_under_torchs_muon_and_the_rest_as_under_sgd(layout, width):
    with seeded(0):
        network = nn.Sequential(*(nn.Conv2d(width, width, kernel) for kernel in (3, 3, 1))).to(
            memory_format=layout
        )
        start = [each.detach().clone() for each in network.parameters()]
        copies = [nn.Parameter(each.flatten(min(each.ndim - 1, 1)).clone()) for each in start]
        ours = Recipe(learning_rate=0.1, muon_rate=0.02, weight_decay=0.01).optimizer(network)
        muon = torch.optim.Muon(copies[::2], lr=0.02, weight_decay=0.5, momentum=0.9, ns_steps=ITERATIONS)
        sgd = torch.optim.SGD(copies[1::2], lr=0.1, weight_decay=0.01, momentum=0.9, nesterov=True)
        for _ in range(3):
            for parameter, twin in zip(network.parameters(), copies, strict=True):
                parameter.grad = torch.randn_like(parameter)
                twin.grad = parameter.grad.reshape(twin.shape).clone()
            for optimizer in (ours, muon, sgd):
                optimizer.step()
    for first, found, expected in zip(start, network.parameters(), copies, strict=True):
        # Torch's iterates in bf16.
        assert (found.flatten() - expected.flatten()).norm() < 0.03 * (found - first).norm()


def test_a_layer_that_is_not_used_stays_as_it_is():
    network = nn.ModuleList([nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1)])
    before = copy.deepcopy(network)
    network[0](torch.ones(1, 2, 1, 1)).sum().backward()
    Recipe().optimizer(network).step()
    assert not torch.equal(network[0].weight, before[0].weight)
    assert torch.equal(network[1].weight, before[1].weight)
