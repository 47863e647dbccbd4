"""How ranks share jobs. They pass JSON through a key-value store, so none ever waits in a collective."""

import json
import time
from collections.abc import Iterator
from typing import Any

from lightning_nas.distributed.heartbeat import Heartbeat

POLL_SECONDS = 0.002


class JobQueue:
    """Rank 0 posts jobs, each rank claims the next when it is free, and results go back to rank 0."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self.rank, self.size = heartbeat.rank, heartbeat.size
        self.heartbeat = heartbeat
        self.posted = 0
        self._store = heartbeat.store
        self._ticket: int | None = None  # the number of this rank's next job, which may not be posted yet
        self._sent = 0
        self._received = dict.fromkeys(range(1, self.size), 0)  # by rank, of those that still work

    def open(self, settings: Any) -> None:
        """Send the other ranks rank 0's settings, and wait until all have accepted them."""
        self._store.set("settings", json.dumps(settings))
        while self._store.add("joined", 0) < self.size - 1 and not self.heartbeat.stop():
            time.sleep(POLL_SECONDS)

    def settings(self) -> Any:
        """What rank 0 opened the queue with. None if it went without doing so."""
        while not self._store.check(["settings"]):
            if self.heartbeat.gone:
                return None
            time.sleep(POLL_SECONDS)
        return json.loads(self._store.get("settings"))

    def join(self) -> None:
        self._store.add("joined", 1)

    def post(self, job: Any) -> None:
        self._store.set(f"job/{self.posted}", json.dumps(job))
        self.posted += 1

    def claim(self) -> Any:
        """This rank's next job. None if there is none yet."""
        if self._ticket is None:
            # Rank 0 holds no ticket in advance, as it may be thinking when that job is posted.
            if self.rank == 0 and self._store.add("tickets", 0) >= self.posted:
                return None
            self._ticket = self._store.add("tickets", 1) - 1
        if not self._store.check([key := f"job/{self._ticket}"]) or self.closed:
            return None
        self._ticket = None
        return self._take(key)

    def close(self) -> None:
        """Let no rank begin another job."""
        self._store.set("closed", "")

    @property
    def closed(self) -> bool:
        return bool(self.heartbeat.stop()) or self._store.check(["closed"])

    def send(self, result: Any) -> None:
        """Send rank 0 a result, or None to say that no more will come."""
        self._store.set(f"result/{self.rank}/{self._sent}", json.dumps(result))
        self._sent += 1

    def results(self) -> Iterator[Any]:
        """What the other ranks have sent since the last call."""
        for rank in list(self._received):
            done = rank in self.heartbeat.gone  # what it sent before it went still counts
            while self._store.check([key := f"result/{rank}/{self._received[rank]}"]):
                self._received[rank] += 1
                if (result := self._take(key)) is None:
                    done = True
                else:
                    yield result
            if done:
                del self._received[rank]

    @property
    def others_work(self) -> bool:
        """Whether another rank may still send a result."""
        return bool(self._received)

    def _take(self, key: str) -> Any:
        message = json.loads(self._store.get(key))
        self._store.delete_key(key)
        return message
