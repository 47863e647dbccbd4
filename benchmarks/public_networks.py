"""Random cells, each with our network and the benchmark's public one.

The public ones need `pip install --no-deps xautodl nasbench-pytorch`.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from nasbench_pytorch.model import Network
from torch import nn
from xautodl.models import get_cell_based_tiny_net

from lightning_nas.spaces import Architecture, NasBench101, NatsTopology, Space

SPACES = {"NatsTopology": NatsTopology(), "NasBench101": NasBench101(width=16)}
LABELS = {"conv3x3": "conv3x3-bn-relu", "conv1x1": "conv1x1-bn-relu", "maxpool3x3": "maxpool3x3"}


def argument_parser(description: str | None, cells: int, threads: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--root", help="where CIFAR-10 is, if not in the download folder")
    parser.add_argument("--spaces", nargs="+", choices=SPACES, default=list(SPACES), help="what to measure")
    parser.add_argument("--cells", type=int, default=cells, help="random cells of each space")
    parser.add_argument("--threads", type=int, default=threads, help="CPU threads")
    parser.add_argument("--seed", type=int, default=0, help="chooses the cells")
    return parser


def random_cells(space: Space, count: int, seed: int) -> Iterator[Architecture]:
    return map(space.architecture, space.prune(space.sample(count, np.random.default_rng(seed))))


def public_network(space: Space, architecture: Architecture) -> nn.Module:
    if isinstance(space, NatsTopology):
        config = {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": str(architecture), "num_classes": 10}
        network = get_cell_based_tiny_net(config)
        network.register_forward_hook(lambda module, inputs, features_and_logits: features_and_logits[1])
        return network
    operations, edges = str(architecture).split(":")
    labels = ["input", *(LABELS[name] for name in operations.split(",") if name), "output"]
    matrix = np.zeros((len(labels), len(labels)), dtype=int)
    for edge in edges.split(","):
        matrix[*map(int, edge.split("-"))] = 1
    return Network((matrix, labels), stem_out_channels=16)
