import errno
import os
import shutil
import unicodedata
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_nas.data import ImageFolder
from lightning_nas.data.inspection import class_counts
from lightning_nas.data.pixels.view import View
from lightning_nas.errors import UserError
from lightning_nas.task import Task
from lightning_nas.training.runner import seeded


def write(path, size=(8, 8), mode="RGB"):
    """Noise that follows from the last three steps of the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(os.fsencode("/".join(path.parts[-3:]))))
    Image.fromarray(rng.integers(256, size=(*size, 3), dtype=np.uint8)).convert(mode).save(path)
    return path


def fill(root, counts, **settings):
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            write(root / folder / f"{number}.png", **settings)
    return root


@pytest.fixture
def root(tmp_path):
    return fill(tmp_path / "my photos", {"cat": 30, "dog": 10})


def ready(*arguments, **settings):
    data = ImageFolder(*arguments, **settings)
    data.prepare_data()
    data.setup("fit")
    return data


def refusal(*arguments, **settings):
    with pytest.raises(UserError) as caught:
        ready(*arguments, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def loaders(data):
    return data.train_dataloader(), data.val_dataloader(), data.test_dataloader()


def counts(data):
    return [class_counts(loader, data.task.num_classes).tolist() for loader in loaders(data)]


def contents(data):
    """The images of each part, as bytes."""
    held = (loader.pixels.held_on(torch.device("cpu")) for loader in loaders(data))
    return [{image.tobytes() for image in pixels.numpy()} for pixels in held]


def parts_with(data, paths):
    images = {View(8, 3).read(path).tobytes() for path in paths}
    return [index for index, part in enumerate(contents(data)) if part & images]


def test_the_split_is_three_way_stratified_and_seeded(root):
    data = ready(root)
    train, val, test = contents(data)
    assert (data.task, data.class_names, data.shift, data.batch_size) == (Task(2, 3, 8), ["cat", "dog"], 1, 8)
    assert counts(data) == [[24, 8], [3, 1], [3, 1]]
    assert len(train | val | test) == 40
    assert contents(ready(root, split_seed=1))[2] != test
    assert contents(ready(root, val_images=12))[2] == test
    assert counts(ready(root, val_images=12))[1] == [9, 3]
    subset = ready(root, train_images=8)
    assert counts(subset)[0] == [6, 2]
    assert contents(subset)[1:] == [val, test]


def test_images_keep_their_labels(root):
    dogs = {View(8, 3).read(path).tobytes() for path in root.glob("dog/*")}
    data = ready(root, shift=0, flip=False)
    for images, labels in (batch for loader in loaders(data) for batch in loader):
        pixels = images.permute(0, 2, 3, 1) * torch.tensor(data.std) + torch.tensor(data.mean)
        assert [image.tobytes() in dogs for image in pixels.round().byte().numpy()] == labels.bool().tolist()


def test_only_training_images_set_the_normalisation(root):
    data = ready(root)
    pixels = np.frombuffer(b"".join(contents(data)[0]), np.uint8).reshape(-1, 3)
    assert data.mean == pytest.approx(pixels.mean(axis=0), abs=0.01)
    assert data.std == pytest.approx(pixels.std(axis=0), abs=0.01)


def test_size_and_channels_are_inferred(tmp_path):
    grey = fill(tmp_path / "grey", {"a": 3, "b": 3}, size=(12, 20), mode="L")
    Image.new("RGB", (300, 300), "grey").save(grey / "a" / "in colour.jpg")
    assert ready(grey).task == Task(2, 1, 20)
    assert ready(grey, image_size=16).task == Task(2, 1, 16)
    fill(grey, {"c": 3})
    assert ready(grey).task == Task(3, 3, 20)
    large = ready(fill(tmp_path / "large", {"a": 3, "b": 3}, size=(230, 240)))
    assert (large.task.image_size, large.shift) == (224, 28)


def test_an_untidy_folder_works(root, tmp_path, monkeypatch, caplog):
    for stray in (
        ".DS_Store",
        "cat/._0.png",
        "__MACOSX/cat/0.png",
        "cat/Thumbs.db",
        "dog/notes.txt",
        ".git/x",
    ):
        (root / stray).parent.mkdir(parents=True, exist_ok=True)
        (root / stray).write_text("not an image")
    write(root / "cover.png")
    write(root / "dog" / "2019" / "IMG.JPG", size=(40, 30), mode="CMYK")
    write(root / "dog" / "x.png").rename(root / "dog" / "download")
    (root / "dog" / "circle").symlink_to(root)
    (root / unicodedata.normalize("NFD", "été 猫")).symlink_to(fill(tmp_path, {"elsewhere": 3}) / "elsewhere")
    monkeypatch.setenv("HOME", str(tmp_path))
    data = ready("~/my photos")
    assert data.class_names == ["cat", "dog", unicodedata.normalize("NFC", "été 猫")]
    assert np.sum(counts(data), axis=0).tolist() == [30, 12, 3]
    assert "cover.png" in caplog.text


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [[8, 8], [1, 1], [1, 1]]),
        ({"Validation/a": 2, "Validation/b": 3}, [[9, 9], [2, 3], [1, 1]]),
        ({"TEST/b": 4, "val": 0}, [[9, 9], [1, 1], [0, 4]]),
        ({"valid/a": 2, "valid/b": 1, "test/a": 1}, [[10, 10], [2, 1], [1, 0]]),
    ],
)
def test_given_parts_are_kept_and_missing_ones_cut(tmp_path, given, expected):
    assert counts(ready(fill(tmp_path / "root", {"Train/a": 10, "Train/b": 10} | given))) == expected


def test_a_class_may_be_called_train(tmp_path):
    assert ready(fill(tmp_path / "root", {"bus": 3, "train": 3})).class_names == ["bus", "train"]
    assert ready(fill(tmp_path / "toys", {"test tube": 3, "toy train/old": 3})).task.num_classes == 2


@pytest.mark.parametrize(
    ("folders", "words"),
    [
        ({"a": 0}, "no images"),
        ({"a": 3}, "only the class 'a'"),
        ({".": 3}, "no class folders"),
        ({"a": 3, "b": 3, "void": 0}, "void"),
        ({"a": 3, "rare": 2}, "'rare' has too few"),
        ({"train/a": 3, "train/b": 3, "test/new": 1}, "test/new"),
        ({"train/a": 3, "train/b": 3, "val/a": 1}, "val part has no images of b"),
    ],
)
def test_a_bad_layout_is_explained(tmp_path, folders, words):
    assert words in refusal(fill(tmp_path / "root", folders))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"image_size": 2}, "image_size"),
        ({"resize": "squash"}, "stretch, pad and crop"),
        ({"value_range": (9, 1)}, "lower value first"),
        ({"background": 300}, "0 (black) to 255"),
        ({"groups": "("}, "no regular expression"),
        ({"groups": "cat/.*"}, "finds nothing in dog/0.png"),
        ({"groups": "cat|dog"}, "one group"),
        ({"root": "nowhere"}, "not a folder"),
    ],
)
def test_a_bad_setting_is_explained(root, settings, words):
    assert words in refusal(**{"root": root} | settings)


@pytest.mark.parametrize("name", ["photo.HEIC", "photo.jpg"])
def test_an_unreadable_photo_is_named(root, name):
    (root / "dog" / name).write_bytes(b"\0\0\0\x18ftypheic")
    assert str(root / "dog" / name) in refusal(root)


def test_truncated_images_are_named_together(root, home):
    paths = [write(root / "dog" / name, size=(64, 64)) for name in ("cut.jpg", "cut.png")]
    for path in paths:
        path.write_bytes(path.read_bytes()[:-500])
    message = refusal(root)
    assert all(str(path) in message for path in paths)
    assert not list(home.glob("images/*"))


@pytest.mark.parametrize("seed", range(3))
def test_groups_and_copies_stay_together(tmp_path, seed):
    root = tmp_path / "root"
    for product in range(12):
        for view in range(1 + product % 4):
            write(root / ("worn" if view == 2 else "new") / f"product{product}_{view}.png")
    shutil.copy(root / "new/product0_0.png", root / "new/product1_copy.png")
    data = ready(root, groups=r"(product\d+)_", split_seed=seed)
    for products in ["[01]", *range(2, 12)]:
        assert len(parts_with(data, root.glob(f"*/product{products}_*"))) == 1
    assert np.all(counts(data))


def test_copies_stay_together_without_groups(root):
    for path in list(root.glob("cat/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    assert sum(map(len, contents(ready(root)))) == 40


def test_a_file_in_two_classes_is_named(root, caplog):
    shutil.copy(root / "cat/3.png", root / "dog/copy.png")
    ready(root)
    assert "cat/3.png = dog/copy.png" in caplog.text


def test_a_class_that_is_a_copy_of_others_is_refused(root):
    shutil.copytree(root / "dog", root / "backup")
    assert "backup, dog are in another class too" in refusal(root)
    assert ready(root, exclude="backup").class_names == ["cat", "dog"]


def parts_by_picture(data, picture_of):
    parts = {}
    for record in data.records():
        parts.setdefault(picture_of(record["image"]), set()).add(record["part"])
    return list(parts.values())


def test_saved_again_and_resized_copies_stay_together(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(60):
        (folder := tmp_path / "root" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(rng.integers(256, size=(7, 7, 3), dtype=np.uint8)).resize((48, 40))
        picture.save(folder / f"{number}-first.png")
        picture.resize((36, 30)).save(folder / f"{number}-second.jpg", quality=80)
    parts = parts_by_picture(ready(tmp_path / "root"), lambda name: name.partition("-")[0])
    assert sorted(map(sorted, parts)) == [["test"]] * 6 + [["train"]] * 48 + [["val"]] * 6
    by_bytes = ready(tmp_path / "root", copies="identical")
    assert max(map(len, parts_by_picture(by_bytes, lambda name: name.partition("-")[0]))) == 2


def test_variants_named_by_roboflow_stay_together(tmp_path):
    for name in ("a", "b"):
        for number in range(60):
            write(tmp_path / "root" / name / f"{number // 3}_jpg.rf.{number:032x}.jpg")
    parts = parts_by_picture(ready(tmp_path / "root"), lambda name: name.partition(".rf.")[0])
    assert sorted(map(sorted, parts)) == [["test"]] * 4 + [["train"]] * 32 + [["val"]] * 4


def test_all_broken_images_are_named_at_once(root):
    names = [f"cat/{number}.png" for number in range(8)]
    for name in names:
        (root / name).write_bytes(b"broken")
    message = refusal(root)
    assert all(name in message for name in names)


def test_given_parts_cannot_leak(tmp_path, caplog):
    root = fill(tmp_path / "root", {"train/a": 4, "train/b": 4, "test/a": 1})
    copy = shutil.copy(root / "train/b/3.png", root / "test/a/copy.png")
    assert parts_with(ready(root), [copy]) == [2]
    assert "train/b/3.png" in caplog.text
    assert "test/a/0.png and train/a/0.png" in refusal(root, groups=r"\w+\.png")


def test_the_fingerprint_follows_the_images_and_not_their_place(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copy)
    seen = [ready(root).fingerprint]
    assert ready(copy, train_images=8).fingerprint == seen[0]
    for change in (
        lambda: write(copy / "cat/0.png"),
        lambda: write(copy / "cat/new.png"),
        lambda: (copy / "cat/new.png").rename(copy / "dog/new.png"),
        (copy / "cat/1.png").unlink,
    ):
        change()
        seen.append(ready(copy).fingerprint)
    assert len(set(seen)) == 5


def test_the_cache_is_reused_mended_and_replaced(root, home):
    expected, running = contents(ready(root)), ready(root)
    [cache] = home.glob("images/*.pixels")
    written = cache.stat()
    ready(root, split_seed=1)
    assert cache.stat().st_mtime_ns == written.st_mtime_ns
    write(root / "cat" / "00.png")
    cache.with_name(f".{cache.name}.1.partial").touch()
    changed = contents(ready(root))
    assert contents(running) == expected != changed
    assert list(home.glob("images/*.pixels*")) == [cache]
    for length in (5000, 10):
        for file in home.glob("images/*"):
            os.truncate(file, length)
        assert contents(ready(root)) == changed


def test_a_full_disk_is_explained(root, home, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert "No space left on device" in refusal(root)
    assert not list(home.glob("images/*"))


def batches_on(device, root):
    data = ready(root, batch_size=3)
    with seeded(0):
        return [batch for loader in loaders(data) for batch in loader.to(device).shard(1, 2)]


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_streamed_batches_equal_held_ones(root, monkeypatch, device):
    held = batches_on(device, root)
    torch.testing.assert_close(held, batches_on("cpu", root), check_device=False)
    monkeypatch.setattr("lightning_nas.data.pixels.pixel_file.CPU_BYTES", 0)
    monkeypatch.setattr("lightning_nas.data.pixels.pixel_file.GPU_SHARE", 0)
    assert ready(root).train_dataloader().pixels.held_on(torch.device(device)) is None
    torch.testing.assert_close(batches_on(device, root), held, rtol=0, atol=0)
    assert held[0][0].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("share", [0, 0.25])
def test_no_batch_waits_for_the_gpu(root, monkeypatch, share):
    monkeypatch.setattr("lightning_nas.data.pixels.pixel_file.GPU_SHARE", share)
    batches = ready(root).train_dataloader().to("cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert [images.device.type for images, _ in batches] == ["cuda"] * 4
    finally:
        torch.cuda.set_sync_debug_mode("default")
