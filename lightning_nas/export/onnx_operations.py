"""Torch's common functions as the ONNX nodes that its own exporter gives them, for a network in eval mode.

Each takes `node`, which adds one node and returns its output, and then the torch function's arguments.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Node = Callable[..., str]
Pair = int | Sequence[int]


def _conv(
    node: Node,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> str:
    window = _window(weight.shape[2:], stride, padding)
    return node("Conv", x, weight, bias, dilations=_pair(dilation), group=groups, **window)


def _batch_norm(
    node: Node, x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, **options: Any
) -> str:
    _only_if(weight is not None and not options["training"])
    return node("BatchNormalization", x, weight, bias, mean, variance, epsilon=options["eps"])


def _max_pool(
    node: Node, x: Tensor, kernel: Pair, stride: Pair = (), padding: Pair = 0, **options: Any
) -> str:
    window = _window(kernel, stride or kernel, padding)
    dilations, ceil_mode = _pair(options.get("dilation", 1)), options.get("ceil_mode", False)
    return node("MaxPool", x, dilations=dilations, ceil_mode=ceil_mode, **window)


def _average_pool(
    node: Node,
    x: Tensor,
    kernel_size: Pair,
    stride: Pair = (),
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> str:
    _only_if(divisor_override is None)
    window = _window(kernel_size, stride or kernel_size, padding)
    return node("AveragePool", x, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **window)


def _global_pool(node: Node, x: Tensor, size: Pair) -> str:
    _only_if(_pair(size) == [1, 1])
    return _mean(node, x, (-1, -2), keepdim=True)


def _mean(node: Node, x: Tensor, dim: Pair, keepdim: bool = False) -> str:
    return node("ReduceMean", x, torch.tensor(dim).view(-1), keepdims=keepdim)


def _resize(node: Node, x: Tensor, size: Pair, mode: str, **options: Any) -> str:
    _only_if(mode == "bilinear" and not any(options.values()))
    return node("Resize", x, "", "", torch.tensor([*x.shape[:2], *_pair(size)]), mode="linear")


def _linear(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
    _only_if(x.ndim == 2)
    return node("Gemm", x, weight, bias, transB=1)


def _slice(node: Node, x: Tensor, index: tuple[slice, ...]) -> str:
    _only_if(isinstance(index, tuple) and all(isinstance(each, slice) for each in index))
    starts, ends, steps = torch.tensor([each.indices(n) for each, n in zip(index, x.shape, strict=False)]).T
    return node("Slice", x, starts, ends, torch.arange(len(index)), steps)


def _flatten(node: Node, x: Tensor, *dims: int, **named_dims: int) -> str:
    return node("Reshape", x, torch.tensor(x.flatten(*dims, **named_dims).shape))


def _clip(node: Node, x: Tensor, min_val: float = 0, max_val: float = 6, inplace: bool = False) -> str:
    return node("Clip", x, float(min_val), float(max_val))


def _elementwise(operator: str, **attributes: float) -> Callable[..., str]:
    return lambda node, *inputs, inplace=False: node(operator, *inputs, **attributes)


def _window(kernel: Pair, stride: Pair, padding: Pair) -> dict[str, list[int]]:
    _only_if(not isinstance(padding, str))
    return {"kernel_shape": _pair(kernel), "strides": _pair(stride), "pads": 2 * _pair(padding)}


def _pair(value: Pair) -> list[int]:
    return np.broadcast_to(value, 2).tolist()


def _only_if(supported: bool) -> None:
    if not supported:
        raise NotImplementedError


OPERATIONS: dict[Callable[..., Any], Callable[..., str]] = {
    functional.conv2d: _conv,
    functional.batch_norm: _batch_norm,
    functional.max_pool2d: _max_pool,
    functional.avg_pool2d: _average_pool,
    functional.adaptive_avg_pool2d: _global_pool,
    functional.interpolate: _resize,
    functional.linear: _linear,
    functional.hardswish: _elementwise("HardSwish"),
    functional.hardsigmoid: _elementwise("HardSigmoid", alpha=1 / 6),
    functional.silu: lambda node, x, inplace=False: node("Mul", x, node("Sigmoid", x)),
    functional.dropout: lambda node, x, **_: node("Identity", x),
    torch.cat: lambda node, tensors, dim=0: node("Concat", *tensors, axis=dim),
    torch.zeros_like: lambda node, x: node("Identity", torch.zeros_like(x)),
    Tensor.__getitem__: _slice,
    **dict.fromkeys([functional.relu, torch.relu, Tensor.relu], _elementwise("Relu")),
    **dict.fromkeys([functional.relu6, functional.hardtanh], _clip),
    **dict.fromkeys([torch.sigmoid, Tensor.sigmoid], _elementwise("Sigmoid")),
    **dict.fromkeys([torch.add, Tensor.add, Tensor.add_], _elementwise("Add")),
    **dict.fromkeys([torch.mul, Tensor.mul, Tensor.mul_], _elementwise("Mul")),
    **dict.fromkeys([torch.mean, Tensor.mean], _mean),
    **dict.fromkeys([torch.flatten, Tensor.flatten], _flatten),
}
