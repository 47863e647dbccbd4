"""What every evaluator does: architecture in, result out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from pytorch_lightning import LightningDataModule

from lightning_nas.spaces import Architecture, Space
from lightning_nas.tables import Table
from lightning_nas.training.runner import Runner


class Result(NamedTuple("Result", [("fitness", float | None), ("cost_seconds", float | None)])):
    """What one evaluation found. It unpacks as `fitness, cost_seconds`.

    Args:
        fitness: Higher is better. None ranks last and never becomes a surrogate's label.
        cost_seconds: A simulated cost. None charges the time that the evaluation took.
        measures: Further numbers to keep with the trial, by name.
        losses: The training loss over time, for its curve.
    """

    measures: Mapping[str, float] = {}
    losses: Sequence[float] = ()

    def __new__(
        cls,
        fitness: float | None,
        cost_seconds: float | None = None,
        measures: Mapping[str, float] = measures,
        losses: Sequence[float] = losses,
    ) -> Self:
        result = super().__new__(cls, fitness, cost_seconds)
        result.measures, result.losses = dict(measures), losses
        return result


class Evaluator(ABC):
    """Measures architectures. An exception in `evaluate` fails that one trial."""

    fitness_name: str = "fitness"
    """What reports call the fitness. One that ends in "accuracy" is shown as a percentage."""
    schedules: tuple[int, ...] = (0,)
    """The numbers of epochs on offer, shortest first. The winner comes from the last."""
    noisy: bool = True
    """Whether another seed could give another fitness."""
    needs_images: bool = False
    table: Table | None = None
    """The table that the results come from, if they do."""

    def setup(self, space: Space, data: LightningDataModule | None, runner: Runner) -> None:
        """Load what is needed, and raise `UserError` if it won't do. `data` is already set up."""
        self.space = space
        self.data = data
        self.runner = runner

    @abstractmethod
    def evaluate(self, architecture: Architecture, epochs: int, seed: int) -> Result:
        """Measure one architecture. `seed` is the run's, and the result depends on the arguments alone."""
