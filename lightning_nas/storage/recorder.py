"""Keeps a run folder up to date with its search."""

from pathlib import Path
from typing import Any

import yaml

from lightning_nas.engine.identity import identity, identity_change
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.engine.winner import checksum
from lightning_nas.errors import require
from lightning_nas.storage.code_fingerprint import code_change, code_fingerprint
from lightning_nas.storage.files import replacing
from lightning_nas.storage.paths import absolute_path, with_present_paths, working_directories
from lightning_nas.storage.run_folder import RunFolder, read_checkpoint, read_manifest, write_manifest
from lightning_nas.storage.settings import config_settings, first_change, outdated_view, setting_change

MANIFEST_SECONDS = 5


class Recorder(SearchCallback):
    """Given the text of the run's config, or none if the search was built in Python."""

    def __init__(self, folder: RunFolder, search: Search, config: str | None) -> None:
        self.folder = folder
        self.search = search
        self._unsaved_config = config
        self._manifest: dict[str, Any] = {}

    def restore(self, checkpoint: Path | None) -> None:
        """Give the search what is stored, unless the settings would change what that means."""
        folder, module = self.folder, self.search.module
        stored = read_manifest(folder.manifest) if folder.trials.read() else {}
        config = config_settings(yaml.safe_load(self._unsaved_config)) if self._unsaved_config else {}
        self._manifest = {
            "config": config or stored.get("config", {}),
            "objects": module.settings,
            "identity": identity(module) | {"seed_everything": module.seed},
            "code": code_fingerprint(module.parts.values()),
            "working_directories": working_directories(stored),
        }
        if stored:
            self._require_no_change(stored, from_config=bool(config and stored.get("config")))
        else:
            self.search.limit_checker.require_fast_enough()
            folder.latencies.path.unlink(missing_ok=True)  # they may be of other networks
        self.search.limit_checker.store_in(folder.latencies)

        retrying = folder.trials.set_aside_final_failures()
        state = read_checkpoint(checkpoint) if checkpoint and stored and not retrying else None
        self.search.restore(folder.trials.trials(), state, stored.get("elapsed_seconds", 0.0))
        self._write_manifest()
        folder.trials.path.touch()
        if not stored:
            self._save_config()

    def on_trial(self, search: Search, trial: Trial) -> None:
        self.folder.best.unlink(missing_ok=True)  # a kill must not leave an outdated winner behind
        self.folder.trials.append(trial._asdict())
        self._save_config()  # a continued run keeps its old config until the new one has proved to work
        if search.elapsed - self._manifest["elapsed_seconds"] > MANIFEST_SECONDS:
            self._write_manifest()

    def on_search_end(self, search: Search, winner: Trial | None) -> None:
        self._write_manifest()
        search.limit_checker.store_in(self.folder.latencies)  # adds those that came with trials
        if winner:
            best = search.module.describe(winner) | {"evaluations": len(search.trials)}
            write_manifest(self.folder.best, best | {"checksum": checksum(search.trials.values(), winner)})

    def _require_no_change(self, stored: dict[str, Any], from_config: bool) -> None:
        """Two configs are compared if there are two, and otherwise the objects' attributes."""
        module, wanted = self.search.module, self._manifest
        refusal = f"The run in {self.folder.path} cannot continue"
        outdated = outdated_view(stored["identity"], module.images)
        require(not outdated, f"{refusal}: {outdated}. Choose another run_dir.")

        before = with_present_paths(stored["config"], stored) if from_config else stored.get("objects", {})
        now, version = wanted["config" if from_config else "objects"], stored["format_version"]
        only_failures = all(trial.error for trial in self.folder.trials.trials())  # an edit is their remedy
        change = (
            setting_change(before | stored["identity"], now, module.parts, version, from_config)
            or identity_change(stored["identity"], module)
            or first_change(stored["identity"], {"seed_everything": module.seed})
            or (not only_failures and code_change(stored.get("code"), wanted["code"]))
        )
        require(not change, f"{refusal}: {change}. Change it back, or choose another run_dir.")

    def _save_config(self) -> None:
        if self._unsaved_config:
            with replacing(self.folder.config) as scratch:
                scratch.write_text(self._unsaved_config, encoding="utf-8")
            self._unsaved_config = None

    def _write_manifest(self) -> None:
        module = self.search.module
        self._manifest |= {
            "elapsed_seconds": self.search.elapsed,
            "facts": module.facts(),
            "task": module.task._asdict(),
            "report_table": absolute_path("table", module.truth_source, []),
            "images": module.images and module.images.summary,
        }
        write_manifest(self.folder.manifest, self._manifest)
