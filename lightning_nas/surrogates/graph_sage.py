"""GraphSAGE with LSTM aggregators, computing nothing twice and nothing for padding."""

import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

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
    """One level of a `PrefixTree`."""

    rows: slice
    continued: Tensor
    """The rows of the level before that have children."""
    branches: Tensor
    """Which of those is each row's parent."""


class PrefixTree(NamedTuple):
    """Sequences with their common beginnings merged. Row 0 is the empty sequence."""

    items: Tensor
    """What each row appends to its parent."""
    parents: Tensor
    steps: list[Step]
    ends: Tensor
    """The row at which each sequence ends."""


class Packed(NamedTuple):
    """A batch of graphs as its distinct vertices."""

    labels: Tensor
    senders: Tensor
    """The vertices that have a successor."""
    predecessors: PrefixTree
    """A sequence for each vertex, of indices into `senders`."""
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
        members = kinds.reshape(graphs.labels.shape)
        self.members = np.where(graphs.labels == ABSENT, members[:, :1], members)

    def pack(self, rows: np.ndarray) -> Packed:
        kinds, members = np.unique(self.members[rows], return_inverse=True)
        predecessors = self.predecessors[kinds]
        real = predecessors != ABSENT
        senders, predecessors[real] = np.unique(predecessors[real], return_inverse=True)
        return Packed(
            labels=torch.from_numpy(self.labels[kinds]),
            senders=torch.from_numpy(kinds.searchsorted(senders)),
            predecessors=_prefix_tree(predecessors),
            members=torch.from_numpy(members).view(len(rows), -1),
        )


def _prefix_tree(sequences: np.ndarray) -> PrefixTree:
    """Each sequence is a row, padded with ABSENT."""
    ends = np.zeros(len(sequences), dtype=np.int64)
    base, start = sequences.max() + 1, 1
    codes, steps = [np.zeros(1, dtype=np.int64)], []  # a row's code is parent * base + item
    for column in sequences.T:
        reading = np.flatnonzero(column != ABSENT)
        if not len(reading):
            break
        level, rows = np.unique(ends[reading] * base + column[reading], return_inverse=True)
        continued, branches = map(torch.from_numpy, np.unique(level // base, return_inverse=True))
        steps.append(Step(slice(start, start + len(level)), continued, branches))
        codes.append(level)
        ends[reading] = start + rows
        start += len(level)
    parents, items = map(torch.from_numpy, np.divmod(np.concatenate(codes), base))
    return PrefixTree(items, parents, steps, torch.from_numpy(ends))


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
        lstm, tree = self.aggr_module.lstm, graphs.predecessors
        senders = states.index_select(0, graphs.senders)
        inputs = functional.linear(senders, lstm.weight_ih_l0, lstm.bias_ih_l0 + lstm.bias_hh_l0)
        hidden = _TreeLstm.apply(inputs, lstm.weight_hh_l0, tree)
        return self.lin_l(hidden.index_select(0, tree.ends)) + self.lin_r(states)


class _TreeLstm(torch.autograd.Function):
    """An LSTM's hidden state at every row of a prefix tree, from inputs that are already projected.

    The gradient is written out, because on tensors this small autograd's bookkeeping outweighs the sums.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, tree: PrefixTree) -> Tensor:
        gates = inputs.index_select(0, tree.items)
        hidden, cells = (gates.new_zeros(len(gates), weight.shape[1]) for _ in range(2))
        for rows, continued, branches in tree.steps:
            level = gates[rows]
            if rows.start > 1:  # the first step starts from zeros
                level += functional.linear(hidden.index_select(0, continued), weight).index_select(
                    0, branches
                )
            write, keep, content, read = level.chunk(4, dim=1)
            squashed = content.contiguous().tanh()
            level.sigmoid_()
            content.copy_(squashed)
            before = cells.index_select(0, tree.parents[rows])
            cell = torch.addcmul(write * content, keep, before, out=cells[rows])
            torch.mul(read, cell.tanh(), out=hidden[rows])
        ctx.save_for_backward(gates, hidden, cells, weight)
        ctx.tree, ctx.input_shape = tree, inputs.shape
        return hidden

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        gates, hidden, cells, weight = ctx.saved_tensors
        tree, aten = ctx.tree, torch.ops.aten
        write, keep, content, read = gates.chunk(4, dim=1)
        squashed = cells.tanh()
        # Each row's own derivatives, all at once. The loop multiplies them by what arrives from later steps.
        slopes = [
            aten.sigmoid_backward(content, write),
            aten.sigmoid_backward(cells.index_select(0, tree.parents), keep),
            aten.tanh_backward(write, content),
            aten.sigmoid_backward(squashed, read),
        ]
        cell_slope = aten.tanh_backward(read, squashed)
        d_gates, d_hidden, d_cells = torch.cat(slopes, dim=1), gradient.clone(), torch.zeros_like(cells)
        d_recurrent, sources = [], []
        for rows, continued, branches in reversed(tree.steps):
            d_output = d_hidden[rows]
            d_cell = d_cells[rows].addcmul_(d_output, cell_slope[rows])
            d_level = d_gates[rows].mul_(torch.cat([d_cell, d_cell, d_cell, d_output], dim=1))
            if rows.start > 1:
                d_cells.index_add_(0, tree.parents[rows], d_cell * keep[rows])
                d_shared = gates.new_zeros(len(continued), len(weight)).index_add_(0, branches, d_level)
                d_hidden.index_add_(0, continued, d_shared @ weight)
                d_recurrent.append(d_shared)
                sources.append(continued)
        d_inputs = gates.new_zeros(ctx.input_shape).index_add_(0, tree.items[1:], d_gates[1:])
        d_weight = torch.cat(d_recurrent).T @ hidden.index_select(0, torch.cat(sources)) if sources else None
        return d_inputs, d_weight, None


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
