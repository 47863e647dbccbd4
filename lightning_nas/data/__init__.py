"""Images to score and train on."""

from lightning_nas.data.cifar import CIFAR10
from lightning_nas.data.in_memory import InMemoryImages
from lightning_nas.data.inspection import sample_images, task_of

__all__ = ["CIFAR10", "InMemoryImages", "sample_images", "task_of"]
