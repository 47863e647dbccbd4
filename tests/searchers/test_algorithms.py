"""What is particular to each searcher."""

import numpy as np
import pytest
from helpers import Landscape, new_search, trials_of

from lightning_nas.engine.budget import Budget
from lightning_nas.evaluators import Evaluator, Result
from lightning_nas.searchers import GeneticAlgorithm, GuidedEvolution, LocalSearch, NasEaFa
from lightning_nas.searchers.optimism import hopeful_and_diverse
from lightning_nas.searchers.population import Population
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.surrogates import Belief, GaussianProcess, Surrogate
from lightning_nas.surrogates.features import feature_groups


def population(*fitness):
    """Each individual's one gene is its fitness."""
    return Population(np.array(fitness)[:, None], np.array(fitness, dtype=float))


@pytest.mark.parametrize(
    ("selection", "shares"),
    [("random", [1 / 3] * 3), ("ranking", [1 / 6, 3 / 6, 2 / 6]), ("roulette", [0.1, 0.7, 0.2])],
)
def test_lotteries(selection, shares):
    drawn = population(1, 7, 2).lottery(20_000, selection, np.random.default_rng(0))
    assert [(drawn == gene).mean() for gene in (1, 7, 2)] == pytest.approx(shares, abs=0.02)


def test_roulette_copes_with_failures_and_negative_fitness():
    drawn = population(-np.inf, -3, -1).lottery(100, "roulette", np.random.default_rng(0))
    assert set(drawn.ravel()) == {-1}


def test_tournaments_draw_with_replacement():
    drawn = population(1, 7, 2).tournament(20_000, 2, np.random.default_rng(0))
    assert [(drawn == gene).mean() for gene in (1, 7, 2)] == pytest.approx([1 / 9, 5 / 9, 3 / 9], abs=0.02)


@pytest.mark.parametrize(
    ("replacement", "survivors"), [("oldest", [2, 7, 1, 8]), ("worst", [9, 7, 1, 8]), ("best", [9, 8, 7, 3])]
)
def test_replacement(replacement, survivors):
    renewed = population(9, 3, 2, 7).renewed(population(1, 8), 4, replacement, np.random.default_rng(0))
    assert renewed.fitness.tolist() == survivors


def test_random_replacement_spares_any_parent():
    rng = np.random.default_rng(0)
    kept = {tuple(population(9, 3, 2).renewed(population(1, 8), 3, "random", rng).fitness) for _ in range(50)}
    assert kept == {(9, 1, 8), (3, 1, 8), (2, 1, 8)}


class Flat(Evaluator):
    def evaluate(self, architecture, epochs, seed):
        return Result(0.5)


@pytest.mark.parametrize(
    ("settings", "generations"),
    [
        ({"generations": 4}, 4),
        ({"target_fitness": 0.5}, 1),
        ({"patience": 2}, 3),
        ({"stop_when_unchanged": True, "replacement": "best"}, 2),
    ],
)
def test_the_genetic_algorithm_stops(settings, generations):
    search = new_search(NatsSize(), GeneticAlgorithm(**settings), 1000, Flat())
    search.run()
    assert search.searcher.generation == generations
    assert search.stop_reason == "the searcher has finished"


def test_local_search_moves_one_gene_from_the_best_so_far():
    search = new_search(NatsSize(), LocalSearch(starts=3), 30)
    search.run()
    history = search.problem.history
    for step in range(3, 30):
        current = history.genomes[history.fitness[:step].argmax()]
        assert (history.genomes[step] != current).sum() == 1


class Spy(Surrogate):
    def fit(self, problem, genomes, fitness):
        self.genomes, self.fitness = genomes, fitness

    def predict(self, genomes):
        return genomes.sum(axis=1).astype(float)


def test_nas_ea_fa_fits_every_isomorph_and_runs_its_iterations():
    space = NasBench101()
    search = new_search(space, NasEaFa(Spy(), 100, top_k=6, distant_h=4, iterations=3))
    assert len(trials_of(search)) == 30
    history, spy = search.problem.history, search.searcher.surrogate
    isomorphs, rows = space.isomorphs(history.genomes[:20])
    assert len(isomorphs) > 20
    assert (spy.genomes == isomorphs).all()
    assert (spy.fitness == history.fitness[rows]).all()


def test_nas_ea_fa_takes_the_top_then_the_most_distant():
    searcher = new_search(NatsSize(), NasEaFa(top_k=1, distant_h=2)).searcher
    ranked = np.array([[0] * 5, [0] * 5, [1, 0, 0, 0, 0], [3] * 5, [0, 2, 0, 0, 0], [7] * 5])
    assert searcher._top_and_distant(ranked).tolist() == [[0] * 5, [7] * 5, [3] * 5]


