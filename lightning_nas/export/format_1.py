"""Models of format 1, which were trained on the central square of each image and must go on seeing that."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import interpolate

from lightning_nas.data.pixels.decoding import opened
from lightning_nas.export.classifier import Classifier

WHITE_OF_DEEP_MODE = {"I": 65535, "F": 1}


class Format1Classifier(Classifier):
    def read(self, path: str | Path) -> np.ndarray:
        size, channels = self.task.image_size, self.task.channels
        with opened(path) as file:
            file.draft(None, (size, size))
            ImageOps.exif_transpose(file, in_place=True)
            image = _on_white(_eight_bit(file)).convert("L" if channels == 1 else "RGB")
            image = ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)
        return np.array(image).reshape(size, size, channels)

    def resized(self, images: Tensor) -> Tensor:
        side = torch.sym_min(images.shape[1], images.shape[2])
        for dim in (1, 2):  # by index, because slices of unknown length do not export
            margin = (images.shape[dim] - side) // 2
            images = images.index_select(dim, torch.arange(side, device=images.device) + margin)
        size = self.task.image_size
        return interpolate(images.permute(0, 3, 1, 2).float(), (size, size), mode="bilinear", antialias=True)


def _eight_bit(image: Image.Image) -> Image.Image:
    white = WHITE_OF_DEEP_MODE.get(image.mode.partition(";")[0])
    if white is None:
        return image
    values = np.asarray(image, dtype=np.float32)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values are not between 0 and {white}")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
