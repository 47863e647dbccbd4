"""The baseline that learns nothing."""

from lightning_nas.errors import require_positive
from lightning_nas.searchers.base import Searcher, Start
from lightning_nas.spaces import Genomes


class RandomSearch(Searcher):
    """Random architectures, none twice.

    Args:
        batch_size: Architectures proposed at once.
        start: How the first batch is chosen.
    """

    def __init__(self, batch_size: int = 20, start: Start = "random") -> None:
        super().__init__(start)
        require_positive(batch_size=batch_size)
        self.batch_size = batch_size

    def ask(self) -> Genomes:
        return self.problem.sample(self.batch_size) if self.problem.history else self.first(self.batch_size)
