"""How large a network is."""

import torch
from torch import Tensor, nn

from lightning_nas.networks.probing import probing
from lightning_nas.task import Task

Counted = nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear


def measure_size(network: nn.Module, task: Task) -> tuple[int, int]:
    """Count the parameters, and the multiply-adds of convolutions and linear layers for one image."""
    flops = 0

    def count(layer: Counted, inputs: object, output: Tensor) -> None:
        nonlocal flops
        flops += output.numel() * layer.weight.shape[1:].numel()

    parameters = list(network.parameters())
    like = parameters[0] if parameters else torch.empty(0)
    with probing(network, training=False) as hooks:
        for module in network.modules():
            if isinstance(module, Counted):
                hooks.enter_context(module.register_forward_hook(count))
        network(like.new_zeros(1, *task.input_shape))
    return sum(parameter.numel() for parameter in parameters), flops
