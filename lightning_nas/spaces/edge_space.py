"""Cells with an operation on every edge, in NATS-Bench's skeleton. A genome has a gene for each edge."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from torch import nn

from lightning_nas.errors import UserError, require_positive
from lightning_nas.networks.nats import EdgeOperation, cell_edges, topology_network
from lightning_nas.networks.skeleton import Sides
from lightning_nas.spaces.base import Architecture, Genomes, Space
from lightning_nas.spaces.graphs import Graphs, live_vertices
from lightning_nas.spaces.layer_sizes import batch_norm, classifier, residual_reduction, stages, stem
from lightning_nas.task import Task


class EdgeSpace(Space):
    """What `NatsTopology` and `CellSpace` share. If `none` is among the operations, it is gene value 0."""

    def __init__(
        self, operations: Mapping[str, EdgeOperation], nodes: int, width: int, cells_per_stage: int
    ) -> None:
        require_positive(width=width, cells_per_stage=cells_per_stage)
        self.nodes = nodes
        self.width = width
        self.cells_per_stage = cells_per_stage
        self._names = sorted(operations, key=lambda name: name != "none")
        self._makers = [operations[name] for name in self._names]
        self._first_present = int("none" in operations)
        self._sources, self._targets = np.transpose(cell_edges(nodes))
        self._template = "+".join(
            "|" + "".join(f"{{}}~{source}|" for source in range(target)) for target in range(1, nodes)
        )
        self._pattern = re.compile(re.escape(self._template).replace(r"\{\}", r"(\w+)"))
        self.operations = tuple(self._names[self._first_present :])
        self.choices = np.full(len(self._sources), len(operations))

    @abstractmethod
    def operation_sizes(self, channels: int, sides: Sides) -> np.ndarray:
        """A row for each value of a gene: its parameters and multiply-adds on such a feature map."""

    def read(self, text: str) -> Genomes:
        match = self._pattern.fullmatch(text)
        if not match:
            raise UserError(
                f"{text!r} is not a {type(self).__name__} cell. Write {self._template.replace('{}', 'OP')} "
                f"in quotes, with each OP one of {', '.join(self._names)}."
            )
        for name in match.groups():
            if name not in self._names:
                raise UserError(
                    f"{name!r} in {text!r} is not an operation. Use one of {', '.join(self._names)}."
                )
        return np.array([self._names.index(name) for name in match.groups()])

    def write(self, genes: tuple[int, ...]) -> str:
        return self._template.format(*(self._names[gene] for gene in genes))

    def graphs(self, genomes: Genomes) -> Graphs:
        # With edges as vertices, one follows another if it starts at the node where the other ends.
        follows = np.r_[0, self._targets, self.nodes][:, None] == np.r_[-1, self._sources, self.nodes - 1]
        present = np.pad(genomes >= self._first_present, ((0, 0), (1, 1)), constant_values=True)
        adjacency = follows & present[:, :, None] & present[:, None, :]
        return Graphs.pruned(adjacency, genomes - self._first_present)

    def build(
        self, architecture: Architecture, num_classes: int = 10, in_channels: int = 3, image_size: int = 32
    ) -> nn.Module:
        operations = [self._makers[gene] for gene in architecture.genes]
        return topology_network(
            operations, self.width, self.cells_per_stage, num_classes, in_channels, image_size
        )

    def sizes(self, genomes: Genomes, task: Task) -> np.ndarray:
        if (key := (self.width, repr(task))) not in self._known_parts:  # every trial asks for its sizes
            self._known_parts[key] = self._sizes_of_parts(task)
        skeleton, per_edge = self._known_parts[key]
        return skeleton + self.cells_per_stage * per_edge[genomes].sum(axis=1)

    @cached_property
    def _known_parts(self) -> dict[tuple[int, str], tuple[np.ndarray, np.ndarray]]:
        return {}

    def _sizes_of_parts(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        maps = stages(self.width, task)
        per_edge = np.sum([self.operation_sizes(channels, sides) for channels, sides in maps], axis=0)
        reductions = sum(residual_reduction(channels // 2, channels, sides) for channels, sides in maps[1:])
        last_width, _ = maps[-1]
        skeleton = stem(self.width, task) + reductions + batch_norm(last_width) + classifier(last_width, task)
        return skeleton, per_edge

    def valid(self, genomes: Genomes) -> np.ndarray:
        return self.prune(genomes).max(axis=1) >= self._first_present

    def prune(self, genomes: Genomes) -> Genomes:
        adjacency = np.zeros((len(genomes), self.nodes, self.nodes), dtype=bool)
        adjacency[:, self._sources, self._targets] = genomes >= self._first_present
        live = live_vertices(adjacency)
        return genomes * (live[:, self._sources] & live[:, self._targets])
