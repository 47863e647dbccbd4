"""What our batch norm and our pools each save: whole networks, with one of them swapped for torch's.

The variants take turns, and each counts with the least CPU time of its rounds.
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from lightning_nas.networks.batch_norm import BatchNorm
from lightning_nas.networks.naswt import naswt
from lightning_nas.networks.pooling import AveragePool, MaxPool
from lightning_nas.spaces import NasBench101, NatsTopology
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.hardware import has_bf16

SPACES = {NatsTopology: (BatchNorm, AveragePool), NasBench101: (BatchNorm, MaxPool)}


def without(layer_class: type, network: nn.Module) -> nn.Module:
    """A copy in which these layers are the torch class that they extend."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        if type(layer) is layer_class:
            layer.__class__ = layer_class.__base__
    return network


def training_step(network: nn.Module, images: Tensor, bf16: bool) -> None:
    with torch.autocast("cpu", enabled=bf16):
        logits = network(images)
    logits.float().square().mean().backward()


def least_seconds(works: list[Callable[[], object]], rounds: int) -> np.ndarray:
    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return np.min([[seconds(work) for work in works] for _ in range(rounds)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=5, help="random cells of each space")
    parser.add_argument("--rounds", type=int, default=2, help="timings of each variant")
    parser.add_argument("--batch_size", type=int, default=128, help="images in the batch")
    parser.add_argument("--width", type=int, default=16, help="channels in the first stage")
    args = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    images = torch.randn(args.batch_size, 3, 32, 32).to(memory_format=torch.channels_last)
    uses = {
        "training, float32": partial(training_step, bf16=False),
        "training, bf16": partial(training_step, bf16=True),
        "NASWT": naswt,
    }
    if not has_bf16(torch.device("cpu")):  # Emulated convolutions would take nearly all of the time.
        del uses["training, bf16"]
    for space_class, layer_classes in SPACES.items():
        space = space_class(width=args.width)
        genomes = space.prune(space.sample(args.cells, np.random.default_rng(0)))
        networks = [space.build(space.architecture(genome)) for genome in genomes]
        networks = [network.to(memory_format=torch.channels_last) for network in networks]
        variants = [[network, *(without(each, network) for each in layer_classes)] for network in networks]
        for name, use in uses.items():
            timings = [least_seconds([partial(use, n, images) for n in row], args.rounds) for row in variants]
            ours, *others = np.mean(timings, axis=0)
            losses = zip(layer_classes, others, strict=True)
            columns = "".join(f"  without {each.__name__}: {time / ours - 1:+.0%}" for each, time in losses)
            print(f"{space_class.__name__:14}{name:19}{ours:.3f} s{columns}", flush=True)


if __name__ == "__main__":
    main()
