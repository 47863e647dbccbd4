"""Our GCN beside the same model on stock SAGEConv layers, taking turns on the same cells of a real table."""

import argparse
import logging
import time
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from pytorch_lightning import Trainer
from scipy.stats import spearmanr
from torch import Tensor, nn
from torch.nn import functional

from lightning_nas.problem import Problem
from lightning_nas.spaces import Genomes, NasBench101, NatsSize, NatsTopology, Space
from lightning_nas.spaces.graphs import ABSENT, FIRST_OPERATION
from lightning_nas.surrogates.gcn import GCN
from lightning_nas.surrogates.graph_sage import GraphSage
from lightning_nas.tables import Table, open_table
from lightning_nas.training.runner import Runner, seeded

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*torch.jit.script")
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import SAGEConv, global_max_pool

SPACES = {space.name: space for space in (NasBench101(), NatsTopology(), NatsSize())}
WARM_UP_ROWS = 200


class StockGraphSage(GraphSage):
    """Only the layers differ: initialisation, activations, loss and fused Adam are ours."""

    def __init__(self, labels: int, filters: int, learning_rate: float) -> None:
        super().__init__(labels, filters, learning_rate)
        weights = self.layers.state_dict()
        self.layers = nn.ModuleList(
            SAGEConv(layer.in_channels, layer.out_channels, aggr="lstm") for layer in self.layers
        )
        self.layers.load_state_dict(weights)

    def forward(self, graphs: Batch) -> Tensor:
        states = graphs.x
        for layer in self.layers:
            states = functional.leaky_relu(layer(states, graphs.edge_index))
        return self.head(global_max_pool(states, graphs.batch, graphs.num_graphs)).squeeze(1)


class Collated:
    """Shuffled batches for every epoch, made beforehand so that the stock side's loading is not timed."""

    def __init__(self, graphs: list[Data], targets: Tensor, gcn: GCN) -> None:
        self.epochs = [
            [
                (Batch.from_data_list([graphs[row] for row in rows]), targets[rows])
                for rows in torch.randperm(len(graphs)).split(gcn.batch_size)
            ]
            for _ in range(gcn.epochs)
        ]

    def __iter__(self) -> Iterator[tuple[Batch, Tensor]]:
        return iter(self.epochs.pop())


def stock_graphs(space: Space, genomes: Genomes) -> list[Data]:
    one_hot, graphs = torch.eye(FIRST_OPERATION + len(space.operations)), []
    for adjacency, labels in zip(*space.graphs(genomes), strict=True):
        present = labels != ABSENT
        targets, sources = adjacency[present][:, present].T.nonzero()  # sorted by target, as the LSTM needs
        graphs.append(Data(one_hot[labels[present]], torch.from_numpy(np.stack([sources, targets]))))
    return graphs


def stock(
    gcn: GCN, problem: Problem, genomes: Genomes, fitness: np.ndarray, held_out: Genomes
) -> tuple[float, np.ndarray]:
    """The seconds that a fit takes, and its predictions."""
    graphs = stock_graphs(problem.space, genomes)
    with seeded(problem.seed):
        batches = Collated(graphs, torch.tensor((fitness - fitness.mean()) / fitness.std()).float(), gcn)
        start = time.perf_counter()
        module = StockGraphSage(graphs[0].num_features, gcn.filters, gcn.learning_rate)
        problem.fit_module(module, batches, gcn.epochs)
        seconds = time.perf_counter() - start
    # In batches of the training size, so that the padding is like that which it was trained with.
    unseen, size = stock_graphs(problem.space, held_out), gcn.batch_size
    with torch.no_grad():
        outputs = [module(Batch.from_data_list(unseen[at : at + size])) for at in range(0, len(unseen), size)]
    return seconds, torch.cat(outputs).numpy()


def ours(
    gcn: GCN, problem: Problem, genomes: Genomes, fitness: np.ndarray, held_out: Genomes
) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    gcn.fit(problem, genomes, fitness)
    return time.perf_counter() - start, gcn.predict(held_out)


def labelled(problem: Problem, table: Table, column: str, count: int) -> tuple[Genomes, np.ndarray]:
    """Random cells of the table, no two of them equivalent."""
    space = problem.space
    genomes = space.prune(problem.sample(count))
    fitness = table.means([space.table_key(space.architecture(genome)) for genome in genomes], column)
    return genomes[np.isfinite(fitness)], fitness[np.isfinite(fitness)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space", choices=SPACES)
    parser.add_argument("table", help="the path of a Parquet table of that space")
    parser.add_argument("--graphs", type=int, default=1000, help="to train on; as many again are held out")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--precision",
        choices=["32-true", "bf16-mixed"],
        default="32-true",
        help="the Trainer's; our layers opt out of autocast",
    )
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    space = SPACES[args.space]
    table = open_table(args.table, space)
    column = "val_accuracy" if "val_accuracy" in table.columns else "test_accuracy"
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    runner = Runner(Trainer(accelerator="cpu", precision=args.precision, barebones=True))

    print(f"{space.name}, {column}: {args.epochs} epochs, {args.precision}, {args.threads} thread(s)")
    print("seed  graphs  stock s  ours s  speed-up  stock Spearman  ours Spearman")
    for seed in range(args.seeds):
        problem = Problem(space, seed, runner.fit)
        genomes, fitness = labelled(problem, table, column, 2 * args.graphs)
        (train, held_out), (labels, truth) = np.array_split(genomes, 2), np.array_split(fitness, 2)
        seconds, correlations = [], []
        for side in (stock, ours):
            side(GCN(epochs=1), problem, train[:WARM_UP_ROWS], labels[:WARM_UP_ROWS], held_out[:1])
            took, predicted = side(GCN(epochs=args.epochs), problem, train, labels, held_out)
            seconds.append(took)
            correlations.append(spearmanr(predicted, truth).statistic)
        slow, fast = seconds
        timings = f"{seed:4}{len(train):8}{slow:9.2f}{fast:8.2f}{slow / fast:9.1f}x"
        print(f"{timings}{correlations[0]:16.3f}{correlations[1]:15.3f}", flush=True)


if __name__ == "__main__":
    main()
