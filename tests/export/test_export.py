"""`predict`, the ONNX file and the training see the same pixels."""

import json
import re
from dataclasses import asdict

import imagecodecs
import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT
from pictures import KINDS, write_classes, write_picture
from torch import nn

from lightning_nas.data import ImageFolder
from lightning_nas.data.pixels.view import View
from lightning_nas.export.classifier import Classifier
from lightning_nas.export.onnx_file import write_onnx
from lightning_nas.export.resizing import resized
from lightning_nas.task import Task


def linear_model(view):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(view.channels * view.size**2, 2))
    scale = [60.0] * view.channels
    return Classifier(network, Task(2, view.channels, view.size), ["a", "b"], scale, scale, view).eval()


def manual():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-images.md").read_text(), re.DOTALL)
    return next(block for block in blocks if "onnxruntime" in block)


def manual_reader(view):
    """The manual's `read`, without the model around it."""
    code, names = manual(), {"view": json.loads(json.dumps(asdict(view)))}
    exec(code[: code.index("session =")] + code[code.index("READERS") : code.index("[probabilities]")], names)
    return names["read"]


def assert_nearly_equal(pixels, expected):
    """A value that is half way between two levels may be rounded either way."""
    differences = np.abs(pixels[0].permute(1, 2, 0).numpy() - expected)
    assert differences.max() <= 1
    assert differences.mean() < 0.05


@pytest.mark.parametrize("resize", ["stretch", "pad", "crop"])
def test_both_resizers_agree(resize):
    rng = np.random.default_rng(0)
    for _ in range(30):
        view = View(int(rng.integers(8, 40)), int(rng.integers(1, 6)), resize, background=99)
        pixels = rng.integers(256, size=(*rng.integers(1, 150, size=2), view.channels), dtype=np.uint8)
        assert_nearly_equal(resized(torch.from_numpy(pixels[None]), view), view.of(pixels))


@pytest.mark.parametrize("kind", KINDS)
def test_the_manual_reads_files_as_the_training_does(tmp_path, kind):
    data = ImageFolder(write_classes(tmp_path / "root", kind, count=4), image_size=16, flip=False)
    data.setup()
    read, trained_on = (
        manual_reader(data.view),
        {each.tobytes() for each in torch.cat(data.examples(9)).numpy()},
    )
    seen = {path: linear_model(data.view).read(path) for path in tmp_path.glob("root/*/*")}
    assert trained_on < {pixels.tobytes() for pixels in seen.values()}
    for path, pixels in seen.items():
        assert_nearly_equal(resized(torch.tensor(read(path)[None]), data.view), pixels)


@pytest.mark.parametrize("bands", [2, 3, 4])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_manual_reads_deep_colour_and_opacity_into_any_picture(tmp_path, bands, channels):
    values = np.random.default_rng(0).integers(65536, size=(8, 8, bands), dtype=np.uint16)
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    view = View(8, channels, value_range=[[9000, 50_000]])
    assert np.array_equal(manual_reader(view)(path), view.read(path))


@pytest.mark.parametrize("resize", ["stretch", "pad", "crop"])
def test_the_manual_gives_the_probabilities_of_predict(workspace, resize):
    model = linear_model(View(12, 3, resize))
    write_onnx(model, path := workspace / "runs/photos/retrain/model.onnx")
    assert "Resize" not in {node.op_type for node in onnx.load(path).graph.node}
    for kind in ("large", "wide", "tall", "sixteen bits", "black glyphs"):
        file, names = write_picture(workspace / "new", kind, 0, 0), {}
        exec(manual().replace("new/1.jpg", file.name), names)
        expected = model(torch.from_numpy(model.read(file)[None]))
        np.testing.assert_allclose(names["probabilities"], expected.detach(), atol=1e-3)
        assert model.predict(file) == ["ab"[names["probabilities"].argmax()]]
