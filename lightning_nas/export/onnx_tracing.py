"""A bare network in ONNX, quickly enough for every candidate of a search.

The exporter that writes model.onnx takes seconds, and meanwhile patches torch under every other thread.
"""

import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lightning_nas.export.onnx_operations import OPERATIONS

INPUT = "image"
OPSET = 18
Weights = dict[str, np.ndarray]
"""Kept outside the model, since copying them in and out takes longer than all the rest."""


def network_as_onnx(network: nn.Module, image: Tensor) -> tuple[bytes, Weights]:
    """The model for this shape of image, and its external weights. The network must be in eval mode."""
    with torch.no_grad(), _Tracer(traced := image.clone()) as tracer:
        output = network(traced)
    if tracer.complete:
        return tracer.model(output)
    with warnings.catch_warnings(action="ignore"), BytesIO() as file:
        torch.onnx.export(network, (image,), file, input_names=[INPUT], opset_version=OPSET, dynamo=False)  # type: ignore[arg-type]
        return file.getvalue(), {}


class _Tracer(TorchFunctionMode):
    """Notes a node for each torch function that this thread applies to the image, or to what came of it."""

    def __init__(self, image: Tensor) -> None:
        self.complete = True
        """False once the network has done something that `OPERATIONS` lacks."""
        self._input = helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, image.shape)
        self._names = {image: INPUT}  # tensors hash by identity
        self._constants: dict[str, Tensor] = {}
        self._nodes: list[onnx.NodeProto] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        computes = _tensors(result) or function is Tensor.__setitem__
        if computes and any(tensor in self._names for tensor in _tensors([args, [*kwargs.values()]])):
            try:
                self._names[result] = OPERATIONS[function](self._node, *args, **kwargs)
            except (KeyError, TypeError, NotImplementedError):  # the function, or one of its options
                self.complete = False
        return result

    def model(self, output: Tensor) -> tuple[bytes, Weights]:
        """Without the nodes that the output does not depend on, which exporters drop too."""
        result = self._node("Identity", output)
        needed, nodes = {result}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        constants = {name: each.detach().numpy() for name, each in self._constants.items() if name in needed}
        weights = {name: np.ascontiguousarray(array) for name, array in constants.items() if array.ndim > 1}
        initializers = [
            _external(name, array) if name in weights else numpy_helper.from_array(array, name)
            for name, array in constants.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(result)]
        graph = helper.make_graph(nodes[::-1], "network", [self._input], outputs, initializers)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
        return model.SerializeToString(), weights

    def _node(self, operator: str, *inputs: Tensor | float | str | None, **attributes: Any) -> str:
        names, output = [self._name(each) for each in inputs if each is not None], f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _name(self, value: Tensor | float | str) -> str:
        if isinstance(value, str):
            return value
        tensor = value if isinstance(value, Tensor) else torch.tensor(float(value))
        if tensor in self._names:
            return self._names[tensor]
        self._constants[name := f"constant{id(tensor)}"] = tensor
        return name


def _external(name: str, array: np.ndarray) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=name,
        dims=array.shape,
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[{"key": "location", "value": "memory"}],
    )


def _tensors(value: object) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, Tensor) else []
