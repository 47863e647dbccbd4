"""What can be searched: parsing, sampling, mutation, equivalence and encodings."""

from lightning_nas.spaces.base import Architecture, Genomes, Space
from lightning_nas.spaces.cell_space import CellSpace
from lightning_nas.spaces.choice_space import ChoiceSpace
from lightning_nas.spaces.fidelity import Fidelity
from lightning_nas.spaces.graphs import Graphs
from lightning_nas.spaces.nasbench101 import NasBench101
from lightning_nas.spaces.nats_size import NatsSize
from lightning_nas.spaces.nats_topology import NatsTopology

__all__ = [
    "Architecture",
    "CellSpace",
    "ChoiceSpace",
    "Fidelity",
    "Genomes",
    "Graphs",
    "NasBench101",
    "NatsSize",
    "NatsTopology",
    "Space",
]
