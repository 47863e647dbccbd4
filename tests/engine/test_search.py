"""Paying, limits, failures and look-ups, apart from any command."""

import numpy as np
import pytest
from helpers import Landscape, new_search, trials_of

from lightning_nas.engine.budget import Budget
from lightning_nas.engine.limits import Limits
from lightning_nas.errors import UserError
from lightning_nas.evaluators import TableLookup
from lightning_nas.searchers import GuidedEvolution, NasEaFa, RandomSearch, Searcher
from lightning_nas.spaces import NasBench101, NatsTopology
from lightning_nas.storage.journal import Journal

# A convolution after a skip, the same before one, a repeat, and a cell with no path.
TWINS = np.array([[1, 0, 0, 0, 3, 0], [3, 0, 0, 0, 1, 0], [1, 0, 0, 0, 3, 0], [3, 0, 0, 0, 0, 0]])


class Scripted(Searcher):
    told = None

    def ask(self):
        return TWINS if self.told is None else self.finished()

    def tell(self, genomes, fitness):
        self.told = fitness.tolist()


def test_nothing_is_paid_for_twice():
    search = new_search(NatsTopology(), Scripted())
    [trial] = trials_of(search)
    assert search.searcher.told == [trial.fitness] * 3 + [-np.inf]


def test_equivalence_can_be_turned_off():
    search = new_search(NatsTopology(), Scripted(), merge_equivalent=False)
    first, second = trials_of(search)
    assert search.searcher.told == [first.fitness, second.fitness, first.fitness, -np.inf]


def test_a_run_of_failures_stops_with_the_first_error():
    search = new_search(NatsTopology(), RandomSearch(), 100, Landscape(failing_share=1))
    with pytest.raises(UserError, match=r"10 evaluations failed in a row.*MemoryError: too large"):
        search.run()
    assert len(search.trials) == 10


def test_wall_time_ends_a_search():
    search = new_search(
        NatsTopology(), RandomSearch(), evaluator=Landscape(pause=0.05), budget=Budget(wall_time=0.3)
    )
    assert len(trials_of(search)) <= 6
    assert "wall_time" in search.stop_reason
    assert Budget(wall_time="1:02:03").wall_seconds == 3723


def test_the_journal_wins_over_a_searcher_that_now_chooses_otherwise():
    stored = trials_of(new_search(NatsTopology(), NasEaFa(), 12, seed=1))
    search = new_search(NatsTopology(), NasEaFa(), 20)
    search.restore(stored)
    trials = trials_of(search)
    assert trials[:12] == stored
    assert len({trial.architecture for trial in trials}) == 20


def test_a_checkpoint_spares_the_asking(monkeypatch):
    first = new_search(NatsTopology(), GuidedEvolution(), 10)
    stored = trials_of(first)
    continued = new_search(NatsTopology(), GuidedEvolution(), 11)
    continued.restore(stored, first.state_dict())
    asked, ask = [], continued.searcher.ask
    monkeypatch.setattr(continued.searcher, "ask", lambda: asked.append(len(continued.seen)) or ask())
    continued.run()
    assert asked == [10]


def test_a_torn_last_line_is_dropped_and_other_damage_is_named(tmp_path):
    journal = Journal(tmp_path / "lines")
    journal.path.write_text('{"a": 1}\n{"a": ')
    assert journal.read() == [{"a": 1}]
    journal.append({"a": 2})
    journal.close()
    assert journal.read() == [{"a": 1}, {"a": 2}]
    journal.path.write_text('{"a": 1}\n{"a\n{"a": 2}\n')
    with pytest.raises(UserError, match="Line 2"):
        journal.read()


def test_a_look_up_is_one_repeat_fixed_by_the_seed():
    space, single, averaged = NatsTopology(), TableLookup(), TableLookup(average_repeats=True)
    cell = space.architecture(np.array([4, 2, 1, 2, 1, 1]))
    for evaluator in (single, averaged):
        new_search(space, RandomSearch(), evaluator=evaluator)
    answers = [single.evaluate(cell, 200, seed).fitness for seed in range(30)]
    assert answers == [single.evaluate(cell, 200, seed).fitness for seed in range(30)]
    assert sorted(set(answers)) == pytest.approx([0.81616, 0.82092, 0.8224])
    assert averaged.evaluate(cell, 200, 0) == pytest.approx((0.819827, 1444.2186), rel=1e-5)


@pytest.mark.parametrize("space", [NatsTopology(), NasBench101()], ids=lambda space: space.name)
def test_an_impossible_limit_names_the_smallest_network(space):
    smallest = {"nats-topology": 73_306, "nasbench101": 227_274}[space.name]
    with pytest.raises(UserError, match=f"{smallest:,} parameters"):
        new_search(space, RandomSearch(), limits=Limits(params=smallest - 1))
    assert trials_of(new_search(space, RandomSearch(), 1, limits=Limits(params=smallest)))


def latency_by_size(network, image):
    assert image.shape == (1, 3, 32, 32)
    return sum(parameter.numel() for parameter in network.parameters()) / 10_000


def test_latency_is_checked_before_paying_and_stored(tmp_path):
    space, limits = NatsTopology(cells_per_stage=1), Limits(latency_ms=13, latency_function=latency_by_size)
    search = new_search(space, GuidedEvolution(), 15, limits=limits)
    search.limit_checker.store_in(journal := Journal(tmp_path / "latencies"))
    trials = trials_of(search)
    journal.close()
    stored = {line["architecture"]: line["latency_ms"] for line in journal.read()}
    assert len(trials) == 15
    assert all(stored[trial.architecture] <= 13 for trial in trials)
    assert max(stored.values()) > 13
    assert len(stored) < 50  # what is plainly too slow is soon no longer measured


def test_an_impossible_latency_is_reported():
    with pytest.raises(UserError, match="fastest of the smallest takes"):
        new_search(NatsTopology(cells_per_stage=1), RandomSearch(), limits=Limits(latency_ms=1e-4)).run()
