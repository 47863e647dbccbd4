"""The files of one run."""

import itertools
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from lightning_nas.errors import UserError, require
from lightning_nas.storage.files import replacing
from lightning_nas.storage.full_disk import explaining_full_disk
from lightning_nas.storage.journal import Journal
from lightning_nas.storage.tensor_files import read_tensors

FORMAT_VERSION = 2
LOGS = Path("logs/search")
"""Holds the runs that have no folder of their own, and no config to be named after."""
log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.manifest = self.path / "run.json"
        self.best = self.path / "best.json"
        self.front = self.path / "front.json"
        self.samples = self.path / "samples.png"
        self.split = self.path / "split.csv"
        self.checkpoint = self.path / "last.ckpt"
        self.trials = Journal(self.path / "trials.jsonl")
        self.latencies = Journal(self.path / "latencies.jsonl")

    @classmethod
    def of_checkpoint(cls, checkpoint: Path) -> Self:
        """The run that wrote this checkpoint, even if the folder has moved."""
        state = read_checkpoint(checkpoint)
        require(
            state, f"{checkpoint} is missing, damaged, or not the checkpoint of a search. Check the path."
        )
        for path in [*checkpoint.resolve().parents, state["run_dir"]]:
            if (folder := cls(path)).manifest.exists():
                return folder
        raise UserError(
            f"The trials of {checkpoint} were in {state['run_dir']}, which is gone. "
            "Continue with --run_dir and the run's folder."
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        with (
            explaining_full_disk(
                f"The stored trials are safe. Make room, and continue with --run_dir {self.path}"
            ),
            locked(self.path),
            closing(self.trials),
            closing(self.latencies),
        ):
            require(
                self.manifest.exists() or not (self.trials.path.exists() or self.config.exists()),
                f"{self.path} holds a config or trials, but no {self.manifest.name}. "
                "It cannot be continued. Choose another run_dir.",
            )
            yield

    def remove_if_empty(self) -> None:
        """Leave no trace of a run that was refused before it began."""
        with suppress(OSError):
            self.path.rmdir()

    def checkpoint_to_continue(self, given: str | Path | None) -> Path | None:
        """The given checkpoint, which must be this run's, or else the folder's own if it has a sound one."""
        if given == "last":
            require(self.manifest.exists(), f"{self.path} has no run to continue. Name the folder of one.")
        elif given:
            origin = self.of_checkpoint(Path(given)).path
            require(
                origin.resolve() == self.path.resolve(),
                f"{given} belongs to the run in {origin}. Give that as run_dir (in Python, as "
                "default_root_dir), or copy that folder and continue the copy.",
            )
            return Path(given)
        if read_checkpoint(self.checkpoint):
            return self.checkpoint
        if self.checkpoint.exists():
            log.warning(f"{self.checkpoint} is damaged, so the run continues from its trials alone.")
        return None


def new_version(parent: Path) -> Path:
    """Make a folder that no other run has, even one that starts at the same moment."""
    first = max(versions(parent), default=-1) + 1
    for number in itertools.count(first):
        try:
            (path := parent / f"version_{number}").mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return path


def newest_run(parent: Path) -> RunFolder | None:
    """The highest version that holds a run, unless a launcher's job has worked on its own run since."""
    numbered = [path for _, path in sorted(versions(parent).items()) if RunFolder(path).manifest.exists()]
    runs = [run for run in map(RunFolder, [*numbered[-1:], *parent.glob("job_*")]) if run.manifest.exists()]
    return max(runs, key=lambda run: run.manifest.stat().st_mtime, default=None)


def versions(parent: Path) -> dict[int, Path]:
    numbered = {path.name.removeprefix("version_"): path for path in parent.glob("version_*")}
    return {int(number): path for number, path in numbered.items() if number.isdecimal()}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    require(not folder.is_file(), f"run_dir must be a folder, but {folder} is a file. Choose another.")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise UserError(
                f"Another process is running in {folder}. Wait for it to end, or choose another run_dir."
            ) from None
        yield


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The search's part of a checkpoint, or nothing if the file has none or cannot be read."""
    try:
        return read_tensors(path)["loops"]["fit_loop"]["state_dict"]["search"]
    except (OSError, LookupError, TypeError):
        return {}


def read_manifest(path: Path) -> dict[str, Any]:
    """A JSON file that carries a format version. Nothing if it does not exist."""
    if not path.exists():
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format_version"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Restore it, or choose another run_dir.") from None
    require(version <= FORMAT_VERSION, f"{path} was written by a newer Lightning NAS. Upgrade to open it.")
    return manifest


def write_manifest(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")
