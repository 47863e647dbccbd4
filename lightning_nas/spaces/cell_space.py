"""A cell space whose operations and size are the user's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import nn

from lightning_nas.errors import require
from lightning_nas.networks.nats import cell_edges
from lightning_nas.networks.operations import checked_module, measure_operation, named_operation
from lightning_nas.networks.skeleton import Sides
from lightning_nas.spaces.base import Architecture, Genomes
from lightning_nas.spaces.edge_space import EdgeSpace
from lightning_nas.spaces.fidelity import Fidelity
from lightning_nas.task import Task

MOST_NODES, MOST_OPERATIONS = 8, 16
DEFAULT_OPERATIONS = ("none", "skip", "conv1x1", "conv3x3", "sep_conv3x3", "dil_conv3x3", "max_pool3x3")


class CellSpace(EdgeSpace):
    """Cells in which each node is the sum of one operation on every earlier node.

    Args:
        operations: From 2 to 16 of: none, skip, conv1x1, conv3x3, conv5x5, sep_conv3x3, sep_conv5x5,
            dil_conv3x3, dil_conv5x5, avg_pool3x3, max_pool3x3, and your own modules. Give those as
            module.Class, or as a mapping of class_path, init_args and name.
        nodes: From 3 to 8, counting the input and the output.
        width: Channels in the first stage.
        cells_per_stage: Cells in each stage.
    """

    name = "cell-space"

    def __init__(
        self,
        operations: Sequence[str | dict[str, Any]] = DEFAULT_OPERATIONS,
        nodes: int = 4,
        width: int = 16,
        cells_per_stage: int = 5,
    ) -> None:
        require(3 <= nodes <= MOST_NODES, f"A cell has from 3 to {MOST_NODES} nodes, not {nodes}.")
        require(
            2 <= len(operations) <= MOST_OPERATIONS,
            f"List from 2 to {MOST_OPERATIONS} operations, not {len(operations)}.",
        )
        named = [named_operation(entry) for entry in operations]
        names = [name for name, _ in named]
        for name in names:
            require(
                names.count(name) == 1,
                f"Two operations are called {name}. Remove one, or give your own different `name`s.",
            )
        super().__init__(dict(named), nodes, width, cells_per_stage)
        self.definitions = list(operations)  # public, so that a continued run must have the same
        self._operation_sizes: dict[tuple[int, Sides], np.ndarray] = {}
        self._try_operations(width)

    def network_builder(self, fidelity: Fidelity) -> Callable[[Architecture, Task], nn.Module]:
        self._try_operations(fidelity.width or self.width)
        return super().network_builder(fidelity)

    def operation_sizes(self, channels: int, sides: Sides) -> np.ndarray:
        if (channels, sides) not in self._operation_sizes:
            operations = zip(self._names, self._makers, strict=True)
            sizes = [measure_operation(name, maker, channels, sides) for name, maker in operations]
            self._operation_sizes[channels, sides] = np.array(sizes)
        return self._operation_sizes[channels, sides]

    def equivalence_classes(self, genomes: Genomes) -> np.ndarray:
        """A hash of the output as a formula of the input, in which skips and the order of sums vanish.

        Twins, which apply one operation to one value, are numbered. They have weights of their own, so
        adding two of them differs from using one twice.
        """
        pruned = self.prune(genomes)
        skip = self._names.index("skip") if "skip" in self._names else -1
        values = np.zeros((self.nodes, len(pruned)), dtype=np.uint64)
        values[0] = 1
        calls = np.zeros(pruned.T.shape, dtype=np.uint64)
        for edge, (source, target) in enumerate(cell_edges(self.nodes)):
            genes = pruned[:, edge]
            calls[edge] = _mix(_mix(values[source]) + genes.astype(np.uint64))
            twins = (calls[: edge + 1] == calls[edge]).sum(axis=0, dtype=np.uint64)
            term = np.where(genes == skip, values[source], _mix(calls[edge] + twins))
            values[target] += term * (genes >= self._first_present)
        return values[-1].view(np.int64)

    def _try_operations(self, width: int) -> None:
        """Name a broken operation now, not in the first trial that uses it."""
        for scale in (1, 2, 4):
            for name, maker in zip(self._names, self._makers, strict=True):
                checked_module(name, maker, scale * width, (8, 8))


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
