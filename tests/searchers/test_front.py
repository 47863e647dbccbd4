"""Searches along the front, and the rule that ranks their results."""

from collections import Counter

import numpy as np
import pytest
from helpers import Landscape, new_search, trials_of

from lightning_nas import Limits
from lightning_nas.engine.front import front_of, ranked
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import UserError
from lightning_nas.evaluators import Result, TableLookup
from lightning_nas.searchers import GuidedEvolution, Nsga2
from lightning_nas.searchers.front import ask_along_front
from lightning_nas.searchers.nsga2 import crowding_distances, non_dominated_sort
from lightning_nas.spaces import ChoiceSpace, NasBench101, NatsTopology
from lightning_nas.studies.truth import Truth

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Tiny(ChoiceSpace):
    def __init__(self):
        super().__init__({"a": [1, 2, 3], "b": [1, 2, 3]})

    def sizes(self, genomes, task):
        return np.column_stack([1 + genomes @ [3, 1], 1 + genomes @ [1, 3]])

    def network(self, chosen, task):
        raise AssertionError("no network is needed")


class Constant(Landscape):
    def evaluate(self, architecture, epochs, seed):
        return Result(1.0)


def trial(index, fitness, epochs=4, **measures):
    return Trial(index, str(index), "ok", fitness, epochs, 0, measures=measures)


def test_ties_go_to_the_minimised_measure_and_only_full_results_count():
    trials = [
        trial(0, 0.9, params=1, flops=9),
        trial(1, 0.9, params=2, flops=8),
        trial(2, 0.5, params=1, flops=3),
        trial(3, 0.5, params=1, flops=3),
        trial(4, 1.0, epochs=1, params=1, flops=1),
        trial(5, None, params=1, flops=1),
    ]
    assert [each.index for each in ranked(trials[::-1], 4)] == [0, 1, 2, 3]
    assert [each.index for each in ranked(trials, 4, "flops")] == [1, 0, 2, 3]
    assert [each.index for each in front_of(trials, 4, "flops")] == [2, 1]
    assert [each.index for each in front_of(trials, 4, "params")] == [0]
    assert front_of(trials, 4, "latency_ms") == front_of([], 4, "params") == []


def test_nsga2_sorts_and_crowds_as_the_paper_does():
    losses = np.array([[0, 4], [1, 2], [3, 1], [4, 0], [2, 3], [2, 3], [4, 4]])
    assert non_dominated_sort(losses).tolist() == [0, 0, 0, 0, 1, 1, 2]
    assert crowding_distances(losses[:4]).tolist() == [np.inf, 3 / 4 + 3 / 4, 3 / 4 + 2 / 4, np.inf]


def test_nsga2_needs_a_second_objective():
    with pytest.raises(UserError, match=r"--model\.minimize params"):
        new_search(NatsTopology(), Nsga2(), 5)


@pytest.mark.parametrize("searcher", [GuidedEvolution(batch_size=3), GuidedEvolution(lag=4), Nsga2(5)])
def test_a_search_keeps_to_limits_survives_failures_and_repeats(searcher):
    def search():
        settings = {"minimize": "flops", "limits": Limits(params=3e6)}
        return new_search(NasBench101(), searcher, 14, Landscape(failing_share=0.3), **settings)

    trials = trials_of(search())
    assert len({each.architecture for each in trials}) == 14
    assert max(each.measures["params"] for each in trials) <= 3e6
    assert [each[:4] for each in trials_of(search())] == [each[:4] for each in trials]


@pytest.mark.parametrize("searcher", [GuidedEvolution(), Nsga2(3)])
@pytest.mark.parametrize("evaluator", [Constant(), Landscape(short=True)])
def test_a_small_space_is_used_up_and_the_winner_tops_the_front(searcher, evaluator):
    search = new_search(Tiny(), searcher, 100, evaluator, minimize="flops")
    assert sum(each.epochs == 4 for each in trials_of(search)) == 9
    assert search.winner() == front_of(search.seen, 4, "flops")[-1]


def test_full_trainings_follow_short_ones_at_several_sizes():
    search = new_search(NatsTopology(), GuidedEvolution(), 24, TableLookupWithShort(), minimize="params")
    trials = trials_of(search)
    full = [each for each in trials if each.epochs == 200]
    counts = Counter(each.architecture for each in trials)
    assert {counts[each.architecture] for each in full} == {2}
    assert len(front_of(full, 200, "params")) >= 4


class TableLookupWithShort(TableLookup):
    def setup(self, space, data, runner):
        super().setup(space, data, runner)
        self.schedules = (50, 200)

    def evaluate(self, architecture, epochs, seed):
        return super().evaluate(architecture, 200, seed)


def test_a_pending_architecture_counts_like_an_earlier_pick_of_the_batch():
    def ask(count, pending=None):
        search = new_search(NatsTopology(), GuidedEvolution(), 9, TableLookup(), minimize="params")
        search.run()
        if pending is not None:
            search.problem.pending = pending
            search.problem.known.update(search.problem.keys(pending))
        return search.problem.keys(
            batch := ask_along_front(search.problem, search.searcher.surrogate, count)
        ), batch

    keys, batch = ask(4)
    assert ask(2, batch[:2])[0] == keys[2:]


def test_guided_evolution_comes_far_closer_to_the_true_front_than_nsga2():
    def gap(searcher, seed):
        search = new_search(NatsTopology(), searcher, 40, TableLookup("cifar100"), seed, minimize="params")
        truth = Truth(search.module.truth, NatsTopology(), search.module.task, Limits())
        return truth.gaps(trials_of(search), 200, "params")[-1]

    guided, nsga2 = (np.mean([gap(kind(), seed) for seed in range(2)]) for kind in (GuidedEvolution, Nsga2))
    assert guided < 0.9 < nsga2
