"""The shape of a classification task."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """What a network must take and give. The defaults are CIFAR-10's."""

    num_classes: int = 10
    channels: int = 3
    image_size: int = 32
