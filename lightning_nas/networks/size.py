"""How large a network is."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

import torch
from torch import Size, nn
from torch.utils.flop_counter import FlopCounterMode
from torch.utils.module_tracker import ModuleTracker

from lightning_nas.networks.pooling import AveragePool
from lightning_nas.networks.probing import probing
from lightning_nas.task import Task

aten = torch.ops.aten


def measure_size(network: nn.Module, task: Task) -> tuple[int, int]:
    """Count the parameters, and the multiply-adds of convolutions and matrix products for one image."""
    parameters = list(network.parameters())
    like = parameters[0] if parameters else torch.empty(0)
    counter = FlopCounterMode(display=False, custom_mapping=MISSING_FORMULAS)
    counter.mod_tracker = _NoModuleTracker()
    with probing(network, training=False) as hooks, _unfused_attention(), counter:
        in_pools = _track_pools(network, counter, hooks)
        network(like.new_zeros(1, *task.input_shape))
    flops = counter.get_total_flops() - sum(in_pools)
    return sum(parameter.numel() for parameter in parameters), flops // 2  # torch counts a multiply-add as 2


class _NoModuleTracker(ModuleTracker):
    """Counting by module is slow, and without gradients it fails on a layer that gets a parameter's view."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


def _track_pools(network: nn.Module, counter: FlopCounterMode, hooks: ExitStack) -> list[int]:
    """A list that will add up to the FLOPs inside average pools, which are convolutions only for speed."""
    totals: list[int] = []
    for pool in network.modules():
        if isinstance(pool, AveragePool):
            before = pool.register_forward_pre_hook(lambda *_: totals.append(-counter.get_total_flops()))
            after = pool.register_forward_hook(lambda *_: totals.append(counter.get_total_flops()))
            hooks.enter_context(before)
            hooks.enter_context(after)
    return totals


@contextmanager
def _unfused_attention() -> Iterator[None]:
    """The counter cannot see into the fast path of nn.MultiheadAttention and the transformer layers."""
    enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(enabled)


def _attention_flops(query: Size, key: Size, value: Size, *_: object, **__: object) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _lstm_flops(inputs: Size, input_weights: Size, hidden_weights: Size, *_: object, **__: object) -> int:
    return 2 * math.prod(inputs[:-1]) * (math.prod(input_weights) + math.prod(hidden_weights))


def _vector_product_flops(left: Size, *_: object, **__: object) -> int:
    return 2 * math.prod(left)


MISSING_FORMULAS = {
    aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops,
    aten.mkldnn_rnn_layer: _lstm_flops,
    aten.mv: _vector_product_flops,
    aten.dot: _vector_product_flops,
}
"""Kernels that torch's counter would take to be free."""