def test_a_batch_avoids_twins():
    covariance = np.array([[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1]])
    belief = Belief(np.array([1, 0.9, 0]), np.ones(3), covariance.__getitem__, noise=0.01)
    assert hopeful_and_diverse(belief, 2, optimism=3) == [0, 2]
    assert hopeful_and_diverse(belief, 2, optimism=0) == [0, 1]


@pytest.mark.parametrize(("likeness", "expected"), [(0, 1), (0.3, 2)])
def test_a_pending_proposal_is_taken_to_disappoint(likeness, expected):
    covariance = np.array([[1, likeness, 0], [likeness, 1, 0], [0, 0, 1]])
    # The lead of 0.3 outweighs the uncertainty that the pending one removes, which is worth 0.21.
    belief = Belief(np.array([9, 0.3, 0]), np.ones(3), covariance.__getitem__, noise=0.01)
    assert hopeful_and_diverse(belief, 1, optimism=3, pending=1) == [expected]


def test_the_lag_starts_short_and_a_few_results_are_not_fitted():
    search, early, late = new_search(NatsTopology(), GuidedEvolution(batch_size=2, lag=19), 60), [], []
    while (jobs := search.step()) is not None:
        for job in jobs:
            search.record(search.module.run_job(job, search.problem.seed))
            (early if len(search.seen) < 25 else late).append(len(search.problem.pending))
    assert (max(early), max(late)) == (8, 19)
    assert min(search.forecasts) == 9 + 2 + 2


@pytest.mark.parametrize("batch_size", [1, 4])
def test_guided_trains_most_briefly_and_the_promising_in_full(batch_size):
    searcher = GuidedEvolution(batch_size=batch_size)
    search = new_search(NatsSize(), searcher, evaluator=Landscape(short=True), budget=Budget(seconds=100))
    trials = trials_of(search)
    short, full = ({t.architecture: t.fitness for t in trials if t.epochs == epochs} for epochs in (1, 4))
    assert len(short) > 2 * len(full) > 10
    assert full.keys() < short.keys()
    assert np.mean([short[text] for text in full]) > np.mean(list(short.values()))
    assert search.winner().epochs == 4
    assert 100 <= search.cost_seconds < 104


def test_the_gaussian_process_predicts_and_knows_what_it_has_seen():
    search = new_search(NatsTopology(), GuidedEvolution())
    genomes = search.problem.sample(120)
    counts = NatsTopology().graphs(genomes).operation_counts(4)
    fitness = 90 + 2 * counts[:, 2] - counts[:, 3]
    process = GaussianProcess()
    process.fit(search.problem, genomes[:60], fitness[:60])
    belief = process.belief(genomes)
    assert np.abs(belief.mean - fitness)[60:].mean() < 0.3
    assert belief.mean == pytest.approx(process.predict(genomes))
    assert belief.variance[:60].max() < np.median(belief.variance[60:])
    assert belief.covariance(70)[70] == pytest.approx(belief.variance[70], rel=1e-3)


def test_structural_features_of_a_worked_example():
    space = NasBench101()
    genomes = np.array([space.parse("conv3x3,conv3x3,maxpool3x3:0-1,0-3,1-2,2-4,3-4").genes])
    groups = feature_groups(new_search(space, GuidedEvolution()).problem, genomes)
    # Subsets count in binary over conv3x3, conv1x1, maxpool3x3: the first is the pool alone.
    assert groups["counts"][0].tolist() == [1, 0, 1, 2, 3, 2, 3]
    assert groups["degrees"][0].tolist() == [1, 0, 1, 1, 2, 1, 2] * 2
    assert groups["fewest"][0].tolist() == [0, 0, 0, 0, 1, 0, 1]
    assert groups["shortest"][0].tolist() == [1, 5, 1, 2, 1, 2, 1]


@pytest.mark.parametrize("sign", [1, -1])
def test_naswt_is_trusted_as_far_as_results_bear_it_out(sign):
    problem = new_search(NatsSize(), GuidedEvolution()).problem
    problem.naswt = lambda genomes: 500.0 + problem.space.identities(genomes) % 97  # unrelated to structure
    genomes = problem.sample(200)
    fitness = sign * problem.naswt(genomes)
    process = GaussianProcess(naswt=True)
    process.fit(problem, genomes[:100], fitness[:100])
    assert np.corrcoef(process.predict(genomes[100:]), fitness[100:])[0, 1] > 0.9


def test_a_lucky_training_does_not_win():
    search = new_search(NatsSize(), GuidedEvolution())
    genomes = search.problem.sample(50)
    genomes = genomes[genomes.sum(axis=1).argsort()]
    fitness = genomes.sum(axis=1) + np.random.default_rng(0).normal(0, 2, 50)
    fitness[30] = fitness.max() + 0.1
    for genes, result in zip(genomes, fitness, strict=True):
        search.problem.history.append(genes, 4, result)
    assert search.searcher.best() > 45
