"""Networks that work at another resolution than the images that they are given."""

from collections.abc import Callable

from torch import nn

from lightning_nas.task import Task


class Resized(nn.Sequential):
    """Layers that resize the images, and last the network."""


def at_resolution(build: Callable[[Task], nn.Module], task: Task, image_size: int) -> nn.Module:
    """A network for `task` that is built for images with this longer side, and resizes its input to that."""
    if image_size == task.image_size:
        return build(task)
    channels, *sides = task.input_shape
    height, width = (max(round(side * image_size / task.image_size), 1) for side in sides)
    # Averaging first limits aliasing. Runtimes disagree on ONNX's antialiased Resize, but not on these two.
    factor = max(task.image_size // image_size, 1)
    layers: list[nn.Module] = [nn.AvgPool2d(factor, ceil_mode=True)] if factor > 1 else []
    if sides != [factor * height, factor * width]:
        layers.append(nn.Upsample((height, width), mode="bilinear"))
    return Resized(*layers, build(Task.from_shape(task.num_classes, channels, height, width)))


def without_resizing(network: nn.Module) -> nn.Module:
    return without_resizing(network[-1]) if isinstance(network, Resized) else network
