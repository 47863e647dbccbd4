"""A search's latency beside that of the network inside model.onnx, its cost, and how it holds under load.

python benchmarks/latency.py
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torchvision.models.resnet import BasicBlock

from lightning_nas.distributed.cores import available_cores
from lightning_nas.engine.limits import Limits
from lightning_nas.export.classifier import Classifier
from lightning_nas.export.latency import one_thread_session, pytorch_latency, session_latency
from lightning_nas.export.onnx_file import write_onnx
from lightning_nas.networks.private_generator import PrivateGenerator
from lightning_nas.spaces import CellSpace, NasBench101, NatsSize, NatsTopology
from lightning_nas.task import Task

TASK = Task()
EAGER = Limits(latency_function=pytorch_latency)


def resnet20():
    layers, width = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()], 16
    for out in [16] * 3 + [32] * 3 + [64] * 3:
        shortcut = nn.Sequential(nn.Conv2d(width, out, 1, 2, bias=False), nn.BatchNorm2d(out))
        layers.append(BasicBlock(width, out, out // width, shortcut if out > width else None))
        width = out
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


def builders(cells):
    yield "ResNet-20", resnet20
    yield "ResNet-20 with a layer that the tracer lacks", lambda: resnet20().insert(3, nn.GroupNorm(4, 16))
    for space in NatsTopology(), NatsSize(), CellSpace(), NasBench101():
        for number, genome in enumerate(space.prune(space.sample(cells, np.random.default_rng(0)))):
            yield f"{space.name} {number}", partial(space.build_for, space.architecture(genome), TASK)


def searched(build):
    """The latency as a search takes it, and the CPU seconds that took."""
    started = time.thread_time()
    with PrivateGenerator():
        network = build()
    return Limits().measure_latency(network, TASK), time.thread_time() - started


def deployed(build):
    """A session of model.onnx from its first convolution to its logits, and the CPU seconds of the export."""
    network = build()
    network(torch.randn(8, *TASK.input_shape))  # the exporter treats untouched batch norms specially
    model = Classifier(network, TASK, list("0123456789"), [128.0] * 3, [64.0] * 3).eval()
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        write_onnx(model, path := Path(folder, "model.onnx"))
        seconds, whole = time.process_time() - started, onnx.load(path)
    start, end = (
        next(node.input[0] for node in whole.graph.node if node.op_type == name)
        for name in ("Conv", "Softmax")
    )
    bare = onnx.utils.Extractor(whole).extract_model([start], [end])
    return one_thread_session(bare.SerializeToString(), {}), seconds


def train(started, stop):
    torch.set_num_threads(1)
    network, images = resnet20(), torch.randn(64, *TASK.input_shape)
    while not stop.is_set():
        network(images).sum().backward()
        started.set()


@contextmanager
def training(kind, count):
    context = multiprocessing.get_context("spawn")
    stop, starts = context.Event(), [context.Event() for _ in range(count)]
    workers = [kind(target=train, args=(started, stop), daemon=True) for started in starts]
    for worker in workers:
        worker.start()
    try:
        for started in starts:
            started.wait()
        yield
    finally:
        stop.set()
        for worker in workers:
            worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=2, help="random architectures of each space")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    networks, repeats = dict(builders(options.cells)), range(options.repeats)

    print("| network | model.onnx, ms | search, ms | eager PyTorch, ms | measurement, s | export, s |")
    for name, build in networks.items():
        session, exporting = deployed(build)
        runs = [(session_latency(session, (1, *TASK.input_shape)), *searched(build)) for _ in repeats]
        in_file, in_search, seconds = np.median(runs, axis=0)
        eager = EAGER.measure_latency(build(), TASK)
        print(f"| {name} | {in_file:.3g} | {in_search:.3g} | {eager:.3g} | {seconds:.2f} | {exporting:.1f} |")

    loads = {
        "nothing": nullcontext(),
        "a training process on every core": training(
            multiprocessing.get_context("spawn").Process, available_cores()
        ),
        "a training thread in this process": training(threading.Thread, 1),
    }
    print("\n| meanwhile | ratio to the idle median (lowest, median, highest) | the same in eager PyTorch |")
    idle = None
    for load, running in loads.items():
        with running:
            latencies = np.array(
                [
                    [
                        (searched(build)[0], EAGER.measure_latency(build(), TASK))
                        for build in networks.values()
                    ]
                    for _ in repeats
                ]
            )
        idle = np.median(latencies, axis=0) if idle is None else idle
        ratios = np.quantile(latencies / idle, [0, 0.5, 1], axis=(0, 1)).T
        print(f"| {load} |", *(", ".join(f"{ratio:.2f}" for ratio in each) + " |" for each in ratios))


if __name__ == "__main__":
    main()
