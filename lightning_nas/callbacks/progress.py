"""A bar that advances with each evaluation, and ticks in between."""

import math
import sys
import threading

from pytorch_lightning import LightningModule, Trainer
from tqdm import tqdm

from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.reports.wording import fitness_text

TICK_SECONDS, LOGGED_TICK_SECONDS = 1, 30


class Progress(SearchCallback):
    """Shows the best fitness so far, and the time left until the nearest end of the budget."""

    bar: tqdm | None = None

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        self._shares_at_start = search.budget_shares()
        self._started = search.elapsed
        self._done = 0
        self._expected_end = math.inf
        on_screen = sys.stderr.isatty()
        self.bar = tqdm(
            desc=self._text(search),
            total=1,
            initial=self._share(search),
            bar_format="{percentage:3.0f}%|{bar}| {desc}" if self._shares_at_start else "{desc}",
            dynamic_ncols=True,
            miniters=0,
            mininterval=0.1 if on_screen else 2,
        )
        self._lock, self._ended = threading.Lock(), threading.Event()
        seconds = TICK_SECONDS if on_screen else LOGGED_TICK_SECONDS
        threading.Thread(target=self._tick, args=[search, seconds], daemon=True).start()

    def on_trial(self, search: Search, trial: Trial) -> None:
        self._done += 1
        self._expected_end = self._estimate_end(search)
        self._show(search, at_once=self._done == 1)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self.bar is not None:
            self._ended.set()
            self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def _tick(self, search: Search, seconds: float) -> None:
        while not self._ended.wait(seconds):
            self._show(search, at_once=True)

    def _show(self, search: Search, at_once: bool) -> None:
        assert self.bar is not None
        with self._lock:
            self.bar.set_description_str(self._text(search), refresh=False)
            if not self.bar.update(self._share(search) - self.bar.n) and at_once:
                self.bar.refresh()

    def _estimate_end(self, search: Search) -> float:
        """When the evaluations or their cost will run out, at the pace so far."""
        # When one device finishes, the others have nearly finished too.
        devices = search.problem.devices
        spent = (search.elapsed - self._started) * self._done / max(self._done, devices)
        ends = [
            search.elapsed + spent * (1 - share) / gained
            for name, share in search.budget_shares().items()
            if name != "wall_time" and (gained := share - self._shares_at_start[name]) > 0
        ]
        return min(ends, default=math.inf)

    def _text(self, search: Search) -> str:
        allowed, name = search.budget.evaluations, search.module.evaluator.fitness_name
        count = f"{len(search.trials)}/{allowed}" if allowed else len(search.trials)
        best = f", best {fitness_text(search.fittest.fitness_or_worst, name)}" if search.fittest else ""
        times = tqdm.format_interval(search.elapsed)
        deadline = search.budget.wall_seconds or math.inf
        if (end := min(self._expected_end, deadline)) < math.inf:
            left = tqdm.format_interval(max(0, end - search.elapsed))
            times += f", {'at most' if end == deadline else 'about'} {left} left"
        return f"{count} evaluations{best} [{times}]"

    @staticmethod
    def _share(search: Search) -> float:
        return min(1.0, max(search.budget_shares().values(), default=0.0))
