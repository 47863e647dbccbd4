"""Keeps the final test independent of the search."""

from collections.abc import Mapping
from typing import Any

from pytorch_lightning import LightningDataModule

from lightning_nas.data import CIFAR10, CIFAR100, Images
from lightning_nas.errors import require
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.storage.settings import FINGERPRINT
from lightning_nas.task import Task


def require_unseen_test_images(
    search: RunFolder, data: LightningDataModule, settings: Mapping[str, Any]
) -> None:
    """Refuse data that is not split as the search's was. `settings` are those that built `data`."""
    manifest = read_manifest(search.manifest)
    searched, config = manifest.get("identity", {}).get(FINGERPRINT), manifest.get("config", {})
    another_kind = config.get("data", type(data).__name__) != type(data).__name__
    if not searched or another_kind or isinstance(data, CIFAR10 | CIFAR100):  # their test images are fixed
        return
    # Neither the number of validation images nor the view decides which images are for the test.
    if (held_out := config.get("data.val_images", settings.get("val_images"))) != settings.get("val_images"):
        data = type(data)(**{**settings, "val_images": held_out})
        data.setup("fit")
    task = Task(**manifest["task"])
    present = data.fingerprint_for(task) if isinstance(data, Images) else getattr(data, "fingerprint", None)
    require(
        present == searched,
        f"These images, or their split, are not those of the search in {search.path}, so it may have seen "
        "what would now be test images. Restore them, or search again. If you know that it has not, give "
        f"`--config {search.config}` and --architecture in place of --run_dir.",
    )
