"""Reports: the numbers against hand-worked cases, and the files that awkward inputs give."""

import csv
import math
import re
from base64 import b64encode
from html import escape

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from lightning_nas.reports import records
from lightning_nas.reports.figures import curves_figure
from lightning_nas.reports.measures import find_measures
from lightning_nas.reports.methods import split_methods
from lightning_nas.reports.output import replace_files
from lightning_nas.reports.report import write_report
from lightning_nas.reports.statistics import estimate, holm, mann_whitney
from lightning_nas.searchers.winner import front
from lightning_nas.studies.rows import TRIAL_FIELDS, labelled

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
T_2_SEEDS, T_3_SEEDS = 12.7062, 4.3027


def run(method, seed, fitness, truth=None, costs=10.0, epochs=200, params=None, error="OSError: full"):
    """A search in which None is a failed trial. The table has validation accuracy, at best 1."""
    count = len(fitness)
    epochs = np.broadcast_to(epochs, count)
    winners, leader = [], None
    for position, value in enumerate(fitness):
        if value is not None and epochs[position] == 200 and (leader is None or value > fitness[leader]):
            leader = position
        winners.append(leader)
    winners, unknown = pa.array(winners, pa.int64()), pa.nulls(count, pa.float64())
    columns = {
        "index": range(count),
        "architecture": [f"cell-{seed}-{position}" for position in range(count)],
        "status": ["failed" if value is None else "ok" for value in fitness],
        "fitness": fitness,
        "epochs": epochs,
        "cost_seconds": np.broadcast_to(costs, count).astype(float),
        "error": [error if value is None else None for value in fitness],
    }
    columns = {field.name: pa.array(columns[field.name], field.type) for field in TRIAL_FIELDS}
    columns["params"] = columns["flops"] = pa.array(params or range(1000, 1000 + count))
    columns["trial_val_accuracy"] = pa.array(truth, pa.float64()) if truth else unknown
    columns["trial_test_accuracy"] = columns["best_test_accuracy"] = unknown
    columns["best"] = columns["architecture"].take(winners)
    columns["best_fitness"] = columns["fitness"].take(winners)
    columns["best_val_accuracy"] = columns["trial_val_accuracy"].take(winners)
    regrets = pa.array([100 * (1 - value) for value in truth], pa.float64()) if truth else unknown
    columns["regret"] = regrets.take(winners)
    return labelled(pa.table(columns), method, seed)


def looked_up(method, seed, accuracies, **options):
    return run(method, seed, accuracies, [value or 0.1 for value in accuracies], **options)


def about(fitness_name="validation accuracy", simulated_cost=True, source_changed=False, **budget):
    return {
        "fitness_name": fitness_name,
        "simulated_cost": simulated_cost,
        "source_changed": source_changed,
        "epochs": 200,
        "budget": {"evaluations": None, "seconds": None, "wall_time": None} | budget,
    }


def analyse(runs, **facts):
    methods = split_methods(pa.concat_tables(runs), facts)
    return methods, find_measures(methods)


def report(folder, runs, methods, cell=None):
    facts = {"title": "<b>title", "table": None, "methods": methods}
    text = write_report(pa.concat_tables(runs), facts, folder, cell)
    return text, (folder / "index.html").read_text(encoding="utf-8")


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def figures(monkeypatch):
    """Every figure that is saved."""
    saved, savefig = [], Figure.savefig

    def keep(figure, *arguments, **options):
        savefig(figure, *arguments, **options | {"dpi": 30})
        saved.append(figure)

    monkeypatch.setattr(Figure, "savefig", keep)
    return saved


def words_of(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def test_the_interval_is_students():
    mean, margin = estimate(np.array([[1.0, 5.0], [2.0, 5.0], [3.0, 5.0]]))
    assert mean.tolist() == [2, 5]
    assert margin == pytest.approx([T_3_SEEDS / math.sqrt(3), 0], abs=1e-4)


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]) == [1, 1]


def test_mann_whitney():
    # Of the 20 ways to share six ranks, two are this lopsided.
    assert mann_whitney(np.array([4.0, 5, 6]), np.array([1.0, 2, 3])) == pytest.approx((1, 0.1))
    assert mann_whitney(np.array([np.nan, 3]), np.array([-9.0, 3]))[0] == 1.5 / 4
    assert mann_whitney(np.ones(3), np.ones(3)) == (0.5, 1)


def test_the_front_drops_ties_and_whatever_is_beaten():
    sizes, values = np.array([3.0, 1, 2, 2, 4, 5, 1]), np.array([7.0, 5, 6, 7, 9, 8, 5])
    assert front(values, sizes).tolist() == [1, 3, 4]


