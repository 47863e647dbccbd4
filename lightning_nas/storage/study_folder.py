"""The files of a study. In a method's folder each seed has a journal and, once done, its rows."""

import ast
import hashlib
import json
import logging
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from lightning_nas.errors import require
from lightning_nas.export.latency import all_from_onnx_runtime, asks_for_onnx_runtime
from lightning_nas.problem import Cost
from lightning_nas.storage.code_fingerprint import code_change
from lightning_nas.storage.definitions import source_file
from lightning_nas.storage.files import replacing
from lightning_nas.storage.journal import Journal
from lightning_nas.storage.run_folder import FORMAT_VERSION, new_version, read_manifest

REGRET_WITHIN_LIMITS = "within the limits"
"""Among the conditions of a method that has limits. Format 1 counted regret from the best of any size."""
log = logging.getLogger(__name__)


class MethodFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "method.json"
        self.latencies = Journal(path / "latencies.jsonl")

    def journal(self, seed: int) -> Journal:
        return Journal(self.path / f"{seed}.jsonl")

    def is_done(self, seed: int, conditions: dict[str, Any]) -> bool:
        """Whether the seed has finished under these conditions. If not, its journal is still of use."""
        try:
            return _conditions(pq.read_schema(self._rows(seed))) == conditions
        except (OSError, pa.ArrowException):
            return False

    def finish(self, seed: int, rows: pa.Table, conditions: dict[str, Any]) -> None:
        with replacing(self._rows(seed)) as scratch:
            pq.write_table(rows.replace_schema_metadata({"conditions": json.dumps(conditions)}), scratch)

    def finished_rows(self) -> list[pa.Table]:
        """Of the seeds that have finished under the method's present conditions."""
        conditions = read_manifest(self.manifest).get("conditions")
        paths = sorted(self.path.glob("[0-9]*.parquet"), key=lambda path: int(path.stem))
        tables = [pq.ParquetFile(path).read(use_threads=False) for path in paths]
        current = [rows for rows in tables if _conditions(rows.schema) == conditions]
        if left_out := len(tables) - len(current):
            log.warning(f"{left_out} seeds in {self.path} had another budget or table, and are left out.")
        return current

    def regret_ignores_limits(self) -> bool:
        manifest = read_manifest(self.manifest)
        limited = any(manifest["settings"].get(f"model.limits.{name}") for name in get_args(Cost))
        return limited and "regret" not in manifest["conditions"]

    def has_results(self) -> bool:
        return any(self.path.glob("[0-9]*.jsonl"))

    def began_in_eager_pytorch(self) -> bool:
        """Whether its latencies are format 1's default, where its settings now mean ONNX Runtime."""
        settings = read_manifest(self.manifest).get("settings", {})
        return asks_for_onnx_runtime(settings) and not all_from_onnx_runtime(self.latencies.read())

    def code_change(self, present: dict[str, Any] | None = None) -> str | None:
        """Name the code that is no longer what it was when these results were made."""
        manifest = read_manifest(self.manifest)
        return _format_1_change(manifest.get("sources", {})) or code_change(manifest.get("code"), present)

    def _rows(self, seed: int) -> Path:
        return self.path / f"{seed}.parquet"


class StudyFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "study.json"
        self.config = self.path / "config.yaml"
        self.trials = self.path / "trials.parquet"

    def method(self, name: str) -> MethodFolder:
        return MethodFolder(self.path / "methods" / quote(name, safe="").replace(".", "%2E"))

    def set_aside(self, name: str) -> None:
        """Make room to run a method again, and keep what it had."""
        if (path := self.method(name).path).exists():
            aside = path.rename(new_version(self.path / "replaced") / path.name)
            log.warning(f"All earlier results of {name!r} are now in {aside}.")

    def gather(self) -> tuple[pa.Table, dict[str, Any]]:
        """Write `trials.parquet` from every finished seed, and return it with the facts that reports need."""
        study = read_manifest(self.manifest)
        tables, methods = [], {}
        for name in study["methods"]:
            folder = self.method(name)
            if rows := folder.finished_rows():
                tables += rows
                methods[name] = read_manifest(folder.manifest)["facts"]
                methods[name]["source_changed"] = bool(folder.code_change())
                methods[name]["regret_ignores_limits"] = folder.regret_ignores_limits()
        require(tables, f"No search of the study in {self.path} has finished yet. Continue it, or wait.")
        facts = {"title": study["title"], "table": study["table"], "methods": methods}
        metadata = {"format_version": str(FORMAT_VERSION), "facts": json.dumps(facts)}
        trials = (
            pa.concat_tables(tables, promote_options="permissive")
            .combine_chunks()
            .replace_schema_metadata(metadata)
        )
        with replacing(self.trials) as scratch:
            pq.write_table(trials, scratch)
        return trials, facts


def _format_1_change(sources: dict[str, str | None]) -> str | None:
    """Format 1 hashed whole modules. Ours are passed over, since any upgrade changes such a hash."""
    for module, stored in sources.items():
        if not module.startswith("lightning_nas.") and (file := source_file(module)):
            code = ast.unparse(ast.parse(file.read_bytes()))
            if hashlib.sha256(code.encode()).hexdigest()[:16] != stored:
                return f"the source of {module} has changed"
    return None


def _conditions(schema: pa.Schema) -> dict[str, Any]:
    return json.loads(schema.metadata[b"conditions"])
