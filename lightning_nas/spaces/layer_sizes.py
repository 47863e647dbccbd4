"""Parameters and multiply-adds of single layers, as (..., 2) arrays that add up to a network's."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lightning_nas.networks.skeleton import (
    INNER_STEM_WIDTH,
    Sides,
    sides_after,
    stage_sides,
    stage_widths,
    stem_steps,
)
from lightning_nas.task import Task


def convolution(inputs: ArrayLike, outputs: ArrayLike, kernel: ArrayLike, sides: Sides) -> np.ndarray:
    weights = np.square(kernel) * np.multiply(inputs, outputs)
    return np.multiply.outer(weights, (1, math.prod(sides)))


def batch_norm(channels: ArrayLike) -> np.ndarray:
    return np.multiply.outer(channels, (2, 0))


def unit(inputs: ArrayLike, outputs: ArrayLike, kernel: ArrayLike, sides: Sides) -> np.ndarray:
    """A convolution with its batch norm."""
    return convolution(inputs, outputs, kernel, sides) + batch_norm(outputs)


def classifier(inputs: ArrayLike, task: Task) -> np.ndarray:
    return convolution(inputs, task.num_classes, 1, (1, 1)) + np.array([task.num_classes, 0])


def residual_reduction(inputs: ArrayLike, outputs: ArrayLike, sides: Sides) -> np.ndarray:
    """NATS-Bench's block between two stages."""
    shortcut = convolution(inputs, outputs, 1, sides)
    return unit(inputs, outputs, 3, sides) + unit(outputs, outputs, 3, sides) + shortcut


def stem(width: ArrayLike, task: Task) -> np.ndarray:
    steps = stem_steps(task.image_size)
    widths = [task.channels, *[np.minimum(width, INNER_STEM_WIDTH)] * (len(steps) - 1), width]
    sides = [sides_after(stride, task) for stride in np.cumprod([step.stride for step in steps])]
    units = [unit(widths[i], widths[i + 1], step.kernel, sides[i]) for i, step in enumerate(steps)]
    return np.sum(units, axis=0)


def stages(width: int, task: Task) -> list[tuple[int, Sides]]:
    """The channels and the sides of each stage's feature maps."""
    widths = stage_widths(width, task.image_size)
    return [(channels, stage_sides(stage, task)) for stage, channels in enumerate(widths)]
