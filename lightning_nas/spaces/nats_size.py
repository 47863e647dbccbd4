"""NATS-Bench's size space."""

import numpy as np
from torch import nn

from lightning_nas.errors import require, require_positive
from lightning_nas.networks.nats import size_network
from lightning_nas.networks.skeleton import Sides, stage_sides
from lightning_nas.spaces.base import Architecture, Genomes, Space
from lightning_nas.spaces.graphs import Graphs
from lightning_nas.spaces.layer_sizes import batch_norm, classifier, residual_reduction, stem, unit
from lightning_nas.task import Task

WIDTHS = np.arange(8, 65, 8)
LAYERS = 5


class NatsSize(Space):
    """One fixed cell, and a choice of eight widths in each of five places.

    Args:
        cells_per_stage: Cells in each of the three stages.
    """

    name = "nats-size"
    choices = np.full(LAYERS, len(WIDTHS))
    operations = tuple(map(str, WIDTHS))

    def __init__(self, cells_per_stage: int = 1) -> None:
        require_positive(cells_per_stage=cells_per_stage)
        self.cells_per_stage = cells_per_stage

    def read(self, text: str) -> Genomes:
        widths = text.split(":")
        require(
            len(widths) == LAYERS and set(widths) <= set(self.operations),
            f"{text!r} is not a NatsSize network. Write five widths with colons between them, as in "
            f"'8:16:16:48:24', each one of {', '.join(self.operations)}.",
        )
        return np.array([self.operations.index(width) for width in widths])

    def write(self, genes: tuple[int, ...]) -> str:
        return ":".join(self.operations[gene] for gene in genes)

    def graphs(self, genomes: Genomes) -> Graphs:
        return Graphs.chain(genomes)

    def build(
        self, architecture: Architecture, num_classes: int = 10, in_channels: int = 3, image_size: int = 32
    ) -> nn.Module:
        widths = WIDTHS[list(architecture.genes)].tolist()
        return size_network(widths, self.cells_per_stage, num_classes, in_channels, image_size)

    def sizes(self, genomes: Genomes, task: Task) -> np.ndarray:
        first, second_in, second, third_in, third = WIDTHS[genomes].T
        large, medium, small = (stage_sides(stage, task) for stage in range(3))
        return (
            stem(first, task)
            + self._stage_size(first, first, large)
            + residual_reduction(first, second_in, medium)
            + self._stage_size(second_in, second, medium)
            + residual_reduction(second, third_in, small)
            + self._stage_size(third_in, third, small)
            + batch_norm(third)
            + classifier(third, task)
        )

    def encode(self, genomes: Genomes) -> np.ndarray:
        """A thermometer code, so that similar widths are near each other."""
        thresholds = np.arange(1, len(WIDTHS))
        return (genomes[:, :, None] >= thresholds).reshape(len(genomes), LAYERS * len(thresholds))

    def _stage_size(self, inputs: np.ndarray, outputs: np.ndarray, sides: Sides) -> np.ndarray:
        widening = 2 * unit(inputs, outputs, 3, sides)
        projection = (inputs != outputs)[:, None] * unit(inputs, outputs, 1, sides)
        return widening + projection + (5 * self.cells_per_stage - 2) * unit(outputs, outputs, 3, sides)
