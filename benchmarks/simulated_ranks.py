"""GuidedEvolution on many ranks in simulated time: with its default lag, and in whole batches.

The search is the real one. Only the clock is simulated, and it charges the CPU time spent on thinking.
"""

import argparse
import heapq
import time
from typing import NamedTuple

import numpy as np
from busy_ranks import uneven_seconds
from threadpoolctl import threadpool_limits

from lightning_nas import Budget, SearchModule
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.engine.dispatcher import MOST_RANKS_IF_EVALUATING
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Job, Trial
from lightning_nas.evaluators import TableLookup
from lightning_nas.problem import History
from lightning_nas.searchers import GuidedEvolution
from lightning_nas.searchers.winner import JUDGED
from lightning_nas.spaces import NatsTopology

TARGET_REGRETS = {"cifar10": 0.08, "cifar100": 0.30}
CLOCKS = ("log-normal seconds", "the table's hours")
MOMENTS = np.arange(0, 200, 0.02)


class Step(NamedTuple):
    results_needed: int
    thinking_seconds: float
    evaluated: list[tuple[Job, Trial]]


def steps_of(search: Search) -> list[Step]:
    """They do not depend on time, so one run serves every clock."""
    steps = []
    while True:
        started = time.process_time()
        if (jobs := search.step()) is None:
            return steps
        seconds = time.process_time() - started
        if not search.lag:  # the engine posts the longest first
            jobs.sort(key=lambda job: -job.measures["flops"])
        evaluated = [(job, search.module.run_job(job, search.problem.seed)) for job in jobs]
        steps.append(Step(len(search.seen), seconds, evaluated))
        for _, trial in evaluated:
            search.record(trial)


def end_times(steps: list[Step], seed: int, ranks: int, clock: str) -> tuple[np.ndarray, float]:
    """When each trial ends, and the share of the time that the ranks were busy."""
    ends = np.zeros(sum(len(step.evaluated) for step in steps))
    free, now, busy = [0.0] * (ranks - (ranks > MOST_RANKS_IF_EVALUATING)), 0.0, 0.0
    unit = 1 if clock == CLOCKS[0] else 3600
    for step in steps:
        now = ends[: step.results_needed].max(initial=now) + step.thinking_seconds / unit
        for job, trial in step.evaluated:
            length = uneven_seconds(job.architecture, seed) if unit == 1 else trial.cost_seconds / unit
            ends[job.number], busy = max(now, heapq.heappop(free)) + length, busy + length
            heapq.heappush(free, ends[job.number])
    return ends, busy / ranks / ends.max()


def regrets(search: Search, ends: np.ndarray) -> np.ndarray:
    """At each of MOMENTS, that of the winner if the search were stopped then."""
    space, table, result = search.module.space, search.module.truth, np.full(len(MOMENTS), np.nan)
    best = table.best("val_accuracy")
    history = search.problem.history = History(len(space.choices))
    for trial in (search.trials[index] for index in np.argsort(ends)):
        history.append(space.parse(trial.architecture).genes, trial.epochs, trial.fitness)
        if (history.fitness > trial.fitness).sum() < JUDGED:  # no other can change the winner
            key = space.table_key(space.architecture(history.genomes[search.searcher.best()]))
            result[ends[trial.index] <= MOMENTS] = 100 * (best - table.means([key], "val_accuracy")[0])
    return result


def compare(table: str, searchers: dict[str, GuidedEvolution], ranks: int, budget: int, seeds: range) -> None:
    target = TARGET_REGRETS[table]
    for name, searcher in searchers.items():
        module = SearchModule(NatsTopology(), TableLookup(table), searcher, Budget(budget))
        module.prepare(None, standalone_runner("cpu"))
        runs: dict[str, list] = {clock: [] for clock in CLOCKS}
        for seed in seeds:
            steps = steps_of(search := Search(module, seed, ranks))
            for clock in CLOCKS:
                ends, busy = end_times(steps, seed, ranks, clock)
                runs[clock].append((regrets(search, ends), busy))
        for clock, results in runs.items():
            curve, busy = (np.mean(each, axis=0) for each in zip(*results, strict=True))
            reached = f"{MOMENTS[curve <= target][0]:.2f}" if (curve <= target).any() else "never"
            print(f"{table}, {name}, in {clock}: mean regret {target} at {reached}, busy {busy:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--evaluations", type=int, default=64)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--tables", nargs="+", default=list(TARGET_REGRETS), choices=TARGET_REGRETS)
    options = parser.parse_args()
    searchers = {"lag": GuidedEvolution(), "batches": GuidedEvolution(batch_size=options.ranks)}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for table in options.tables:
        compare(table, searchers, options.ranks, options.evaluations, seeds)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):  # as the command does
        main()
