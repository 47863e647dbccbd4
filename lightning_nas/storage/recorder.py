"""Keeps a run folder up to date with its search."""

from pathlib import Path
from typing import Any

import yaml

from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.engine.trials import Trial
from lightning_nas.engine.winner import checksum
from lightning_nas.errors import require
from lightning_nas.storage.code_fingerprint import code_change, code_fingerprint
from lightning_nas.storage.files import replacing
from lightning_nas.storage.paths import with_present_paths, working_directories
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
        trials = folder.trials.trials()
        stored = read_manifest(folder.manifest) if trials else {}
        self._manifest = {
            "config": config_settings(yaml.safe_load(self._unsaved_config)) if self._unsaved_config else {},
            "objects": module.settings,
            "identity": module.identity() | {"seed_everything": module.seed},
            "code": code_fingerprint(module.parts.values()),
            "working_directories": working_directories(stored),
        }
        outdated = stored and outdated_view(stored["identity"], module.images)
        require(
            not outdated, f"The run in {folder.path} cannot continue: {outdated}. Choose another run_dir."
        )
        change = stored and self._change_since(stored, trials)
        require(
            not change,
            f"The run in {folder.path} cannot continue: {change}. Change it back, or choose another run_dir.",
        )
        self._manifest["config"] = self._manifest["config"] or stored.get("config", {})

        if retrying := folder.trials.set_aside_final_failures():
            trials = folder.trials.trials()
        state = read_checkpoint(checkpoint) if checkpoint and stored and not retrying else None
        self.search.restore(trials, state, stored.get("elapsed_seconds", 0.0))
        if not stored:
            folder.latencies.path.unlink(missing_ok=True)  # they may be of other networks
        self.search.limit_checker.store_in(folder.latencies)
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
        if winner:
            best = search.module.describe(winner) | {"evaluations": len(search.trials)}
            if winner.architecture in search.limit_checker.latencies:
                best["latency_ms"] = search.limit_checker.latencies[winner.architecture]
            write_manifest(self.folder.best, best | {"checksum": checksum(search.trials.values(), winner)})

    def _change_since(self, stored: dict[str, Any], trials: list[Trial]) -> str | None:
        module, wanted = self.search.module, self._manifest
        from_config = bool(wanted["config"] and stored.get("config"))
        part, version = "config" if from_config else "objects", stored["format_version"]
        before = with_present_paths(stored.get(part, {}), stored) if from_config else stored.get(part, {})
        only_failures = all(trial.error for trial in trials)  # then an edit is the remedy
        return (
            setting_change(before | stored["identity"], wanted[part], module.parts, version, from_config)
            or module.identity_change(stored["identity"])
            or first_change(stored["identity"], {"seed_everything": module.seed})
            or (None if only_failures else code_change(stored.get("code"), wanted["code"]))
        )

    def _save_config(self) -> None:
        if self._unsaved_config:
            with replacing(self.folder.config) as scratch:
                scratch.write_text(self._unsaved_config, encoding="utf-8")
            self._unsaved_config = None

    def _write_manifest(self) -> None:
        module = self.search.module
        table = module.truth_source
        if table and (path := Path(table).expanduser()).is_file():
            table = str(path.resolve())
        self._manifest |= {
            "elapsed_seconds": self.search.elapsed,
            "facts": module.facts(),
            "task": module.task._asdict(),
            "report_table": table,
            "images": module.images and module.images.summary,
        }
        write_manifest(self.folder.manifest, self._manifest)
