"""An append-only file of JSON lines that survives a kill at any moment."""

import json
import os
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from lightning_nas.engine.failures import Failures
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import UserError
from lightning_nas.storage.files import replacing

SYNC_SECONDS = 1.0


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: Any = None
        self._synced = time.monotonic()

    def read(self) -> list[dict[str, Any]]:
        """Every whole line. A last line without its newline is a write that was cut short."""
        *lines, _ = self.path.read_bytes().split(b"\n") if self.path.exists() else [b""]
        records = []
        for number, line in enumerate(lines, start=1):
            try:
                records += [dict(json.loads(line))] if line.strip() else []
            except (ValueError, TypeError, RecursionError):
                raise UserError(
                    f"Line {number} of {self.path} is damaged. Delete that line, and it will be done again."
                ) from None
        return records

    def trials(self) -> list[Trial]:
        """The trials in this journal, by index."""
        return sorted(self._as_finished(), key=lambda trial: trial.index)

    def set_aside_final_failures(self) -> bool:
        """Move the failures that stopped a search, and any later ones, to a file of their own.

        The search then tries them again.
        """
        trials = self._as_finished()
        if not (fatal := Failures(trials).fatal()):
            return False
        retried = [trial for trial in trials[trials.index(fatal[0]) :] if trial.error]
        with closing(Journal(self.path.with_suffix(".retried"))) as aside:
            for trial in retried:
                aside.append(trial._asdict())
        with replacing(self.path) as scratch:
            scratch.write_text(
                "".join(json.dumps(each._asdict()) + "\n" for each in trials if each not in retried)
            )
        return True

    def append(self, record: dict[str, Any]) -> None:
        if self._file is None:
            self._file = self.path.open("a+b")
            self._file.truncate(self.path.read_bytes().rfind(b"\n") + 1)
        self._file.write(json.dumps(record).encode() + b"\n")
        self._file.flush()
        if time.monotonic() - self._synced > SYNC_SECONDS:  # slow results also survive a power cut
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _as_finished(self) -> list[Trial]:
        try:
            return [Trial.from_record(record) for record in self.read()]
        except (TypeError, ValueError) as error:
            raise UserError(f"A line of {self.path} is not a trial ({error}). Delete that line.") from None
