"""When a search ends."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require, require_positive


@dataclass
class Budget:
    """The first that is reached ends the run. With none, the searcher's own rule does.

    Args:
        evaluations: Paid evaluations. Repeats and equivalent architectures are free.
        seconds: The summed cost of the evaluations, which for a table is its training time.
        wall_time: Time on the clock, summed over restarts, in seconds or as H:MM:SS.
    """

    evaluations: int | None = None
    seconds: float | None = None
    wall_time: float | str | None = None

    def __post_init__(self) -> None:
        require(
            not isinstance(self.wall_time, str) or re.fullmatch(r"\d{1,8}(:\d\d:\d\d)?", self.wall_time),
            f"wall_time is {self.wall_time!r}. Give it in seconds or as H:MM:SS, such as 900 or 0:15:00.",
        )
        require_positive(evaluations=self.evaluations, seconds=self.seconds, wall_time=self.wall_seconds)

    @property
    def wall_seconds(self) -> float | None:
        if not isinstance(self.wall_time, str):
            return self.wall_time
        return sum(int(part) * 60**place for place, part in enumerate(reversed(self.wall_time.split(":"))))

    def affordable(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """As many of these trials as one device would have paid for."""
        spent = itertools.accumulate((trial.cost_seconds for trial in trials), initial=0.0)
        return trials[: sum(seconds < (self.seconds or math.inf) for seconds in spent)][: self.evaluations]

    def shares(self, evaluations: int, seconds: float, wall_seconds: float) -> dict[str, float]:
        """How much of each allowance is used, from 0 to 1 and beyond."""
        spent = {
            "evaluations": (evaluations, self.evaluations),
            "seconds": (seconds, self.seconds),
            "wall_time": (wall_seconds, self.wall_seconds),
        }
        return {name: used / allowed for name, (used, allowed) in spent.items() if allowed}