def test_a_run_that_ends_early_carries_its_best_forward():
    runs = [looked_up("a", 1, [0.5, 0.7, 0.6, 0.9]), looked_up("a", 0, [0.8])]
    (method,), measures = analyse(runs, a=about(evaluations=4))
    budgets, mean, margin = measures.verdicts[0].curve(method, "evaluations")
    assert budgets.tolist() == [1, 2, 3, 4]
    assert mean == pytest.approx([35, 25, 25, 15])
    assert margin == pytest.approx(T_2_SEEDS * np.array([15, 5, 5, 5]), rel=1e-4)


def test_only_finished_trials_count_and_a_mean_needs_every_seed():
    runs = [looked_up("a", 0, [0.5, 0.9], costs=[10, 20]), looked_up("a", 1, [None, 0.7], costs=[5, 10])]
    (method,), measures = analyse(runs, a=about())
    mean, _ = measures.accuracies[0].at(method, "seconds", np.array([4, 14.9, 15, 29.9, 30, 99]))
    assert mean == pytest.approx([np.nan, np.nan, 60, 60, 80, 80], nan_ok=True)


def test_a_score_returns_its_best_and_only_the_oracle_sees_better():
    runs = [run("a", 0, [1.0, 2.0, 3.0], [0.6, 0.9, 0.7]), run("a", 1, [3.0, 2.0, 1.0], [0.5, 0.4, 0.8])]
    (method,), measures = analyse(runs, a=about("NASWT score"))
    assert measures.accuracies[0].curve(method, "evaluations").mean == pytest.approx([55, 70, 60])
    assert measures.oracles[0].curve(method, "evaluations").mean == pytest.approx([55, 70, 85])


def test_checkpoints_stop_at_each_methods_budget():
    rising = [0.3 + step / 100 for step in range(60)]
    runs = [looked_up("long", 0, rising), looked_up("short", 0, rising[:10])]
    methods, measures = analyse(runs, long=about(evaluations=1000), short=about(evaluations=30))
    found = records.results(measures.accuracies[0], records.checkpoints(methods))
    assert {(row["method"], row["evaluations"]): round(row["mean"]) for row in found} == {
        **{("long", 25): 54, ("long", 30): 59, ("long", 50): 79, ("long", "end"): 89},
        **{("short", 25): 39, ("short", 30): 39, ("short", "end"): 39},
    }


@pytest.mark.parametrize(("axis", "budget"), [("evaluations", 1), ("seconds", 15)])
def test_methods_are_compared_at_their_common_budget(axis, budget):
    runs = [looked_up("long", seed, [0.1 + seed / 100, 0.9]) for seed in range(3)]
    runs += [looked_up("short", seed, [0.5 + seed / 100]) for seed in range(3)]
    _, measures = analyse(runs, long=about(evaluations=2, seconds=999), short=about(**{axis: budget}))
    (test,) = records.seed_tests(measures.verdicts[0])
    assert (test["method"], test["axis"], test["budget"], test["chance_better"]) == ("long", axis, budget, 0)
    assert (test["mean"], test["other_mean"], test["p_holm"]) == pytest.approx((89, 49, 0.1))


def test_kolmogorov_smirnov_pools_the_seeds():
    runs = [looked_up("a", 0, [0.1, 0.2]), looked_up("a", 1, [0.3, 0.6]), looked_up("b", 0, [0.4, 0.5])]
    (test,) = records.distribution_tests(analyse(runs, a=about(), b=about())[1].qualities[0])
    assert (test["trials"], test["other_trials"], test["statistic"]) == (4, 2, 0.75)


def test_the_front_is_common_to_all_methods():
    runs = [
        looked_up("a", 0, [0.5, 0.6, 0.9], params=[1, 3, 4]),
        looked_up("b", 0, [0.7, 0.8], params=[2, 5]),
    ]
    found = records.front_records(analyse(runs, a=about(), b=about())[1].qualities[0], "params")
    assert [(row["method"], row["params"]) for row in found] == [("a", 1), ("b", 2), ("a", 4)]


def test_unlike_fitnesses_are_not_compared():
    runs = [run(name, seed, [0.5 + seed]) for name in "abc" for seed in range(2)]
    _, measures = analyse(runs, a=about(), b=about("speed"), c=about())
    tests = [test for measure in measures.verdicts for test in records.seed_tests(measure)]
    assert [(test["method"], test["other_method"]) for test in tests] == [("a", "c")]


