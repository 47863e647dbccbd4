"""What a search says when it begins and when it ends."""

import shlex

from pytorch_lightning import Trainer

from lightning_nas.callbacks.front import search_front
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.evaluators import Training
from lightning_nas.reports.wording import command_name, duration_text, fitness_text
from lightning_nas.storage.run_folder import RunFolder
from lightning_nas.training.retrain.results import MEASURES

STARTS = {"largest": "the largest", "naswt": "the best by NASWT"}


class Summary(SearchCallback):
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        module = search.module
        print(
            f"{type(search.searcher).__name__} on {type(module.space).__name__}, by {_fitness_name(search)}"
        )
        if module.minimize:
            print(f"Trade-off: the whole front of fitness against {module.minimize}")
        elif search.searcher.start != "random":
            print(f"Start: {STARTS[search.searcher.start]} of a random sample")
        if module.images:
            for label, text in module.images.summary.items():
                print(f"{label}: {text}")
            print(f"Samples: {self.folder.samples}, and each image's part is in {self.folder.split.name}")
        if module.evaluator.table:
            print(f"Table: {module.evaluator.table.description}")
        if module.report_table and module.truth:
            print(f"Table, for reports only: {module.truth.description}")
        continuing = f", continuing after {len(search.trials)} evaluations" if search.trials else ""
        print(f"Folder: {self.folder.path}{continuing}", flush=True)

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        print(f"\nStopped: {search.stop_reason or 'the Trainer or one of its callbacks ended the search'}.")
        lines = _result(search, winner) | {"Cost": _cost(search)} | self._next_steps(search, winner)
        for label, text in lines.items():
            print(f"  {label:<10}{text}")
        if front := search_front(search):
            print(f"\n{_front_table(search, front)}\n  All their measures are in {self.folder.front}")

    def _next_steps(self, search: Search, winner: Trial | None) -> dict[str, str]:
        folder = shlex.quote(str(self.folder.path))
        steps = {"Curves": f"{command_name('tensorboard')} --logdir {folder}"}
        if self.folder.config.exists():
            steps["Report"] = f"{command_name()} report --run_dir {folder}"
            if search.interrupted:
                config = shlex.quote(str(self.folder.config))
                steps["Continue"] = f"{command_name()} fit --config {config} --run_dir {folder}"
            elif winner and isinstance(search.module.evaluator, Training):
                steps["Next"] = f"{command_name()} retrain --run_dir {folder}"
                if minimize := search.module.minimize:
                    steps["Smaller"] = f"{steps['Next']} --model.limits.{minimize} N"
        return steps


def _fitness_name(search: Search) -> str:
    name = search.module.evaluator.fitness_name
    return f"{name} (searched on, so no independent test)" if name == "test accuracy" else name


def _result(search: Search, winner: Trial | None) -> dict[str, str]:
    if winner is None:
        return {"Best": "none yet, as no full evaluation has given a fitness"} | _remedy(search)
    facts = search.module.describe(winner)
    lines = {
        "Best": winner.architecture,
        "Fitness": f"{fitness_text(winner.fitness_or_worst, facts['fitness_name'])} {_fitness_name(search)}",
        "Size": "unknown, as the table does not give its images' shape. Name them with --data",
    }
    if search.module.sized_task:
        lines["Size"] = f"{facts['params'] / 1e6:.3f} M parameters, {facts['flops'] / 1e6:,.2f} M FLOPs"
    columns = {"validation": "table_val_accuracy", "test": "table_test_accuracy"}
    if means := [f"{facts[column]:.2%} {name}" for name, column in columns.items() if column in facts]:
        lines["In table"] = f"{' and '.join(means)} accuracy, as the mean of its trainings"
    return lines


def _front_table(search: Search, front: list[Trial]) -> str:
    cost, name = str(search.module.minimize), search.module.evaluator.fitness_name
    _, form = MEASURES[cost]
    lines = [f"The front of {name} against {cost}:"]
    for trial in front:
        size, fitness = form.format(trial.measures[cost]), fitness_text(trial.fitness_or_worst, name)
        lines.append(f"  {size:>20}  {fitness:>8}  {trial.architecture}")
    return "\n".join(lines)


def _remedy(search: Search) -> dict[str, str]:
    if search.interrupted:
        return {}
    if not search.out_of_time():
        return {"Remedy": "continue this run with a larger budget"}
    longer = f"continue this run with a --model.budget.wall_time above {search.elapsed:.0f} (seconds)"
    cheaper = ", or start one with fewer --model.evaluator.epochs, or with fewer or smaller images"
    return {"Remedy": longer + cheaper if isinstance(search.module.evaluator, Training) else longer}


def _cost(search: Search) -> str:
    parts = [f"{len(search.trials)} evaluations"]
    if failed := sum(trial.status == "failed" for trial in search.trials.values()):
        parts.append(f"{failed} of them failed (see trials.jsonl)")
    if search.cost_seconds:
        kind = "of simulated training" if search.module.evaluator.table else "of device time"
        parts.append(f"{duration_text(search.cost_seconds)} {kind}")
    return ", ".join([*parts, f"{duration_text(search.elapsed)} on the clock"])
