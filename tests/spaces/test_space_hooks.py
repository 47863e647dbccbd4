"""A space's own input size, first weights and scaling, from the search to the ONNX file."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import run, write_config
from PIL import Image
from pytorch_lightning import LightningDataModule
from torch import nn
from torch.utils.data import TensorDataset

import lightning_nas
from lightning_nas.errors import UserError
from lightning_nas.networks.resizing import at_resolution
from lightning_nas.spaces import CellSpace, ChoiceSpace, Fidelity, NatsSize, NatsTopology
from lightning_nas.task import Task
from lightning_nas.training.candidate_factory import CandidateFactory
from lightning_nas.training.recipe import Recipe


class Inheriting(ChoiceSpace):
    """Its frozen head already tells dark images from bright ones, and fits one resolution only."""

    def __init__(self):
        super().__init__({"side": [5, 6]})

    def input_size(self, architecture, task):
        return self.chosen(architecture.genes)["side"]

    def network(self, chosen, task):
        head = nn.Linear(task.channels * task.image_size**2, task.num_classes, bias=False)
        return nn.Sequential(nn.Flatten(), head.requires_grad_(False), nn.PReLU())

    def load_weights(self, network, architecture, batches):
        assert next(iter(batches))[0].shape[1:] == (1, 12, 12)
        network[1].weight.copy_(torch.tensor([[1.0], [-1.0]]))


class Layers(ChoiceSpace):
    def __init__(self):
        super().__init__({"kernel": [1, 3]})
        self.width, self.cells_per_stage = 6, 4

    def network(self, chosen, task):
        return nn.Sequential(*(nn.Conv2d(self.width, self.width, 1) for _ in range(self.cells_per_stage)))


def test_an_own_input_size_and_weights_reach_the_onnx_file(workspace, monkeypatch):
    rng = np.random.default_rng(0)
    for name, level in {"bright": 160, "dark": 0}.items():
        (workspace / "images" / name).mkdir(parents=True)
        for index in range(20):
            pixels = (rng.integers(90, size=(12, 12)) + level).astype(np.uint8)
            Image.fromarray(pixels).save(f"images/{name}/{index}.png")
    model = {
        "space": "test_space_hooks.Inheriting",
        "searcher": "RandomSearch",
        "evaluator": {"class_path": "Training", "init_args": {"epochs": 1}},
        "budget": {"evaluations": 1},
        "limits": {"flops": 2 * 5 * 5},
    }
    data = {"class_path": "ImageFolder", "init_args": {"root": "images", "batch_size": 8}}
    config = write_config(workspace, model=model, data=data, trainer={"accelerator": "cpu", "devices": 1})
    run("fit", "--config", config, "--run_dir", "run")
    best = json.loads((workspace / "run/best.json").read_text())
    assert (best["architecture"], best["fitness"]) == ("side=5", 1)

    run("retrain", "--run_dir", "run", "--epochs", 1)
    result = json.loads((workspace / "run/retrain/result.json").read_text())
    assert (result["params"], result["flops"], result["test"]["accuracy"]) == (51, 50, 1)

    monkeypatch.setattr(Inheriting, "load_weights", None)  # A model file needs no other weights.
    loaded = lightning_nas.load("run/retrain/model.pt", Inheriting())
    assert loaded.network[-1][1].weight.tolist() == [[1] * 25, [-1] * 25]
    images = torch.randint(256, (3, 17, 9, 1), dtype=torch.uint8)
    [exported] = onnxruntime.InferenceSession("run/retrain/model.onnx").run(None, {"images": images.numpy()})
    np.testing.assert_allclose(exported, loaded(images).detach(), atol=1e-4)


def test_weights_reach_a_network_that_is_resized_twice():
    images = TensorDataset(torch.randn(8, 1, 12, 12), torch.arange(8) % 2)
    data, space = LightningDataModule.from_datasets(images, images, batch_size=4), Inheriting()
    factory = CandidateFactory(space, data, Recipe(), Fidelity(image_size=8))
    candidate = factory.build(space.parse("side=6"), steps=1)
    assert candidate(torch.ones(2, 1, 12, 12)).tolist() == [pytest.approx([36, -9])] * 2


@pytest.mark.parametrize(
    ("sides", "size", "expected"),
    [((32, 32), 16, (16, 16)), ((33, 33), 16, (16, 16)), ((8, 8), 12, (12, 12)), ((7, 25), 10, (3, 10))],
)
def test_resizing_keeps_the_shape_and_the_brightness(sides, size, expected):
    tasks = []
    network = at_resolution(
        lambda task: tasks.append(task) or nn.Identity(), Task.from_shape(2, 1, *sides), size
    )
    torch.testing.assert_close(network(torch.ones(1, 1, *sides)), torch.ones(1, 1, *expected))
    assert tasks == [Task.from_shape(2, 1, *expected)]


def test_an_own_space_is_scaled_by_its_attributes_and_stays_as_it_was():
    space = Layers()
    architecture = space.parse("kernel=1")
    small = space.network_builder(Fidelity(width=2, cells_per_stage=1))(architecture, Task())
    assert [layer.out_channels for layer in small] == [2]
    assert [layer.out_channels for layer in space.build_for(architecture, Task())] == [6] * 4


@pytest.mark.parametrize("kind", [NatsTopology, CellSpace])
def test_a_scaled_network_is_that_of_a_smaller_space(kind):
    space = kind()
    architecture = space.architecture(np.full(6, 3))
    scaled = space.network_builder(Fidelity(width=4, cells_per_stage=2))(architecture, Task())
    assert str(scaled) == str(kind(width=4, cells_per_stage=2).build_for(architecture, Task()))


def test_a_space_without_a_width_refuses_one():
    with pytest.raises(UserError, match="NatsSize has no width"):
        NatsSize().network_builder(Fidelity(width=8))
