"""What only a GPU can show."""

import copy
import json

import numpy as np
import pytest
import torch
from fake_cifar import write_fake_cifar10
from helpers import outcomes, run

from lightning_nas import load, naswt
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.data import CIFAR10
from lightning_nas.evaluators import Training
from lightning_nas.spaces import NasBench101, NatsTopology
from lightning_nas.task import Task
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import seeded

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NATS = "|nor_conv_3x3~0|+|avg_pool_3x3~0|skip_connect~1|+|skip_connect~0|nor_conv_1x1~1|avg_pool_3x3~2|"
CELLS = [
    (NatsTopology(cells_per_stage=1), NATS),
    (NasBench101(16, cells_per_stage=1), "maxpool3x3,conv3x3,conv1x1:0-1,0-3,1-2,1-4,2-4,3-4"),
]
both_spaces = pytest.mark.parametrize(("space", "text"), CELLS, ids=["nats", "nasbench101"])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_fake_cifar10(tmp_path_factory.mktemp("cifar"))


def weights(module):
    return torch.cat([tensor.flatten().double().cpu() for tensor in module.state_dict().values()])


@both_spaces
def test_gradients_and_naswt_equal_the_cpus(space, text):
    with seeded(0):
        network = space.build(space.parse(text)).double().to(memory_format=torch.channels_last)
        images = torch.randn(16, 3, 32, 32).double().to(memory_format=torch.channels_last)
    twin = copy.deepcopy(network).cuda()
    network(images).square().sum().backward()
    twin(images.cuda()).square().sum().backward()
    torch.testing.assert_close(next(twin.parameters()).grad.cpu(), next(network.parameters()).grad)
    assert naswt(twin, images.cuda()) == pytest.approx(naswt(network, images))


@both_spaces
def test_replayed_steps_equal_eager_ones_also_around_a_short_batch(space, text):
    with seeded(0):
        batches = [(torch.randn(size, 3, 32, 32), torch.randint(10, (size,))) for size in (16, 16, 16, 16, 5)]
        replayed = Candidate(space.build(space.parse(text)), Task(), Recipe(), steps=15)
    eager, steps_in_python = copy.deepcopy(replayed), []
    eager.replayable = False
    replayed.network.register_forward_hook(lambda *_: steps_in_python.append(1))
    for candidate in (replayed, eager):
        standalone_runner("cuda").fit(candidate, batches, epochs=3)
    assert torch.equal(weights(replayed), weights(eager))
    assert len(steps_in_python) == 6  # two to warm up, the recording, and three short batches


@pytest.mark.parametrize("replayable", [True, False])
def test_no_step_waits_for_the_device(root, replayable):
    space, text = CELLS[0]
    batches = CIFAR10(root, batch_size=32).train_dataloader().to("cuda")
    candidate = Candidate(space.build(space.parse(text)), Task(), Recipe(), steps=len(batches))
    candidate.replayable = replayable

    def watched():
        try:
            for step, batch in enumerate(batches):
                torch.cuda.set_sync_debug_mode("error" if step > 3 else "default")
                yield batch
        finally:
            torch.cuda.set_sync_debug_mode("default")

    before = weights(candidate)
    standalone_runner("cuda").fit(candidate, watched(), epochs=1)
    assert not torch.equal(weights(candidate), before)


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_memory_stays_flat_and_a_lack_of_it_costs_no_trial(root, cuda_graphs):
    space = NatsTopology(width=64)
    evaluator = Training(epochs=3, cuda_graphs=cuda_graphs)
    evaluator.setup(space, CIFAR10(root, batch_size=256), standalone_runner("cuda"))
    reserved = []
    for seed in range(6):
        torch.cuda.reset_peak_memory_stats()
        evaluator.evaluate(space.parse(NATS), 3, seed)
        reserved.append(torch.cuda.max_memory_reserved())
    assert reserved[-1] <= 1.05 * max(reserved[:3])
    needed = torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(needed / 2 / torch.cuda.mem_get_info()[1])
    try:
        assert evaluator.evaluate(space.parse(NATS), 3, seed=0).fitness > 0.5
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_from_a_continued_search_to_a_model(root, workspace):
    search = ["fit", "--config", "cifar10/gpu", "--data.root", root, "--data.val_images", 100]
    search += ["--trainer.devices", 1, "--model.space.cells_per_stage", 1, "--model.evaluator.epochs", 2]
    for run_dir, evaluations in (("whole", 4), ("run", 2), ("run", 4)):
        run(*search, "--run_dir", run_dir, "--model.budget.evaluations", evaluations)
    assert outcomes(workspace / "run") == outcomes(workspace / "whole")
    assert {status for *_, status, _ in outcomes(workspace / "run")} == {"ok"}
    run("retrain", "--run_dir", "run", "--epochs", 20)
    assert json.loads((workspace / "run/retrain/result.json").read_text())["test"]["accuracy"] > 0.9
    images = CIFAR10(root).test_dataloader().pixels[:8]
    model = load(workspace / "run/retrain/model.pt")
    with torch.no_grad():
        np.testing.assert_allclose(model(images), model.cuda()(images.cuda()).cpu(), atol=1e-2)
