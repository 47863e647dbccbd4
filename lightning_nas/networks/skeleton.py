"""How the stem and the number of stages follow the image size, in every space.

From 13 to 40 pixels the skeleton is the benchmarks': one 3x3 convolution and three stages.
"""

import math
from typing import NamedTuple

from torch import nn

from lightning_nas.networks.layers import conv_norm
from lightning_nas.task import Task

Sides = tuple[int, int]
"""The height and width of a feature map."""

LARGEST_STAGE = 40
"""The stem shrinks larger images to this side or less, so that cells cost about the same at any size."""
THIRD_STAGE_FROM, FOURTH_STAGE_FROM = 13, 128
INNER_STEM_WIDTH = 32
"""The most channels before the stem's last convolution, where the maps are still large."""


class StemStep(NamedTuple):
    kernel: int
    stride: int


def stem_steps(image_size: int) -> list[StemStep]:
    """Strides of four come first, so that no large map is ever held."""
    steps, side = [], image_size
    while side > LARGEST_STAGE:
        stride = 4 if side > 2 * LARGEST_STAGE else 2
        side = -(-side // stride)
        steps.append(StemStep(stride + 1, stride))
    return steps or [StemStep(3, 1)]


def stem(in_channels: int, width: int, image_size: int) -> list[nn.Module]:
    """Layers that end in a batch norm of `width` channels."""
    *inner, last = stem_steps(image_size)
    layers: list[nn.Module] = []
    inner_width = min(width, INNER_STEM_WIDTH)
    for step in inner:
        layers += [*conv_norm(in_channels, inner_width, step.kernel, step.stride), nn.ReLU(inplace=True)]
        in_channels = inner_width
    return [*layers, *conv_norm(in_channels, width, last.kernel, last.stride)]


def stage_widths(width: int, image_size: int) -> list[int]:
    """Each stage doubles the channels and halves the side."""
    stages = 2 + (image_size >= THIRD_STAGE_FROM) + (image_size >= FOURTH_STAGE_FROM)
    return [width * 2**stage for stage in range(stages)]


def stage_sides(stage: int, task: Task) -> Sides:
    stem_stride = math.prod(step.stride for step in stem_steps(task.image_size))
    return sides_after(stem_stride * 2**stage, task)


def sides_after(stride: int, task: Task) -> Sides:
    """What is left of an image after layers with this stride in all. Each of them rounds up."""
    _, height, width = task.input_shape
    return math.ceil(height / stride), math.ceil(width / stride)
