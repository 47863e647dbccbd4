"""The shape of a classification task."""

from typing import NamedTuple, Self


class Task(NamedTuple):
    """What a network must take and give. The defaults are CIFAR-10's."""

    num_classes: int = 10
    channels: int = 3
    image_size: int = 32
    """The images' longer side."""
    height: int | None = None
    width: int | None = None
    """Both are None for square images. `input_shape` has the numbers for any images."""

    @classmethod
    def from_shape(cls, num_classes: int, channels: int, height: int, width: int) -> Self:
        if height == width:
            return cls(num_classes, channels, height)
        return cls(num_classes, channels, max(height, width), height, width)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """One image's channels, height and width."""
        return self.channels, self.height or self.image_size, self.width or self.image_size
