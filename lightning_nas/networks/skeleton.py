"""How the stem and the number of stages follow the image size, in every space.

From 13 to 40 pixels the skeleton is the benchmarks': one 3x3 convolution and three stages.
"""

from typing import NamedTuple

from torch import nn

from lightning_nas.networks.layers import conv_norm

LARGEST_STAGE = 40
"""The stem shrinks larger images to this side or less, so that cells cost about the same at any size."""
THIRD_STAGE_FROM, FOURTH_STAGE_FROM = 13, 128
INNER_STEM_WIDTH = 32
"""The most channels before the stem's last convolution, where the maps are still large."""


class StemStep(NamedTuple):
    kernel: int
    stride: int
    side: int
    """Of its output."""


def stem_steps(image_size: int) -> list[StemStep]:
    """Strides of four come first, so that no large map is ever held."""
    steps, side = [], image_size
    while side > LARGEST_STAGE:
        stride = 4 if side > 2 * LARGEST_STAGE else 2
        side = -(-side // stride)
        steps.append(StemStep(stride + 1, stride, side))
    return steps or [StemStep(3, 1, side)]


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


def stage_side(stage: int, image_size: int) -> int:
    """The height and width of a stage's feature maps."""
    return -(-stem_steps(image_size)[-1].side // 2**stage)
