"""Hashes and network outputs, pinned so that they are checked without any outside data.

Each value is what this code gave while it passed the tests against the benchmarks' own code.
"""

import hashlib
import itertools

import numpy as np
import pytest
import torch
from torch import nn

from lightning_nas.networks.naswt import naswt
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.spaces.nats_topology import unique_string

INCEPTION = "conv1x1,conv3x3,conv3x3,conv3x3,maxpool3x3:0-1,0-2,0-3,0-5,1-6,2-6,3-4,4-6,5-6"
UNEVEN_BRANCHES = "conv3x3,maxpool3x3,conv1x1,conv3x3:0-1,0-2,0-5,1-3,2-4,2-5,3-4,3-5,4-5"
EVERY_OPERATION = "|nor_conv_3x3~0|+|avg_pool_3x3~0|none~1|+|skip_connect~0|nor_conv_1x1~1|nor_conv_3x3~2|"


def digest(texts):
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


def waves(shape):
    """Values that depend on no random generator."""
    return (torch.arange(np.prod(shape), dtype=torch.float64) ** 2 % 1009).sin().view(shape)


def test_nasbench101_hashes():
    space = NasBench101()
    assert space.table_key(space.parse(INCEPTION)) == "28cfc7874f6d200472e1a9dcd8650aa0"
    numbers = np.arange(0, 2**21, 1009)[:, None]
    genomes = np.hstack([numbers // 3 ** np.arange(5) % 3, numbers >> np.arange(21) & 1])
    cells = space.prune(genomes[space.valid(genomes)])
    assert (len(cells), digest(space.table_key(space.architecture(cell)) for cell in cells)) == (
        1543,
        "eb6b7a3e1d849745",
    )


def test_nats_topology_names_and_classes():
    cells = list(itertools.product(range(5), repeat=6))
    strings = [unique_string(genes) for genes in cells]
    assert len(set(strings)) == 6466  # the published number
    assert (digest(strings), digest(map(NatsTopology().write, cells))) == (
        "684c7ac326557d2a",
        "73dd5261d2338921",
    )


def test_nats_size_names():
    assert digest(map(NatsSize().write, itertools.product(range(8), repeat=5))) == "8b99b4c0aabe9599"


@pytest.mark.parametrize(
    ("space", "text", "logits", "score"),
    [
        (
            NatsTopology(width=8, cells_per_stage=2),
            EVERY_OPERATION,
            [-0.2305023, 0.2821129, -0.1505112],
            45.0326,
        ),
        (NatsSize(), "8:16:8:24:16", [-0.2329176, -0.2527762, 0.3108273], 43.8191),
        (NasBench101(width=8, cells_per_stage=2), INCEPTION, [-0.3408843, 0.5735062, -0.077818], 43.1146),
        (
            NasBench101(width=8, cells_per_stage=2),
            UNEVEN_BRANCHES,
            [-0.4904872, 0.8174297, -0.07764],
            44.2203,
        ),
    ],
)
def test_network_outputs(space, text, logits, score):
    network = space.build(space.parse(text), num_classes=3).double()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.weight.data = waves(layer.weight.shape) / layer.weight[0].numel() ** 0.5
            layer.bias = None
    images = waves((4, 3, 32, 32))
    assert network(images)[0].tolist() == pytest.approx(logits, abs=1e-6)
    assert naswt(network, images) == pytest.approx(score, abs=1e-3)
