"""A search's curves, for TensorBoard or any other logger."""

import numpy as np
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import TensorBoardLogger

from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.reports.drawing import draw_cell

FEWEST_FORECASTS, POOLED_FORECASTS = 5, 20
DRAWING_SECONDS = 10


def tensorboards(trainer: Trainer) -> list[TensorBoardLogger]:
    return [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]


class Charts(SearchCallback):
    """Logs against the number of evaluations, and in TensorBoard also against cost in seconds."""

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        self.loggers = trainer.loggers
        self.boards = [logger.experiment for logger in tensorboards(trainer)]
        self.group = search.module.evaluator.fitness_name.replace(" ", "_")
        self.forecasts: list[tuple[float, float]] = []
        self.drawn: Trial | None = None
        self.drawn_at = search.elapsed

    def on_trial(self, search: Search, trial: Trial) -> None:
        if trial is search.fittest:
            self._log_fitness(search, {"best": trial.fitness_or_worst})

    def on_generation_end(self, search: Search, trials: list[Trial]) -> None:
        fitness = np.array([trial.fitness for trial in trials])
        if search.fittest and len(fitness):
            self._log_fitness(search, {"best": search.fittest.fitness_or_worst, "mean": fitness.mean()})
            for board in self.boards:
                board.add_histogram(f"{self.group}/generation", fitness, len(search.trials), bins=20)
        self._judge_surrogate(search, trials)
        if search.elapsed - self.drawn_at > DRAWING_SECONDS:
            self._draw(search, search.fittest)

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        self._draw(search, winner)
        for board in self.boards:
            board.close()

    def _log_fitness(self, search: Search, values: dict[str, float]) -> None:
        curves = {f"{self.group}/{name}": value for name, value in values.items()}
        self._log({f"{curve}_by_evaluations": value for curve, value in curves.items()}, len(search.trials))
        # Other loggers have one step for all curves, which a second axis would send backwards.
        for board in self.boards if search.cost_seconds else []:
            for curve, value in curves.items():
                board.add_scalar(f"{curve}_by_cost_seconds", value, round(search.cost_seconds))

    def _judge_surrogate(self, search: Search, trials: list[Trial]) -> None:
        """Rank correlation of forecasts with the results that followed. Small batches are pooled."""
        forecast = search.forecasts
        self.forecasts.extend(
            (forecast[trial.index], trial.fitness_or_worst) for trial in trials if trial.index in forecast
        )
        del self.forecasts[: -max(len(trials), POOLED_FORECASTS)]
        if len(self.forecasts) >= FEWEST_FORECASTS:
            from scipy.stats import rankdata

            ranks = rankdata(self.forecasts, axis=0).T
            if np.ptp(ranks, axis=1).all():
                self._log({"surrogate/rank_correlation": np.corrcoef(ranks)[0, 1]}, len(search.trials))

    def _log(self, metrics: dict[str, float], step: int) -> None:
        for logger in self.loggers:
            logger.log_metrics(metrics, step)

    def _draw(self, search: Search, trial: Trial | None) -> None:
        if self.boards and trial and trial != self.drawn:
            space = search.problem.space
            picture = np.asarray(draw_cell(space, space.parse(trial.architecture)))
            for board in self.boards:
                board.add_image(f"{self.group}/best_cell", picture, len(search.trials), dataformats="HWC")
            self.drawn, self.drawn_at = trial, search.elapsed
