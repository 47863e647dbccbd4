"""The contract that every searcher keeps, on every space."""

import numpy as np
import pytest
from helpers import Landscape, new_search, trials_of

from examples.plain_space import PlainSpace
from lightning_nas.engine.limits import Limits
from lightning_nas.searchers import (
    GeneticAlgorithm,
    GuidedEvolution,
    LocalSearch,
    NasEaFa,
    RandomSearch,
    RegularizedEvolution,
)
from lightning_nas.spaces import CellSpace, NasBench101, NatsSize, NatsTopology
from lightning_nas.surrogates import GaussianProcess, XGBoost

SEARCHERS = {
    "random": RandomSearch(),
    "genetic": GeneticAlgorithm(),
    "genetic-crossover": GeneticAlgorithm(selection="ranking", crossover_rate=0.5, replacement="worst"),
    "regularized": RegularizedEvolution(population_size=10),
    "local": LocalSearch(starts=3),
    "nas-ea-fa": NasEaFa(XGBoost(trees=20)),
    "nas-ea-fa-gp": NasEaFa(GaussianProcess(), inner_generations=3),
    "guided": GuidedEvolution(),
    "guided-trees": GuidedEvolution(XGBoost(trees=20, features="structure"), batch_size=4),
}
SPACES = [
    NasBench101(),
    NatsTopology(),
    NatsSize(),
    CellSpace(["none", "skip", "conv3x3", "examples.gate.Gate"]),
    PlainSpace(4),
]


@pytest.fixture(params=SEARCHERS)
def searcher(request):
    return SEARCHERS[request.param]


@pytest.fixture(params=SPACES, ids=lambda space: space.name)
def space(request):
    return request.param


def test_pays_for_the_budget_in_distinct_valid_pruned_cells(searcher, space):
    search = new_search(space, searcher, 33)
    trials = trials_of(search)
    genomes = search.problem.history.genomes
    assert [trial.index for trial in trials] == list(range(33))
    assert len(set(space.equivalence_classes(genomes))) == 33
    assert space.valid(genomes).all()
    assert (space.prune(genomes) == genomes).all()
    assert search.winner().fitness >= sorted(trial.fitness for trial in trials)[-5]


def test_the_seed_decides_and_the_budget_does_not(searcher, space):
    long, short = (trials_of(new_search(space, searcher, budget)) for budget in (25, 17))
    assert long[:17] == short
    assert short != trials_of(new_search(space, searcher, 17, seed=1))


@pytest.mark.parametrize("with_checkpoint", [False, True])
def test_continues_as_if_never_stopped(searcher, with_checkpoint):
    space, evaluator = NasBench101(), Landscape(short=True)
    first = new_search(space, searcher, 23, evaluator)
    stored = trials_of(first)
    del stored[-2]  # as when another rank was still busy
    continued = new_search(space, searcher, 40, evaluator)
    continued.restore(stored, first.state_dict() if with_checkpoint else None)
    paid = []
    continued.listeners.append(paid.append)
    assert trials_of(continued) == trials_of(new_search(space, searcher, 40, evaluator))
    assert len(paid) == 40 - 22


def test_asking_for_the_winner_changes_nothing(searcher):
    watched = new_search(NatsTopology(), searcher, 25)
    watched.listeners.append(lambda _: watched.winner())
    assert trials_of(watched) == trials_of(new_search(NatsTopology(), searcher, 25))


def test_failed_trials_never_win_or_stop_it(searcher):
    search = new_search(NatsTopology(), searcher, 40, Landscape(failing_share=0.4))
    assert {trial.status for trial in trials_of(search)} == {"ok", "failed"}
    assert len(search.trials) == 40
    assert search.winner().status == "ok"


def test_keeps_within_limits(searcher, space):
    typical = np.median(
        new_search(space, searcher).problem.sizes(space.sample(99, np.random.default_rng(0))), axis=0
    )
    search = new_search(space, searcher, 25, limits=Limits(*typical))
    assert len(trials_of(search)) == 25
    assert (search.problem.sizes(search.problem.history.genomes) <= typical).all()


def test_ends_when_the_space_runs_out(searcher, monkeypatch):
    monkeypatch.setattr("lightning_nas.engine.search.FREE_PROPOSALS_IN_A_ROW", 300)
    search = new_search(NatsSize(), searcher, 1000, limits=Limits(params=18_000))
    assert 1 < len(trials_of(search)) < 20
    assert "searcher" in search.stop_reason


@pytest.mark.parametrize("name", [name for name in SEARCHERS if name != "random"])
def test_learns_more_than_random_search(name):
    def late_fitness(searcher):
        runs = [trials_of(new_search(NatsSize(), searcher, 60, seed=seed)) for seed in range(3)]
        return np.mean([trial.fitness for trials in runs for trial in trials[30:]])

    assert late_fitness(SEARCHERS[name]) > late_fitness(RandomSearch()) + 1


@pytest.mark.parametrize(
    "kind", [RandomSearch, GeneticAlgorithm, RegularizedEvolution, LocalSearch, NasEaFa, GuidedEvolution]
)
def test_the_largest_start_begins_large(kind):
    search = new_search(NatsTopology(), kind(start="largest"), 2)
    search.run()
    assert (search.problem.sizes(search.problem.history.genomes)[:, 0] > 800_000).all()
