"""When failed trials mean that the fault is not the candidates'."""

from collections import defaultdict
from collections.abc import Iterable

from lightning_nas.engine.trials import Trial
from lightning_nas.errors import UserError

FAILURES_IN_A_ROW = 10


class Failures:
    """Counts failures in a row over all ranks, and on each rank, since one device alone may be broken.

    Args:
        trials: Those so far, in the order in which they finished.
    """

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.too_many: list[Trial] = []
        """The first failures in a row that were enough to stop a search."""
        self._streaks: dict[int | None, list[Trial]] = defaultdict(list)  # by rank, and None for all
        self._count = 0
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self._count += 1
        for rank in (trial.rank, None):
            self._streaks[rank] = [*self._streaks[rank], trial] if trial.error else []
            if not self.too_many and len(self._streaks[rank]) >= FAILURES_IN_A_ROW:
                self.too_many = self._streaks[rank]

    def fatal(self, earlier_trials: int = 0) -> list[Trial]:
        """Too many in a row, or else all the trials of a search that has had nothing but failures."""
        streak = self._streaks[None]
        return self.too_many or (streak if len(streak) == self._count + earlier_trials else [])

    def raise_if_fatal(self, earlier_trials: int, devices: int) -> None:
        if failures := self.fatal(earlier_trials):
            first, ranks = min(failures), {trial.rank for trial in failures}
            where = f" on rank {first.rank}" if len(ranks) == 1 < devices else ""
            raise UserError(
                f"{len(failures)} evaluations failed in a row{where}, so the search stopped. Mend the cause "
                "and continue the run, which tries them again. "
                f"The first was {first.architecture}: {first.error}",
            )
