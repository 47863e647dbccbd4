"""The operations that a `CellSpace` can put on an edge: the built-in ones, and the user's own."""

import pkgutil
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lightning_nas.errors import UserError, require
from lightning_nas.networks.layers import conv_norm, relu_conv_norm
from lightning_nas.networks.nats import EdgeOperation, edge_module
from lightning_nas.networks.pooling import MaxPool
from lightning_nas.networks.size import measure_size
from lightning_nas.networks.skeleton import Sides
from lightning_nas.task import Task


def _conv5x5(channels: int) -> nn.Module:
    return relu_conv_norm(channels, channels, 5)


def _separable(channels: int, kernel: int, dilation: int = 1) -> nn.Module:
    padding = dilation * (kernel // 2)
    depthwise = nn.Conv2d(channels, channels, kernel, 1, padding, dilation, groups=channels, bias=False)
    return nn.Sequential(nn.ReLU(), depthwise, *conv_norm(channels, channels, 1))


def _max_pool(channels: int) -> nn.Module:
    return MaxPool()


BUILT_IN: dict[str, EdgeOperation] = {
    "none": "none",
    "skip": "skip_connect",
    "conv1x1": "nor_conv_1x1",
    "conv3x3": "nor_conv_3x3",
    "conv5x5": _conv5x5,
    "sep_conv3x3": partial(_separable, kernel=3),
    "sep_conv5x5": partial(_separable, kernel=5),
    "dil_conv3x3": partial(_separable, kernel=3, dilation=2),
    "dil_conv5x5": partial(_separable, kernel=5, dilation=2),
    "avg_pool3x3": "avg_pool_3x3",
    "max_pool3x3": _max_pool,
}


def named_operation(entry: str | Mapping[str, Any]) -> tuple[str, EdgeOperation]:
    """Resolve a built-in name, an import path, or a mapping of `class_path`, `init_args` and `name`."""
    if isinstance(entry, str) and "." not in entry:
        require(
            entry in BUILT_IN,
            f"There is no operation {entry!r}. Choose from {', '.join(BUILT_IN)}, "
            "or give your own class as module.Class.",
        )
        return entry, BUILT_IN[entry]
    spec: Any = {"class_path": entry} if isinstance(entry, str) else entry
    require(
        isinstance(spec, Mapping)
        and {"class_path"} <= spec.keys() <= {"class_path", "init_args", "name"}
        and isinstance(spec.get("init_args") or {}, Mapping),
        f"The operation {entry!r} is not understood. Write a name, module.Class, "
        "or {class_path: module.Class, init_args: {ARGUMENT: VALUE}, name: NAME}.",
    )
    path = str(spec["class_path"])
    name = str(spec.get("name") or path.rpartition(".")[2])
    require(
        re.fullmatch(r"\w+", name, re.ASCII) and name not in BUILT_IN,
        f"{path} cannot be called {name!r}. Give it a `name` of letters, digits and underscores "
        "that no built-in operation has.",
    )
    try:
        return name, partial(pkgutil.resolve_name(path), **spec.get("init_args") or {})
    except Exception as error:
        raise UserError(
            f"The operation {path} cannot be imported ({type(error).__name__}: {error}). Give a class as "
            "module.Class, from a module that is installed or in the current folder."
        ) from error


def measure_operation(name: str, operation: EdgeOperation, channels: int, sides: Sides) -> tuple[int, int]:
    """Its parameters and multiply-adds on such a feature map."""
    with torch.random.fork_rng(devices=[]):
        module = checked_module(name, operation, channels, sides)
        return measure_size(module, Task.from_shape(1, channels, *sides))


@torch.no_grad()
def checked_module(name: str, operation: EdgeOperation, channels: int, sides: Sides) -> nn.Module:
    """The operation's module for such a feature map, or a `UserError` if no cell can hold it."""
    if name == "none":
        return nn.Identity()
    with torch.random.fork_rng(devices=[]):
        given = torch.randn(2, channels, *sides)
        passed = given.clone()
        try:
            module = edge_module(operation, channels, channels)
            output = module.eval()(passed)
        except Exception as error:
            raise UserError(
                f"The operation {name} fails on {channels} channels of {sides[0]}x{sides[1]} pixels "
                f"({type(error).__name__}: {error}). It must be an nn.Module that takes the number of "
                "channels as its first argument, then its init_args."
            ) from error
        result = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        require(
            result == given.shape,
            f"The operation {name} turns a tensor of shape {tuple(given.shape)} into {result}. "
            "A cell adds its edges up, so keep the channels, and pad to keep the height and width.",
        )
        require(
            torch.equal(passed, given),
            f"The operation {name} overwrites its input, which other edges read too. "
            "Make its first step one that is not in place.",
        )
        return module
