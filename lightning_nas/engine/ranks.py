"""How ranks share a generation. They talk through a key-value store, so none ever waits in a collective."""

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch.distributed as dist
from pytorch_lightning import Trainer

POLL_SECONDS = 0.002
ALL_CLAIMED = 2**31
_fits = itertools.count()


class Ranks:
    """Rank 0 posts jobs, every rank claims some, and their results go back to rank 0.

    Args:
        trainer: Its process group must be up.
        own_reason_to_stop: Says why this rank wants all work abandoned, if it does.
    """

    def __init__(self, trainer: Trainer, own_reason_to_stop: Callable[[], str | None]) -> None:
        self.rank, self.size = trainer.global_rank, trainer.world_size
        self._own_reason_to_stop = own_reason_to_stop
        self._round = 0
        self._store: dist.Store = dist.HashStore()
        if self.size > 1:
            cluster = trainer.strategy.cluster_environment  # type: ignore[attr-defined]
            client = dist.TCPStore(cluster.main_address, cluster.main_port, is_master=False)
            self._store = dist.PrefixStore(f"lightning-nas/{next(_fits)}", client)

    def reason_to_stop(self) -> str | None:
        """Any rank's reason to stop. Asking passes on this rank's own."""
        if reason := self._own_reason_to_stop():
            self._store.compare_set("stop", "", reason)
        return self._store.get("stop").decode() if self._store.check(["stop"]) else None

    def share(self, message: Any) -> Any:
        """Rank 0's message, on every rank. The others get it through JSON."""
        self._round += 1
        if self.rank == 0:
            for rank in range(1, self.size):
                self._store.set(f"to/{rank}/{self._round}", json.dumps(message))
            return message
        while not self._store.check([key := f"to/{self.rank}/{self._round}"]):
            self._idle()
        return self._take(key)

    def claims(self, count: int) -> Iterator[int]:
        """The positions, in the list just shared, that fall to this rank."""
        while not self.reason_to_stop() and (position := self._store.add(self._claims_key, 1) - 1) < count:
            yield position

    def close_claims(self) -> None:
        """Let no rank begin another job of this round."""
        self._store.add(self._claims_key, ALL_CLAIMED)

    @contextmanager
    def reporting_to(self, receive: Callable[[Any], None]) -> Iterator[Callable[[Any], None]]:
        """Give a function that takes a result to rank 0's `receive`. Rank 0 leaves once it has them all."""
        if self.rank > 0:
            numbers = itertools.count()

            def send(result: Any) -> None:
                self._store.set(f"from/{self.rank}/{self._round}/{next(numbers)}", json.dumps(result))

            yield send
            send(None)
        elif self.size == 1:
            yield receive
        else:
            lock, abandoned = threading.Lock(), threading.Event()

            def receive_in_turn(result: Any) -> None:
                with lock:
                    receive(result)

            # A thread, so that results are stored even while rank 0 is busy with a job of its own.
            with ThreadPoolExecutor(1) as executor:
                collecting = executor.submit(self._collect, receive_in_turn, abandoned)
                try:
                    yield receive_in_turn
                    collecting.result()
                finally:
                    abandoned.set()

    @property
    def _claims_key(self) -> str:
        return f"claims/{self._round}"

    def _collect(self, receive: Callable[[Any], None], abandoned: threading.Event) -> None:
        received = dict.fromkeys(range(1, self.size), 0)
        while received and not abandoned.is_set():
            for rank in list(received):
                while rank in received and self._store.check(
                    [key := f"from/{rank}/{self._round}/{received[rank]}"]
                ):
                    received[rank] += 1
                    if (result := self._take(key)) is None:
                        del received[rank]
                    else:
                        receive(result)
            self._idle()

    def _take(self, key: str) -> Any:
        message = json.loads(self._store.get(key))
        self._store.delete_key(key)
        return message

    def _idle(self) -> None:
        self.reason_to_stop()
        time.sleep(POLL_SECONDS)
