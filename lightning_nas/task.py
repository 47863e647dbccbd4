"""The shape of a classification task."""

from typing import NamedTuple


class Task(NamedTuple):
    """What a network must take and give, in the order of `Space.build`. The defaults are CIFAR-10's."""

    num_classes: int = 10
    channels: int = 3
    image_size: int = 32
