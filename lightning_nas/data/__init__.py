"""Images to score and train on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_nas.data.cifar import CIFAR10, CIFAR100
    from lightning_nas.data.image_folder import ImageFolder
    from lightning_nas.data.images import Images
    from lightning_nas.data.inspection import (
        ClassCounts,
        class_names_of,
        make_ready,
        sample_images,
        task_of,
    )

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "ClassCounts",
    "ImageFolder",
    "Images",
    "class_names_of",
    "make_ready",
    "sample_images",
    "task_of",
]


def __getattr__(name: str) -> Any:
    """Import on first use, as `decoding` needs no Lightning. All at once, so that configs can name any."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = [import_module(f"{__name__}.{module}") for module in ("cifar", "image_folder", "inspection")]
    return next(getattr(module, name) for module in modules if hasattr(module, name))
