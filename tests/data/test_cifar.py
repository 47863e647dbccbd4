import hashlib
import pickle
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
import torchvision
from fake_cifar import BATCH_NAMES, write_fake_cifar10, write_fake_cifar100
from torch.nn.functional import pad

from lightning_nas.data import CIFAR10, CIFAR100
from lightning_nas.data.batches import TrainingBatches
from lightning_nas.data.inspection import class_counts, is_uneven
from lightning_nas.data.splitting import Split
from lightning_nas.errors import UserError
from lightning_nas.training.runner import seeded

BINARY, PYTHON = "cifar-10-batches-bin", "cifar-10-batches-py"


@pytest.fixture
def root(tmp_path):
    return write_fake_cifar10(tmp_path / "binary", images_per_file=20)


@pytest.fixture
def python_root(root, tmp_path):
    folder = tmp_path / "python" / PYTHON
    folder.mkdir(parents=True)
    for name in BATCH_NAMES:
        records = np.fromfile(root / BINARY / f"{name}.bin", dtype=np.uint8).reshape(20, -1)
        (folder / name).write_bytes(pickle.dumps({"data": records[:, 1:], "labels": records[:, 0].tolist()}))
    return folder.parent


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """An empty folder, served on loopback in place of the official address."""
    folder = tmp_path / "served"
    folder.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            torchvision.datasets.CIFAR10, "url", f"http://127.0.0.1:{server.server_port}/c.tar.gz"
        )
        yield folder
        server.shutdown()


def ready(*arguments, **settings):
    data = CIFAR10(*arguments, **settings)
    data.prepare_data()
    data.setup("fit")
    return data


def images_of(batches):
    return torch.cat([images for images, _ in batches])


def distinct(images):
    return {image.numpy().tobytes() for image in images}


def refusal(*arguments, **settings):
    with pytest.raises(UserError) as caught:
        ready(*arguments, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_both_layouts_are_found_from_the_parent_or_the_folder(root, python_root, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    expected = list(ready(root).val_dataloader())
    renamed = shutil.copytree(root / BINARY, root.parent / "renamed")
    for place in (root / BINARY, python_root, python_root / PYTHON, "~/binary", renamed):
        torch.testing.assert_close(list(ready(place).val_dataloader()), expected)


def test_pixels_and_labels_are_read_in_the_official_order(root):
    records = np.fromfile(root / BINARY / "test_batch.bin", dtype=np.uint8).reshape(20, -1)
    [(images, labels)] = ready(root).test_dataloader()
    assert labels.tolist() == records[:, 0].tolist()
    assert images[7, 2, 5, 9].item() == pytest.approx((records[7, 1 + 2 * 1024 + 5 * 32 + 9] - 113.9) / 66.7)


def test_validation_images_are_held_out(root):
    data = ready(root, batch_size=10, shift=0, flip=False)
    training, validation = (
        distinct(images_of(data.train_dataloader())),
        distinct(images_of(data.val_dataloader())),
    )
    assert (len(training), len(validation), len(training | validation)) == (90, 10, 100)
    assert distinct(data.sample_images(90, seed=0)) == training
    assert distinct(images_of(ready(root, train_images=30).val_dataloader())) == validation
    assert distinct(images_of(ready(root, split_seed=1).val_dataloader())) != validation


def test_subsets_are_stratified(root):
    data = ready(root, train_images=35, val_images=20)
    assert class_counts(data.val_dataloader(), 10).tolist() == [2] * 10
    assert sorted(class_counts(data.train_dataloader(), 10).tolist()) == [3] * 5 + [4] * 5
    assert not is_uneven(class_counts(data.train_dataloader(), 10))
    assert data.fingerprint == ready(root, val_images=20).fingerprint != ready(root).fingerprint


def test_a_subclass_gives_its_own_split(root):
    class Halves(CIFAR10):
        def split(self, catalogue):
            return Split(np.arange(50), np.arange(50, 100), np.arange(100, 120))

    data = Halves(root)
    pixels, _ = data.read("train")
    assert distinct(data.val_dataloader().pixels) == distinct(torch.from_numpy(pixels[50:]))


def test_cifar100_is_read_from_both_layouts(tmp_path):
    binary = write_fake_cifar100(tmp_path / "binary") / "cifar-100-binary"
    (python := tmp_path / "python" / "cifar-100-python").mkdir(parents=True)
    for name in ("train", "test"):
        records = np.fromfile(binary / f"{name}.bin", dtype=np.uint8).reshape(-1, 3074)
        (python / name).write_bytes(
            pickle.dumps({"data": records[:, 2:], "fine_labels": records[:, 1].tolist()})
        )
    data, other = CIFAR100(binary.parent), CIFAR100(python.parent)
    assert data.test_dataloader().labels.tolist() == records[:, 1].tolist()
    assert class_counts(other.val_dataloader(), 100).tolist() == [1] * 100
    assert data.fingerprint == other.fingerprint
    assert data.class_names[::99] == ["apple", "worm"]


@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 8), (4, 64), (11, 4)])
def test_ranks_share_out_the_images(root, world_size, batch_size):
    data = ready(root, batch_size=batch_size, shift=0, flip=False)
    epochs, validated = [], []
    for rank in range(world_size):
        with seeded(0):
            epochs.append(list(shard := data.train_dataloader().shard(rank, world_size)))
        assert len(epochs[-1]) == len(shard)
        validated += data.val_dataloader().shard(rank, world_size)
    assert len({tuple(len(labels) for _, labels in epoch) for epoch in epochs}) == 1
    trained = torch.cat([images_of(epoch) for epoch in epochs])
    assert len(distinct(trained)) == len(trained) >= 80
    assert len(images_of(validated)) == 10
    assert distinct(images_of(validated)) == distinct(images_of(data.val_dataloader()))


