"""GraphSAGE with LSTM aggregators, computing nothing twice and nothing for padding."""

import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from lightning_nas.spaces.graphs import ABSENT, Graphs

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*torch.jit.script")  # deprecated, and torch-geometric calls it
    from torch_geometric.nn import SAGEConv

LAYERS = 5
PREDICTION_BATCH = 1024


class Step(NamedTuple):
    """One step of the LSTM, with a row for each distinct list of predecessors read so far."""

    inputs: Tensor
    """The sender that each row reads."""
    continued: Tensor
    """The rows of the step before that go on."""
    parents: Tensor
    """Which of those each row continues."""


class Packed(NamedTuple):
    """A batch of graphs as its distinct vertices."""

    labels: Tensor
    senders: Tensor
    """The vertices that have a successor."""
    steps: list[Step]
    ends: Tensor
    """Where each vertex's LSTM ends, among the zero state and then the rows of all steps."""
    members: Tensor
    """(graphs, vertices): the vertices of each graph."""


class Packer:
    """Merges vertices with the same label and ancestry, whose states are equal in every layer.

    Cells have much in common, starting with their input, so this leaves far fewer vertices to compute.
    """

    def __init__(self, graphs: Graphs) -> None:
        labels, predecessors = graphs.labels.ravel(), _predecessors(graphs.adjacency)
        real = predecessors != ABSENT
        # Colour refinement. Each round splits the kinds of vertex by the kinds of their predecessors.
        kinds, count = labels, 0
        while True:
            keys = np.column_stack([labels, np.where(real, kinds[predecessors], ABSENT)])
            as_bytes = keys.view(f"V{keys[0].nbytes}").ravel()  # sorts much faster than with axis=0
            _, examples, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
            if len(examples) == count:
                break
            count = len(examples)
        self.labels = labels[examples]
        self.predecessors = np.where(real, kinds[predecessors], ABSENT)[examples]
        # The input stands in for absent vertices, which leaves a maximum over the graph unchanged.
        kinds = kinds.reshape(graphs.labels.shape)
        self.members = np.where(graphs.labels == ABSENT, kinds[:, :1], kinds)

    def pack(self, rows: np.ndarray) -> Packed:
        kinds, members = np.unique(self.members[rows], return_inverse=True)
        predecessors = self.predecessors[kinds]
        real = predecessors != ABSENT
        senders, predecessors[real] = np.unique(predecessors[real], return_inverse=True)
        steps, ends = _shared_steps(predecessors)
        return Packed(
            labels=torch.from_numpy(self.labels[kinds]),
            senders=torch.from_numpy(kinds.searchsorted(senders)),
            steps=steps,
            ends=torch.from_numpy(ends),
            members=torch.from_numpy(members).view(len(rows), -1),
        )


