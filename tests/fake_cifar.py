"""Small stand-ins for CIFAR-10 and CIFAR-100, in the official binary layouts."""

from pathlib import Path

import numpy as np

BATCH_NAMES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def write_fake_cifar10(root, images_per_file=200):
    """Noise over a colour for each class, which a network learns in a few steps. Returns `root`."""
    folder = Path(root) / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    colours = np.array([(r, g, b) for r in (0, 90, 180) for g in (0, 180) for b in (0, 180)], dtype=np.uint8)
    even = (np.arange(len(BATCH_NAMES) * images_per_file) % 10).astype(np.uint8)
    for name, labels in zip(
        BATCH_NAMES, rng.permuted(even.reshape(-1, images_per_file), axis=1), strict=True
    ):
        noise = rng.integers(1, 76, size=(images_per_file, 3, 32 * 32), dtype=np.uint8)
        pixels = (colours[labels, :, None] + noise).reshape(images_per_file, -1)
        np.column_stack([labels, pixels]).tofile(folder / f"{name}.bin")
    return Path(root)


def write_fake_cifar100(root):
    """Noise: three training images and one test image of each class. Returns `root`."""
    folder = Path(root) / "cifar-100-binary"
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name, count in (("train", 300), ("test", 100)):
        fine = rng.permutation(count) % 100
        records = np.column_stack([fine // 5, fine, rng.integers(256, size=(count, 3 * 32 * 32))])
        records.astype(np.uint8).tofile(folder / f"{name}.bin")
    return Path(root)
