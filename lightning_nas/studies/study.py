"""Runs every method with every seed, and keeps what is already done."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tqdm import tqdm

from lightning_nas.engine.identity import identity, identity_change
from lightning_nas.engine.module import SearchModule
from lightning_nas.engine.search import Search
from lightning_nas.errors import UserError, require
from lightning_nas.storage.code_fingerprint import code_fingerprint
from lightning_nas.storage.files import replacing
from lightning_nas.storage.paths import with_present_paths, working_directories
from lightning_nas.storage.run_folder import read_manifest, write_manifest
from lightning_nas.storage.settings import first_change, setting_change
from lightning_nas.storage.study_folder import REGRET_WITHIN_LIMITS, MethodFolder, StudyFolder
from lightning_nas.studies.rows import labelled, trial_rows
from lightning_nas.studies.truth import Truth
from lightning_nas.studies.workers import Workers, run_tasks


@dataclass
class MethodSetup:
    name: str
    module: SearchModule
    """Prepared."""
    settings: dict[str, Any]
    """Those of its config that must stay the same for its stored trials to keep their meaning."""

    @cached_property
    def code(self) -> dict[str, Any]:
        return code_fingerprint(self.module.parts.values(), with_ours=True)

    @cached_property
    def truth(self) -> Truth | None:
        module = self.module
        return Truth(module.truth, module.space, module.task, module.limits) if module.truth else None

    @property
    def conditions(self) -> dict[str, Any]:
        """What may change, at the price of going through the stored trials again."""
        truth, limits = self.module.truth, self.module.limits
        conditions = {"budget": vars(self.module.budget), "truth": truth.digest if truth else None}
        return conditions | ({"regret": REGRET_WITHIN_LIMITS} if limits.bounds else {})


def run_study(
    folder: StudyFolder,
    title: str,
    config_text: str,
    methods: Sequence[MethodSetup],
    seeds: Sequence[int],
    rerun: Collection[str],
    workers: Workers,
) -> None:
    _claim(folder, title, methods, rerun)
    with replacing(folder.config) as scratch:
        scratch.write_text(config_text, encoding="utf-8")
    tasks = [
        (position, seed)
        for seed in seeds
        for position, method in enumerate(methods)
        if not folder.method(method.name).is_done(seed, method.conditions)
    ]
    eager = any(
        folder.method(name).began_in_eager_pytorch() for name in read_manifest(folder.manifest)["methods"]
    )
    total = len(seeds) * len(methods)
    with tqdm(total=total, initial=total - len(tasks), unit=" searches", smoothing=0, mininterval=1) as bar:
        for _ in run_tasks(_search, (folder, methods, eager), tasks, workers):
            bar.update()


def _claim(folder: StudyFolder, title: str, methods: Sequence[MethodSetup], rerun: Collection[str]) -> None:
    """Check that what the folder holds fits these methods, and only then write them into it."""
    truth = methods[0].module.truth
    stored = read_manifest(folder.manifest)
    require(
        stored or not folder.config.exists(),
        f"{folder.path} holds something other than a study. Choose another run_dir.",
    )
    settings = {"the space": methods[0].module.space.name, "the table's data set": truth and truth.dataset}
    change = first_change(stored.get("settings", {}), settings)
    require(
        not change, f"The study in {folder.path} is on another problem: {change}. Choose another run_dir."
    )
    for method in methods:
        if method.name not in rerun:
            _require_unchanged(folder.method(method.name), method, stored)

    names = list(dict.fromkeys([*stored.get("methods", []), *(method.name for method in methods)]))
    study = {"title": title, "table": truth and truth.description, "settings": settings, "methods": names}
    write_manifest(folder.manifest, study | {"working_directories": working_directories(stored)})
    for method in methods:
        if method.name in rerun:
            folder.set_aside(method.name)
        manifest = {
            "settings": method.settings | identity(method.module),
            "code": method.code,
            "conditions": method.conditions,
            "facts": method.module.facts(),
        }
        own = folder.method(method.name)
        if not own.has_results():
            own.latencies.path.unlink(missing_ok=True)  # they may be of other networks
        write_manifest(own.manifest, manifest)


def _require_unchanged(folder: MethodFolder, method: MethodSetup, study: dict[str, Any]) -> None:
    if folder.has_results():
        manifest, module = read_manifest(folder.manifest), method.module
        stored = with_present_paths(manifest.get("settings", {}), study)
        change = (
            setting_change(stored, method.settings, module.parts, manifest.get("format_version", 0))
            or identity_change(stored, module)
            or folder.code_change(method.code)
        )
        require(
            not change,
            f"The stored results of {method.name!r} no longer apply: {change}. Run it afresh with "
            f"`--rerun {method.name}`, which keeps the old results aside, or choose another run_dir.",
        )


def _search(shared: tuple[StudyFolder, Sequence[MethodSetup], bool], position: int, seed: int) -> None:
    study, methods, eager = shared
    method = methods[position]
    module, folder = method.module, study.method(method.name)
    search = Search(module, seed, track_winners=True)
    with closing(folder.journal(seed)) as journal, closing(folder.latencies) as latencies:
        search.limit_checker.store_in(latencies, eager)
        journal.set_aside_final_failures()
        search.restore(module.budget.affordable(journal.trials()))
        search.listeners.append(lambda trial: journal.append(trial._asdict()))
        try:
            search.run()
            require(search.trials, "No evaluation finished. Raise model.budget, and continue the study.")
        except UserError as error:
            raise UserError(f"In the method {method.name!r}, with seed {seed}: {error}") from error
        rows = trial_rows(search.seen, search.winners, module.facts(), method.truth, latencies)
    folder.finish(seed, labelled(rows, method.name, seed), method.conditions)
