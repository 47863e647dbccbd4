"""Keeps a run folder up to date with its search."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.run_folder import RunFolder, first_change, read_stamp, write_stamp
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.files import replacing

STAMP_SECONDS = 5


class Recorder(SearchCallback):
    def __init__(
        self, folder: RunFolder, search: Search, settings: Mapping[str, Any], config_text: str | None
    ) -> None:
        self.folder = folder
        self.search = search
        self.settings = {**settings, **search.module.identity(), "seed_everything": search.module.seed}
        self.config_text = config_text
        self._stamped = 0.0

    def restore(self, state: dict[str, Any] | None) -> None:
        """Give the search what is stored, unless the settings would change what that means."""
        folder = self.folder
        stored, trials = read_stamp(folder.stamp), folder.trials.trials()
        if change := first_change(stored.get("settings", {}), self.settings):
            require(
                not trials and not state,
                f"The run in {folder.path} cannot continue with this config: {change}. "
                "Change it back, or choose another run_dir.",
            )
        self.search.restore(trials, state, stored.get("elapsed_seconds", 0.0))
        self.search.gate.store_in(folder.latencies)
        self._write_stamp()
        folder.trials.path.touch()
        if self.config_text:
            with replacing(folder.config) as scratch:
                scratch.write_text(self.config_text, encoding="utf-8")

    def on_trial(self, search: Search, trial: Trial) -> None:
        self.folder.trials.append(trial._asdict())
        if search.elapsed - self._stamped > STAMP_SECONDS:
            self._write_stamp()

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        self._write_stamp()
        if winner:
            best = search.module.describe(winner) | self._latency_of(winner)
            write_stamp(self.folder.best, best | {"evaluations": len(search.trials)})

    def _latency_of(self, trial: Trial) -> dict[str, float]:
        latencies = self.search.gate.latencies
        return {"latency_ms": latencies[trial.architecture]} if trial.architecture in latencies else {}

    def _write_stamp(self) -> None:
        module = self.search.module
        self._stamped = self.search.elapsed
        table = module.truth_source
        stamp = {
            "settings": self.settings,
            "elapsed_seconds": self._stamped,
            "facts": module.facts(),
            "task": vars(module.task),
            "report_table": str(Path(table).resolve()) if table and Path(table).is_file() else table,
        }
        write_stamp(self.folder.stamp, stamp)
