"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), from either official layout or by download."""

import zlib
from abc import abstractmethod
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import torch

from lightning_nas.data.cifar_layouts import CIFAR10_LAYOUT, CIFAR100_LAYOUT, Layout
from lightning_nas.data.images import Images
from lightning_nas.data.pixels.view import View
from lightning_nas.data.splitting import TEST, TRAIN, Catalogue
from lightning_nas.errors import UserError, require
from lightning_nas.storage import files
from lightning_nas.task import Task


class _Cifar(Images):
    """Validated on images held out of the official training set, and tested on the official test set.

    Args:
        root: A folder that holds the unpacked python or binary version, that version's own folder, or an
            existing folder to download into. By default LIGHTNING_NAS_HOME, or else the cache folder.
        batch_size: Images in a training step.
        shift: Move each training image by up to this many pixels, filling with black.
        flip: Mirror half of the training images.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        batch_size: int = 128,
        shift: int = 4,
        flip: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, shift=shift, flip=flip, **kwargs)
        self.root = root
        self.view = View(size=32, channels=3, flip=flip)
        self.class_names = list(self.layout.class_names)

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    def prepare_data(self) -> None:
        if self.layout.find(self._root_folder()) is None:
            self._download(self._root_folder())

    def read(self, part: Literal["train", "test"]) -> tuple[np.ndarray, np.ndarray]:
        """An official set's bytes as (image, row, column, channel), and its labels."""
        root = self._root_folder()
        folder = self.layout.find(root)
        if folder is None:
            raise UserError(f"There is no {self.layout.name} in {root}. prepare_data() downloads it.")
        return self.layout.read(folder, part)

    def catalogue(self) -> Catalogue:
        """The official training images in their official order, then the test images."""
        pixel_sets, label_sets = zip(self.read("train"), self.read("test"), strict=True)
        labels = np.concatenate(label_sets)
        self._pixels = np.concatenate(pixel_sets, out=np.empty((len(labels), 32, 32, 3), np.uint8))
        parts = np.repeat([TRAIN, TEST], list(map(len, label_sets)))
        checksums = np.array([zlib.crc32(image.data) for image in self._pixels])
        return Catalogue(labels, parts, np.arange(len(labels)), checksums)

    def decode(self, training: np.ndarray, labels: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(vars(self).pop("_pixels"))  # The parts take copies, so these can go.

    def _root_folder(self) -> Path:
        if self.root is None:
            return files.home()
        root = Path(self.root).expanduser()
        require(
            root.is_dir(),
            f"The {self.layout.name} root {root} is not a folder. Name the folder that holds "
            f"{' or '.join(self.layout.folders)}, create this one to download into it, or leave root out to "
            f"use {files.home()}.",
        )
        return root

    def _download(self, root: Path) -> None:
        # torchvision's own classes would go on to unpickle the batches without restriction.
        from torchvision import datasets
        from torchvision.datasets.utils import download_and_extract_archive

        official = getattr(datasets, self.layout.name.replace("-", ""))
        try:
            root.mkdir(parents=True, exist_ok=True)
            # Unpacked aside and moved into place, so that an interruption leaves no half copy.
            with TemporaryDirectory(dir=root) as scratch:
                download_and_extract_archive(official.url, root, scratch, official.filename, official.tgz_md5)
                Path(scratch, official.base_folder).rename(root / official.base_folder)
        except (OSError, HTTPException, RuntimeError) as error:
            raise UserError(
                f"{self.layout.name} could not be downloaded into {root}: {str(error).rstrip('.')}. Try "
                f"again, put {official.url} in that folder yourself, or set the data's root to a copy."
            ) from error


class CIFAR10(_Cifar):
    """CIFAR-10: 60,000 images of 32 pixels in 10 classes."""

    layout = CIFAR10_LAYOUT
    task = Task(num_classes=10, channels=3, image_size=32)
    mean = (125.3, 123.0, 113.9)
    std = (63.0, 62.1, 66.7)


class CIFAR100(_Cifar):
    """CIFAR-100: 60,000 images of 32 pixels in 100 classes."""

    layout = CIFAR100_LAYOUT
    task = Task(num_classes=100, channels=3, image_size=32)
    mean = (129.3, 124.1, 112.4)
    std = (68.2, 65.4, 70.4)
