"""Keeps the final test independent of the search."""

from collections.abc import Mapping
from typing import Any

from pytorch_lightning import LightningDataModule

from lightning_nas.data import CIFAR10, CIFAR100
from lightning_nas.engine.run_folder import RunFolder, read_stamp
from lightning_nas.engine.settings import FINGERPRINT
from lightning_nas.errors import require

HARMLESS = ("image_size", "val_images")
"""Settings that change the fingerprint, but not which images are for the test."""


def require_unseen_test_images(
    search: RunFolder, data: LightningDataModule, settings: Mapping[str, Any]
) -> None:
    """Refuse data that is not split as the search's was. `settings` are those that built `data`."""
    stamp = read_stamp(search.stamp)
    searched, config = stamp.get("identity", {}).get(FINGERPRINT), stamp.get("config", {})
    another_kind = config.get("data", type(data).__name__) != type(data).__name__
    if not searched or another_kind or isinstance(data, CIFAR10 | CIFAR100):  # their test images are fixed
        return
    former = {name: config[f"data.{name}"] for name in HARMLESS if f"data.{name}" in config}
    if any(settings.get(name) != value for name, value in former.items()):
        data = type(data)(**{**settings, **former})
        data.setup("fit")
    require(
        getattr(data, "fingerprint", None) == searched,
        f"These images, or their split, are not those of the search in {search.path}, so it may have seen "
        "what would now be test images. Restore them, or search again. If you know that it has not, give "
        f"`--config {search.config}` and --architecture in place of --run_dir.",
    )
