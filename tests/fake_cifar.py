"""A small stand-in for CIFAR-10, in the official binary layout."""

from pathlib import Path

import numpy as np

BATCH_NAMES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def write_fake_cifar10(root, images_per_file=200):
    """Noise over a colour for each class, which a network learns in a few steps. Returns `root`."""
    folder = Path(root) / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    colours = np.array([(r, g, b) for r in (0, 90, 180) for g in (0, 180) for b in (0, 180)], dtype=np.uint8)
    for name in BATCH_NAMES:
        labels = rng.integers(10, size=images_per_file, dtype=np.uint8)
        noise = rng.integers(1, 76, size=(images_per_file, 3, 32 * 32), dtype=np.uint8)
        pixels = (colours[labels, :, None] + noise).reshape(images_per_file, -1)
        np.column_stack([labels, pixels]).tofile(folder / f"{name}.bin")
    return Path(root)