def test_samples_follow_their_seed(root):
    data = ready(root)
    assert torch.equal(data.sample_images(8, seed=1), ready(root).sample_images(8, seed=1))
    assert not torch.equal(data.sample_images(8, seed=1), data.sample_images(8, seed=2))


def test_epochs_differ_and_repeat_under_a_seed(root):
    batches = ready(root, batch_size=16).train_dataloader()
    with seeded(0):
        first, second = images_of(batches), images_of(batches)
    with seeded(0):
        assert torch.equal(images_of(batches), first)
    assert not torch.equal(first, second)
    assert len(first) == 16 * len(batches) == 80


def test_augmentation_gives_every_shift_and_flip_of_the_labelled_image():
    count = 400
    with seeded(0):
        pixels = torch.randint(1, 256, (count, 5, 6, 2), dtype=torch.uint8)
        batches = TrainingBatches(pixels, torch.arange(count), torch.zeros(2), torch.ones(2), 512, 1, True)
        [(images, labels)] = batches
    padded = pad(pixels[labels].permute(0, 3, 1, 2), (1, 1, 1, 1))
    crops = [padded[..., top : top + 5, left : left + 6] for top in range(3) for left in range(3)]
    matches = (torch.stack(crops + [crop.flip(3) for crop in crops]) == images).flatten(2).all(dim=2)
    assert matches.any(dim=0).all()
    assert matches.any(dim=1).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 0},
        {"train_images": 95},
        {"val_images": 100},
        {"val_images": 0},
        {"shift": -1},
        {"shift": 32},
    ],
)
def test_a_bad_setting_is_named(root, settings):
    assert next(iter(settings)) in refusal(root, **settings)


def test_a_mistyped_root_is_refused_and_not_created(tmp_path):
    assert "is not a folder" in refusal(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(path.read_bytes()[: 3073 * 5]),
        lambda path: path.write_bytes(b"\xff" + path.read_bytes()[1:]),
    ],
)
def test_a_damaged_file_is_named(root, python_root, damage):
    for path in (root / BINARY / "data_batch_2.bin", python_root / PYTHON / "data_batch_2"):
        damage(path)
        assert str(path) in refusal(path.parent.parent)


def test_a_pickle_cannot_run_code(python_root, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (python_root / PYTHON / "data_batch_1").write_bytes(pickle.dumps(Touch()))
    assert "not plain data" in refusal(python_root)
    assert not (tmp_path / "touched").exists()


def test_downloads_once_into_the_home_folder(python_root, served, home, monkeypatch):
    archive = Path(shutil.make_archive(served / "c", "gztar", python_root))
    monkeypatch.setattr(
        torchvision.datasets.CIFAR10, "tgz_md5", hashlib.md5(archive.read_bytes()).hexdigest()
    )
    downloaded = images_of(ready().val_dataloader())
    assert torch.equal(downloaded, images_of(ready(python_root).val_dataloader()))
    for used in (archive, *home.glob("*.tar.gz")):
        used.unlink()
    assert torch.equal(images_of(ready().val_dataloader()), downloaded)


def test_a_failed_download_leaves_no_copy(python_root, served, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    assert "404" in refusal(empty)
    shutil.make_archive(served / "c", "gztar", python_root)  # Not the official checksum.
    assert "could not be downloaded" in refusal(empty)
    assert not [path for path in empty.iterdir() if path.is_dir()]


def test_the_real_images_are_normalised(real_cifar10):
    data = ready(real_cifar10)
    images = images_of(data.val_dataloader())
    assert (len(data.train_dataloader().labels), len(images)) == (45_000, 5_000)
    assert class_counts(data.val_dataloader(), 10).tolist() == [500] * 10
    assert images.mean(dim=(0, 2, 3)).tolist() == pytest.approx([0, 0, 0], abs=0.03)
    assert images.std(dim=(0, 2, 3)).tolist() == pytest.approx([1, 1, 1], abs=0.03)
