"""How ranks share a generation. They talk through a key-value store, so none ever waits in a collective."""

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from lightning_nas.distributed.heartbeat import Heartbeat

POLL_SECONDS = 0.002
ALL_CLAIMED = 2**31


class JobQueue:
    """Rank 0 posts jobs, every rank claims some, and their results go back to rank 0."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self.rank, self.size = heartbeat.rank, heartbeat.size
        self.heartbeat = heartbeat
        self._store = heartbeat.store
        self._round = 0

    def post(self, message: Any) -> None:
        """Begin a round: send rank 0's message to the others, as JSON."""
        self._round += 1
        for rank in range(1, self.size):
            self._store.set(f"to/{rank}/{self._round}", json.dumps(message))

    def messages(self) -> Iterator[Any]:
        """What rank 0 posts, until it is gone."""
        while not self.heartbeat.gone:
            if self._store.check([key := f"to/{self.rank}/{self._round + 1}"]):
                self._round += 1
                yield self._take(key)
            else:
                time.sleep(POLL_SECONDS)

    def claims(self, count: int) -> Iterator[int]:
        """The positions, in the list just posted, that fall to this rank."""
        while not self.heartbeat.stop() and (position := self._store.add(self._claims_key, 1) - 1) < count:
            yield position

    def close_claims(self) -> None:
        """Let no rank begin another job of this round."""
        self._store.add(self._claims_key, ALL_CLAIMED)

    @contextmanager
    def sending(self) -> Iterator[Callable[[Any], None]]:
        """Give a function that sends a result to rank 0."""
        numbers = itertools.count()

        def send(result: Any) -> None:
            self._store.set(f"from/{self.rank}/{self._round}/{next(numbers)}", json.dumps(result))

        yield send
        send(None)

    @contextmanager
    def receiving(self, receive: Callable[[Any], None]) -> Iterator[Callable[[Any], None]]:
        """Hand the round's results to `receive`, and give the function for rank 0's own."""
        lock, abandoned = threading.Lock(), threading.Event()

        def receive_in_turn(result: Any) -> None:
            with lock:
                receive(result)

        if self.size == 1:
            yield receive
        else:
            # A thread, so that results are stored even while rank 0 is busy with a job of its own.
            with ThreadPoolExecutor(1) as executor:
                collecting = executor.submit(self._collect, receive_in_turn, abandoned)
                try:
                    yield receive_in_turn
                    collecting.result()
                finally:
                    abandoned.set()
        self._store.delete_key(self._claims_key)

    @property
    def _claims_key(self) -> str:
        return f"claims/{self._round}"

    def _collect(self, receive: Callable[[Any], None], abandoned: threading.Event) -> None:
        received = dict.fromkeys(range(1, self.size), 0)
        while received and not abandoned.wait(POLL_SECONDS):
            for rank in list(received):
                done = rank in self.heartbeat.gone  # what it sent before it went still counts
                while self._store.check([key := f"from/{rank}/{self._round}/{received[rank]}"]):
                    received[rank] += 1
                    if (result := self._take(key)) is None:
                        done = True
                    else:
                        receive(result)
                if done:
                    del received[rank]

    def _take(self, key: str) -> Any:
        message = json.loads(self._store.get(key))
        self._store.delete_key(key)
        return message
