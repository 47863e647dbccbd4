"""The time that searches take on a table, where nearly all of it is the searcher's and the engine's."""

import argparse
import contextlib
import io
import tempfile
import time

import numpy as np
from threadpoolctl import threadpool_limits

from lightning_nas import Budget, SearchModule, SearchTrainer
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.engine.search import Search
from lightning_nas.evaluators import TableLookup
from lightning_nas.searchers import (
    GeneticAlgorithm,
    GuidedEvolution,
    LocalSearch,
    NasEaFa,
    RandomSearch,
    RegularizedEvolution,
)
from lightning_nas.spaces import NasBench101, NatsTopology


def fit_seconds(module: SearchModule) -> tuple[float, int]:
    """A whole search through the Trainer, with its journal and TensorBoard, once the table is open."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        trainer = SearchTrainer(default_root_dir=folder, accelerator="cpu", enable_progress_bar=False)
        trainer.fit(module)
        return trainer.fit_loop.search.elapsed, len(trainer.fit_loop.search.trials)


def moments_of_trials(module: SearchModule, seed: int = 0) -> np.ndarray:
    search, moments = Search(module, seed), [time.perf_counter()]
    search.listeners.append(lambda _: moments.append(time.perf_counter()))
    search.run()
    return np.array(moments)


def prepared(*settings) -> SearchModule:
    module = SearchModule(*settings)
    module.prepare(None, standalone_runner("cpu"))
    return module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default="cifar10", help="a NAS-Bench-101 table")
    parser.add_argument("--fitness", default="val_accuracy")
    parser.add_argument("--longest", type=int, default=3000, help="evaluations in the long guided search")
    options = parser.parse_args()
    nasbench101 = NasBench101(), TableLookup(options.table, options.fitness)

    thesis = {
        "V2 with XGBoost": NasEaFa(population_size=100, top_k=30, distant_h=20, iterations=10),
        "GA": GeneticAlgorithm(population_size=100, tournament_share=0.2, generations=100),
    }
    for name, searcher in thesis.items():
        runs = [fit_seconds(SearchModule(*nasbench101, searcher, seed=seed)) for seed in range(5)]
        seconds, evaluations = np.median(runs, axis=0)
        print(f"The thesis's {name} on NAS-Bench-101: {seconds:.2f} s, {evaluations:.0f} paid (medians of 5)")

    for searcher in (RandomSearch(), GeneticAlgorithm(), RegularizedEvolution(), LocalSearch()):
        module = prepared(NatsTopology(), TableLookup(), searcher, Budget(100))
        seconds = sum(np.ptp(moments_of_trials(module, seed)) for seed in range(200))
        print(f"{type(searcher).__name__}, 200 seeds of 100 NATS-Bench evaluations: {seconds:.1f} s")

    steps = 1000 * np.diff(
        moments_of_trials(prepared(*nasbench101, GuidedEvolution(), Budget(options.longest)))
    )
    for name, part in (("91 to 100", steps[90:100]), (f"the last 100 of {len(steps)}", steps[-100:])):
        print(f"GuidedEvolution on NAS-Bench-101, evaluations {name}: {part.mean():.0f} ms each")
    print(f"Its slowest evaluation: {steps.max():.0f} ms")


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):  # as the command does
        main()
