"""Fitness from a benchmark table."""

from statistics import fmean
from typing import Literal

from pytorch_lightning import LightningDataModule

from lightning_nas.errors import require
from lightning_nas.evaluators.base import Evaluator, Result
from lightning_nas.spaces import Architecture, Space
from lightning_nas.tables import Table, open_table
from lightning_nas.training.runner import Runner
from lightning_nas.training.seeds import derive_seed


class TableLookup(Evaluator):
    """Answers with one tabulated training, and charges the time that it took.

    Args:
        table: A data set's name (cifar10, cifar100, imagenet16) or a Parquet file.
        fitness: The column to search on. Searching on test accuracy makes it no test.
        average_repeats: Use the mean of an architecture's trainings, not one of them.
        epochs: Which of the table's schedules to use. By default the longest.
        short_epochs: A cheaper schedule, for searchers that use one.
    """

    table: Table

    def __init__(
        self,
        table: str = "cifar10",
        fitness: Literal["val_accuracy", "test_accuracy"] = "val_accuracy",
        average_repeats: bool = False,
        epochs: int | None = None,
        short_epochs: int | None = None,
    ) -> None:
        self.source = table
        self.column = fitness
        self.fitness_name = "validation accuracy" if fitness == "val_accuracy" else "test accuracy"
        self.average_repeats = average_repeats
        self.epochs = epochs
        self.short_epochs = short_epochs

    def setup(self, space: Space, data: LightningDataModule | None, runner: Runner) -> None:
        super().setup(space, data, runner)
        self.table = table = open_table(self.source, space)
        require(
            self.column in table.columns,
            f"The table of {table.description} has no {self.column}. "
            + (
                "Import one that has, or search on test accuracy, which then is no independent test, with "
                "`--model.evaluator.fitness test_accuracy`."
                if self.column == "val_accuracy"
                else "Import one that has, or leave `fitness` at val_accuracy."
            ),
        )
        self.noisy = table.has_repeats and not self.average_repeats
        epochs = table.epochs[-1] if self.epochs is None else self.epochs
        self.schedules = (epochs,) if self.short_epochs is None else (self.short_epochs, epochs)
        for schedule in self.schedules:
            require(
                schedule in table.epochs,
                f"The table of {table.description} has no {schedule}-epoch runs. "
                f"Choose from {', '.join(map(str, table.epochs))}, or import a table that has them.",
            )
        require((self.short_epochs or 0) < epochs, f"short_epochs must be below epochs, which is {epochs}.")

    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        key = self.space.table_key(architecture)
        runs = self.table.runs(key, epochs)
        accuracies = runs[self.column]
        seconds = runs.get("train_seconds", [0.0] * len(accuracies))
        if self.average_repeats:
            return Result(fmean(accuracies), fmean(seconds))
        repeat = derive_seed(seed, key) % len(accuracies)
        return Result(accuracies[repeat], seconds[repeat])
