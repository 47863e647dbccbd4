"""Shows the front of a search that has `minimize`: in `front.json`, and in TensorBoard."""

import io

import numpy as np
from PIL import Image
from pytorch_lightning import Trainer

from lightning_nas.callbacks.tensorboard import tensorboards
from lightning_nas.engine.front import front_of
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.storage.run_folder import RunFolder, write_manifest

DRAWING_SECONDS = 30


def search_front(search: Search) -> list[Trial]:
    """Cheapest first. Empty if nothing is minimised."""
    minimize = search.module.minimize
    return front_of(search.trials.values(), search.problem.schedules[-1], minimize) if minimize else []


class Front(SearchCallback):
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        self.folder.front.unlink(missing_ok=True)  # a kill must not leave an outdated front behind
        self.boards = [each.experiment for each in tensorboards(trainer)]
        self.drawn_at = search.elapsed

    def on_generation_end(self, search: Search, trials: list[Trial]) -> None:
        if trials and search.elapsed - self.drawn_at > DRAWING_SECONDS:
            self._draw(search)

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        module = search.module
        if front := search_front(search):
            members = [module.describe(trial) for trial in front]
            write_manifest(self.folder.front, {"minimize": module.minimize, "front": members})
            self._draw(search)
            for board in self.boards:
                board.close()

    def _draw(self, search: Search) -> None:
        if self.boards and (front := search_front(search)):
            picture, table = _picture(search, front[-1]), _table(search, front)
            for board in self.boards:
                board.add_image("front/picture", picture, len(search.trials), dataformats="HWC")
                board.add_text("front/architectures", table, len(search.trials))
        self.drawn_at = search.elapsed


def _picture(search: Search, winner: Trial) -> np.ndarray:
    """The report's figure."""
    from lightning_nas.reports.canvas import house_style
    from lightning_nas.reports.front import front_figure
    from lightning_nas.reports.measures import full_fitness_measures
    from lightning_nas.reports.methods import Method
    from lightning_nas.reports.records import front_records
    from lightning_nas.studies.rows import labelled, trial_rows

    trials, facts = sorted(search.trials.values()), search.module.facts()
    name = type(search.searcher).__name__
    rows = trial_rows(trials, [trials.index(winner)] * len(trials), facts, truth=None)
    [measure] = full_fitness_measures([Method(name, 0, facts, labelled(rows, name, search.problem.seed))])
    with house_style():
        figure = front_figure(measure, front_records(measure, facts["minimize"]), facts["minimize"])
    assert figure
    return np.asarray(Image.open(io.BytesIO(figure.png)).convert("RGB"))


def _table(search: Search, front: list[Trial]) -> str:
    """Indented, so that Markdown leaves the bars and tildes of architectures alone."""
    cost = str(search.module.minimize)
    lines = [
        f"{trial.measures[cost]:>14,.10g} {trial.fitness:>10.6g}  {trial.architecture}" for trial in front
    ]
    return "\n".join(f"    {line}" for line in [f"{cost:>14} {'fitness':>10}  architecture", *lines])