def _shared_steps(sequences: np.ndarray) -> tuple[list[Step], np.ndarray]:
    """The levels of the sequences' prefix tree, and the node at which each sequence ends."""
    steps, ends = [], np.zeros(len(sequences), dtype=np.int64)
    base, start, stop = sequences.max() + 1, 0, 1
    for column in sequences.T:
        reading = np.flatnonzero(column != ABSENT)
        if not len(reading):
            break
        prefixes, rows = np.unique((ends[reading] - start) * base + column[reading], return_inverse=True)
        continued, parents = np.unique(prefixes // base, return_inverse=True)
        steps.append(Step(*map(torch.from_numpy, (prefixes % base, continued, parents))))
        start, stop = stop, stop + len(prefixes)
        ends[reading] = start + rows
    return steps, ends


def _predecessors(adjacency: np.ndarray) -> np.ndarray:
    """A row for each vertex of each graph: its predecessors' rows in ascending order, then ABSENT."""
    incoming = adjacency.transpose(0, 2, 1)
    graphs, vertices, _ = incoming.shape
    rows = np.argsort(~incoming, kind="stable") + vertices * np.arange(graphs)[:, None, None]
    real = np.arange(vertices) < incoming.sum(axis=2, keepdims=True)
    return np.where(real, rows, ABSENT).reshape(-1, vertices)


class ShuffledBatches:
    """Packed graphs and their targets, in a new order every epoch."""

    def __init__(self, graphs: Graphs, targets: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self.packer = Packer(graphs)
        self.targets = targets.astype(np.float32)
        self.size = size
        self.rng = rng

    def __iter__(self) -> Iterator[tuple[Packed, Tensor]]:
        for rows in _chunks(self.rng.permutation(len(self.targets)), self.size):
            yield self.packer.pack(rows), torch.from_numpy(self.targets[rows])


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


class PackedSAGEConv(SAGEConv):
    """`SAGEConv(aggr="lstm")` whose LSTM stops at each vertex's last predecessor.

    The stock layer runs on through zeros up to the batch's largest in-degree, which is slow and makes a
    graph's result depend on the rest of its batch.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, aggr="lstm")
        for linear in (self.lin_l, self.lin_r):
            nn.init.xavier_uniform_(linear.weight, gain=nn.init.calculate_gain("relu"))
        nn.init.zeros_(self.lin_l.bias)

    def forward(self, states: Tensor, graphs: Packed) -> Tensor:
        lstm = self.aggr_module.lstm
        senders = states.index_select(0, graphs.senders)
        inputs = functional.linear(senders, lstm.weight_ih_l0, lstm.bias_ih_l0 + lstm.bias_hh_l0)

        first, *later = graphs.steps
        hidden, cell = _lstm_step(inputs.index_select(0, first.inputs))  # a zero state adds nothing
        outputs = [torch.zeros_like(hidden[:1]), hidden]
        for step in later:
            recurrent = functional.linear(hidden.index_select(0, step.continued), lstm.weight_hh_l0)
            gates = inputs.index_select(0, step.inputs) + recurrent.index_select(0, step.parents)
            hidden, cell = _lstm_step(gates, cell.index_select(0, step.continued[step.parents]))
            outputs.append(hidden)
        return self.lin_l(torch.cat(outputs).index_select(0, graphs.ends)) + self.lin_r(states)


def _lstm_step(gates: Tensor, cell: Tensor | None = None) -> tuple[Tensor, Tensor]:
    write, keep, content, read = gates.chunk(4, dim=1)
    written = write.sigmoid() * content.tanh()
    cell = written if cell is None else torch.addcmul(written, keep.sigmoid(), cell)
    return read.sigmoid() * cell.tanh(), cell


class GraphSage(LightningModule):
    """Regresses a number on a graph with `labels` kinds of vertex.

    The thesis has ReLUs, one of them on the output. Ours leak and the output has none, because with layers
    this narrow a fit could lose every unit and predict a constant.
    """

    def __init__(self, labels: int, filters: int, learning_rate: float) -> None:
        super().__init__()
        self.labels = labels
        self.learning_rate = learning_rate
        *widths, last = (filters // 2**layer for layer in range(LAYERS + 1))
        self.layers = nn.ModuleList(PackedSAGEConv(*pair) for pair in pairwise([labels, *widths]))
        self.head = nn.Sequential(nn.Linear(widths[-1], last), nn.LeakyReLU(), nn.Linear(last, 1))

    def forward(self, graphs: Packed) -> Tensor:
        # Mixed precision costs more than it saves: these products are small, and on a CPU each new
        # shape, of which every batch brings dozens, compiles a bf16 kernel.
        with torch.autocast(self.device.type, enabled=False):
            states = functional.one_hot(graphs.labels, self.labels).to(next(self.parameters()))
            for layer in self.layers:
                states = functional.leaky_relu(layer(states, graphs))
            return self.head(functional.embedding(graphs.members, states).amax(dim=1)).squeeze(1)

    def training_step(self, batch: tuple[Packed, Tensor], index: int) -> Tensor:
        graphs, targets = batch
        return functional.mse_loss(self(graphs).float(), targets.float())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate, fused=True)

    @torch.no_grad()
    def predict(self, graphs: Graphs) -> np.ndarray:
        packer = Packer(graphs)
        batches = map(packer.pack, _chunks(np.arange(len(graphs.labels)), PREDICTION_BATCH))
        return torch.cat([self(batch) for batch in batches]).double().numpy()