def test_figures_skip_the_warm_up_keep_their_colours_and_say_what_cost_is(figures):
    runs = [looked_up(name, 0, [0.1, *np.linspace(0.9, 0.91, 49)]) for name in "ab"]
    methods, measures = analyse(runs, a=about(), b=about("NASWT score", simulated_cost=False))
    for shown in (methods, methods[1:]):
        curves_figure(measures.accuracies[0], shown, "seconds")
    both, alone = (figure.axes[0] for figure in figures)
    assert 89 < both.get_ylim()[0] < 91 < both.get_ylim()[1] < 92
    assert both.lines[0].get_color() != both.lines[1].get_color() == alone.lines[0].get_color()
    assert [text.get_text() for text in both.get_legend().get_texts()] == ["a", "b (measured)"]
    assert alone.get_xlabel() == "Measured evaluation time (seconds)"


def test_a_study_keeps_names_as_text_and_warns_everywhere(tmp_path, figures):
    odd, formula = r"_$\bad$<i>", "=1+1"
    runs = [looked_up(odd, seed, [0.5, None, 0.7 + seed / 10], error="@<script>") for seed in range(2)]
    runs += [looked_up(formula, seed, [0.6, 0.4, 0.3]) for seed in range(2)]
    methods = {odd: about("test accuracy", source_changed=True), formula: about("test accuracy")}
    text, page = report(tmp_path, runs, methods)

    assert re.search(r"<i> +25\.00 ± 63\.53\n", text)
    assert not re.search('<(i|b|script)>|(src|href)="(?!data:|#)', page)
    for words in ("Searched on test accuracy", f"changed since these results were made: {odd}."):
        assert words in text
        assert escape(words) in page
    assert len(figures) == len(list(tmp_path.glob("*.png"))) == page.count("<img") == 7
    for figure in figures:
        assert "Searched on test accuracy" in words_of(figure)
        assert odd in words_of(figure)
    tables = {path.stem: read_csv(path) for path in tmp_path.glob("*.csv")}
    assert len(tables) == 7
    assert {row["note"] for rows in tables.values() for row in rows} == {"searched on test accuracy"}
    assert {row["method"] for row in tables["results"]} == {odd, "'=1+1"}
    assert [(row["trials"], row["error"]) for row in tables["failures"]] == [("2", "'@<script>")]


def test_a_mixed_study_draws_each_kind_apart_and_a_failed_seed_has_no_mean(tmp_path, figures):
    runs = [looked_up("trained", seed, [0.5, 0.5], costs=0) for seed in range(2)]
    runs += [run("scored", seed, [7.0, 8.0], [0.6, 0.4], costs=0) for seed in range(2)]
    runs += [looked_up("broken", 0, [0.9], costs=0), looked_up("broken", 1, [None], costs=0)]
    text, page = report(tmp_path, runs, {"trained": about(), "scored": about("score"), "broken": about()})
    assert re.search(r"broken +n/a\n", text)
    assert "broken has no winner in 1 of 2 seeds" in text
    assert "test accuracy" not in text + page
    names = {path.stem for path in tmp_path.glob("*.png")}
    assert {"regret-evaluations-by-accuracy", "regret-evaluations-by-score"} <= names
    assert "oracle-val-accuracy-evaluations" in names
    assert not any("seconds" in name for name in names)


def test_a_run_without_a_table(tmp_path, figures):
    trials = run("Mine", 0, [0.95, None, 0.6, 0.8], epochs=[12, 200, 200, 200])
    text, page = report(tmp_path, [trials], {"Mine": about(simulated_cost=False)}, Image.new("RGB", (9, 9)))
    assert re.search(r"Winner +cell-0-3\n +Fitness +80\.00% validation accuracy", text)
    assert "4, 1 of them short" in text
    assert "40.0 s measured" in text
    assert "OSError: full" in page
    assert [row["index"] for row in read_csv(tmp_path / "top-trials.csv")] == ["3", "2"]
    assert "Short training" in words_of(figures[0])
    assert b64encode((tmp_path / "winner.png").read_bytes()).decode() in page


@pytest.mark.parametrize(("fitness", "winner"), [([0.0], "cell-0-0"), ([None, None], "none yet")])
@pytest.mark.parametrize("tabled", [True, False])
def test_a_run_with_next_to_nothing(tmp_path, figures, fitness, winner, tabled):
    text, _ = report(
        tmp_path, [run("a", 0, fitness, [1.0] * len(fitness) if tabled else None)], {"a": about()}
    )
    assert re.search(f"Winner +{winner}\n", text)


def test_older_files_go_but_the_users_stay(tmp_path):
    replace_files(tmp_path, {"old.png": b"1", "index.html": b"1"})
    (tmp_path / "mine.png").touch()
    replace_files(tmp_path, {"index.html": b"2"})
    assert {path.name: path.read_bytes() for path in tmp_path.glob("[!.]*")} == {
        "index.html": b"2",
        "mine.png": b"",
    }
