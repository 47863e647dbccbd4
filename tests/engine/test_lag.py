"""Searchers that propose while results are outstanding, and what every trial records."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import (
    TINY_TRAINING,
    Landscape,
    TinyImages,
    journal,
    new_search,
    outcomes,
    run,
    trials_of,
    write_config,
)
from processes import Command, slurm_tasks
from torch import nn

from lightning_nas import Budget, Limits, SearchModule, SearchTrainer
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import UserError
from lightning_nas.evaluators import Result
from lightning_nas.searchers import (
    GeneticAlgorithm,
    GuidedEvolution,
    LocalSearch,
    RandomSearch,
    RegularizedEvolution,
)
from lightning_nas.spaces import ChoiceSpace, NatsSize, NatsTopology
from lightning_nas.storage.journal import Journal

KINDS = [GuidedEvolution, RandomSearch, RegularizedEvolution, LocalSearch]


def lagging(kind, evaluations=40, **settings):
    evaluator = Landscape(short=True, failing_share=0.1)
    return new_search(NatsTopology(), kind(batch_size=2, lag=7), evaluations, evaluator, **settings)


def results(trials):
    return [trial._replace(cost_seconds=0) for trial in trials]  # a failure's cost is measured


def finish_in_any_order(search, stop_after=None):
    """Gives the most jobs that were ever under way at once."""
    rng, running, most = np.random.default_rng(1), [], 0
    while len(search.trials) != stop_after:
        while (jobs := search.step()) is not None:
            running += jobs
        if not running:
            break
        most = max(most, len(running))
        search.record(search.module.run_job(running.pop(rng.integers(len(running))), search.problem.seed))
    return most


@pytest.mark.parametrize("kind", KINDS)
def test_neither_the_order_of_results_nor_a_kill_changes_the_trials(kind):
    expected = results(trials_of(lagging(kind)))
    assert len({(trial.architecture, trial.epochs) for trial in expected}) == 40
    assert finish_in_any_order(shuffled := lagging(kind)) > 4
    assert results(shuffled.seen) == expected

    finish_in_any_order(killed := lagging(kind), stop_after=25)
    assert max(killed.trials) > 24, "the journal should have a gap"
    for state in (None, killed.state_dict()):
        continued = lagging(kind)
        continued.restore(killed.trials.values(), state)
        assert results(trials_of(continued)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_search_with_a_lag_pays_for_all_it_proposed_when_the_space_runs_out(kind, monkeypatch):
    monkeypatch.setattr("lightning_nas.engine.search.FREE_PROPOSALS_IN_A_ROW", 300)
    search = new_search(NatsSize(), kind(lag=3), 1000, limits=Limits(params=18_000))
    finish_in_any_order(search)
    assert 1 < len(search.seen) == len(search.trials) < 20
    assert "searcher" in search.stop_reason


def test_pending_full_trainings_count_towards_those_that_are_due():
    def full_trainings(search):
        return [trial.epochs for trial in trials_of(search)].count(4)

    one_by_one = new_search(NatsTopology(), GuidedEvolution(), 40, Landscape(short=True))
    assert 5 < full_trainings(lagging(GuidedEvolution)) <= full_trainings(one_by_one)


def test_the_lag_follows_the_devices_unless_a_batch_size_is_given():
    assert GuidedEvolution().pace(1) == (1, 0)
    assert GuidedEvolution().pace(8) == (2, 19)
    assert GuidedEvolution(batch_size=8).pace(8) == GuidedEvolution(lag=0).pace(8) == (8, 0)
    assert Search(new_search(NatsSize(), GeneticAlgorithm()).module, 0, devices=8).lag == 0
    alone = new_search(NatsSize(), RandomSearch(), 50)
    assert trials_of(Search(alone.module, 0, devices=64)) == trials_of(alone)


def test_callbacks_stop_at_the_same_trial_on_any_ranks_and_the_lag_is_saved(workspace):
    rule = {"monitor": "best_fitness", "mode": "max", "min_delta": 99, "patience": 2}
    trainer = {"accelerator": "cpu", "callbacks": [{"class_path": "EarlyStopping", "init_args": rule}]}
    model = {"space": "NatsTopology", "evaluator": "helpers.Landscape", "budget": {"evaluations": 99}}
    config = write_config(workspace, model=model, trainer=trainer)
    try:
        assert [task.status() for task in slurm_tasks("fit", "--config", config, "--run_dir", "two")] == [
            0,
            0,
        ]
    finally:
        Command.kill_the_rest()
    saved = yaml.safe_load(Path("two/config.yaml").read_text())
    assert saved["model"]["searcher"]["init_args"]["lag"] == 4
    assert {trial["rank"] for trial in journal(Path("two"))} == {0, 1}
    expected = outcomes(Path("two"))
    assert len(expected) < 20

    run("fit", "--config", "two/config.yaml", "--run_dir", "one")
    run("fit", "--config", config, "--run_dir", "two")
    assert outcomes(Path("one")) == outcomes(Path("two")) == expected


def test_the_failures_of_one_broken_rank_are_all_tried_again(tmp_path):
    trials = trials_of(new_search(NatsTopology(), RandomSearch(), 24))
    broken = {"status": "failed", "fitness": None, "error": "no device", "rank": 1}
    search, stored = new_search(NatsTopology(), RandomSearch(), 99), Journal(tmp_path / "trials.jsonl")
    search.listeners.append(lambda trial: stored.append(trial._asdict()))
    for trial in trials:
        search.record(trial if trial.index % 2 else trial._replace(**broken))
    stored.close()
    with pytest.raises(UserError, match=r"10 evaluations failed in a row.*no device"):
        search.finish()
    assert stored.set_aside_final_failures()
    assert stored.trials() == trials[1::2]

    for searcher in (RandomSearch(), GuidedEvolution()):  # the second now proposes otherwise
        continued = new_search(NatsTopology(), searcher, 30)
        continued.restore(stored.trials())
        assert len({trial.architecture for trial in trials_of(continued) if not trial.error}) == 30


class Measuring(Landscape):
    def evaluate(self, architecture, epochs, seed):
        fitness, cost = super().evaluate(architecture, epochs, seed)
        return Result(fitness, cost, measures={"joules": np.float32(2)}, losses=np.ones(2))


def test_a_trial_has_its_sizes_and_the_evaluators_measures():
    search = new_search(NatsSize(), RandomSearch(), 1, Measuring())
    [trial] = trials_of(search)
    [(params, flops)] = search.problem.sizes(search.problem.history.genomes)
    assert trial.measures == {"params": params, "flops": flops, "joules": 2}
    assert (trial.measure("fitness"), trial.measure("latency_ms")) == (trial.fitness, None)
    assert Trial.from_record(json.loads(json.dumps(trial._asdict()))) == trial

    continued = new_search(NatsSize(), RandomSearch(), 1)
    continued.restore([Trial(*trial[:8])])
    assert continued.trials[0].measures == {"params": params, "flops": flops}


def test_a_minimised_latency_is_measured_for_every_trial():
    limits = Limits(latency_function=lambda network, image: len(list(network.parameters())))
    search = new_search(
        NatsTopology(cells_per_stage=1), RandomSearch(), 3, limits=limits, minimize="latency_ms"
    )
    latencies = [trial.measure("latency_ms") for trial in trials_of(search)]
    assert latencies == search.problem.costs(search.problem.history.genomes).tolist()
    assert len(search.limit_checker.latencies) == 3


def test_real_training_measures_latency_and_keeps_its_gradient_flags(workspace):
    run(*TINY_TRAINING, "--model.budget.evaluations", 1)
    [trial] = journal(Path("run"))
    assert trial["measures"]["latency_ms"] == json.loads(Path("run/best.json").read_text())["latency_ms"] > 0
    changes = {
        "trainer.gradient_clip_val": 1,
        "trainer.accumulate_grad_batches": 2,
        "model.minimize": "flops",
    }
    for name, value in changes.items():
        with pytest.raises(SystemExit, match=f"{name} was"):
            run(*TINY_TRAINING, "--model.budget.evaluations", 2, f"--{name}", value)


def test_python_cannot_add_a_measure_to_minimise(workspace):
    def fit(**settings):
        module = SearchModule(NatsSize(), Landscape(), budget=Budget(2), **settings)
        SearchTrainer(default_root_dir="run", accelerator="cpu", logger=False).fit(module)

    fit()
    with pytest.raises(UserError, match=r"model\.minimize was None"):
        fit(minimize="params")


def test_modules_share_no_defaults():
    first = SearchModule(NatsSize(), Landscape())
    first.budget.evaluations = first.limits.params = 5
    second = SearchModule(NatsSize(), Landscape())
    assert (second.budget, second.limits) == (Budget(), Limits())


class WithoutRelu(ChoiceSpace):
    def __init__(self):
        super().__init__({"width": [2, 3, 4]})

    def network(self, chosen, task):
        layers = nn.Conv2d(task.channels, chosen["width"], 8), nn.GELU(), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(chosen["width"], task.num_classes))


def test_a_start_by_naswt_needs_relus(monkeypatch):
    monkeypatch.setattr("lightning_nas.engine.module.SIGNAL_BATCH_SIZE", 4)
    module = SearchModule(WithoutRelu(), Landscape(), RandomSearch(start="naswt"))
    module.prepare(TinyImages(), standalone_runner("cpu"))
    with pytest.raises(UserError, match=r"nn\.ReLU.*model\.searcher\.start"):
        Search(module, 0).run()
