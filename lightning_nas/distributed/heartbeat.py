"""How ranks find each other, agree to stop, and notice that one of them has died."""

import json
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch.distributed as dist

BEAT_SECONDS = 0.1
SILENCE_SECONDS = 30
JOIN_SECONDS = 600
FAULT = 1


class Stop(NamedTuple):
    """Why the search stops. The exit status is 0 for a time limit, FAULT, or 128 plus a signal's number."""

    reason: str
    status: int = 0


class Heartbeat:
    """A thread on each rank raises a counter in the store. A rank whose counter stands still is dead.

    Rank 0 checks the counters of all other ranks. They check only that of rank 0.

    Args:
        shared_store: The store that all ranks reach. Under torchrun it keeps its keys across a restart,
            so rank 0 draws a new prefix for each search, and sends it to every rank that says hello.
    """

    def __init__(self, shared_store: dist.Store, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self.own_stop: Callable[[], Stop | None] = lambda: None
        """Gives this rank's own reason to stop, if it has one."""
        self.gone: set[int] = set()
        """The ranks that have left or died, of those that this rank checks."""
        self._stop: Stop | None = None
        self._beats = dict.fromkeys([0] if rank else range(1, size), 0)
        self._silent_seconds = dict.fromkeys(self._beats, 0.0)
        self._seconds_since_beat = 0.0
        self._shared_store = shared_store
        self._prefix = self._ask_for_prefix() if rank else uuid.uuid4().hex
        self.store = dist.PrefixStore(self._prefix, shared_store)

    def stop(self) -> Stop | None:
        """The first reason to stop that any rank has had. Cheap enough to ask before every batch."""
        if stop := self.own_stop():
            self._set_stop(stop)
        return self._stop

    @contextmanager
    def running(self, others_started: Callable[[], bool]) -> Iterator[None]:
        """Beat until the block ends. Rank 0 then waits for the others, since it may host the store."""
        self._beat()
        ended = threading.Event()
        beating = threading.Thread(target=self._beat_until, args=[ended], daemon=True)
        beating.start()
        threading.Thread(target=self._watchdog, args=[beating], daemon=True).start()
        try:
            yield
        except BaseException as error:
            self._set_stop(Stop(f"rank {self.rank} failed ({str(error) or type(error).__name__})", FAULT))
            raise
        finally:
            with suppress(dist.DistError):
                self._exchange_stop()
                self.store.set(f"left/{self.rank}", "")
            while self.rank == 0 and others_started() and beating.is_alive() and self._present():
                time.sleep(BEAT_SECONDS)
            ended.set()
            beating.join()

    def share_result(self, result: Any) -> Any:
        """Give every rank the result of rank 0, if it has finished. Call this last within `running`."""
        if self.rank == 0:
            self.store.set("result", json.dumps(result))
        while self.rank and not self.gone:
            time.sleep(BEAT_SECONDS)
        if (stop := self.stop()) and stop.status:
            return None
        return json.loads(self.store.get("result")) if self.store.check(["result"]) else None

    def _present(self) -> set[int]:
        return self._beats.keys() - self.gone

    def _set_stop(self, stop: Stop) -> None:
        self._stop = self._stop or stop

    def _ask_for_prefix(self) -> str:
        self._shared_store.set(f"hello/{self.rank}", request := uuid.uuid4().hex)
        return self._shared_store.get(f"prefix/{request}").decode()

    def _send_prefix(self, peer: int) -> None:
        if self._shared_store.check([hello := f"hello/{peer}"]):
            self._shared_store.set(f"prefix/{self._shared_store.get(hello).decode()}", self._prefix)

    def _beat_until(self, ended: threading.Event) -> None:
        try:
            while not ended.wait(BEAT_SECONDS):
                self._beat()
        except dist.DistError:
            self._set_stop(Stop("the connection to rank 0's machine broke", FAULT))
            self.gone.update(self._beats)

    def _watchdog(self, beating: threading.Thread) -> None:
        """End the process if a beat hangs. A call to a frozen machine's store cannot be interrupted."""
        while beating.is_alive():
            time.sleep(BEAT_SECONDS)
            self._seconds_since_beat += BEAT_SECONDS
            if self._seconds_since_beat > SILENCE_SECONDS:
                print("Error: rank 0's machine stopped answering. Continue the run.", file=sys.stderr)
                os._exit(FAULT)

    def _beat(self) -> None:
        self._seconds_since_beat = 0
        self.store.add(f"beats/{self.rank}", 1)
        gone = set(filter(self._is_gone, self._present()))
        self._exchange_stop()  # before `gone` changes, so that code which sees the change can ask why
        self.gone |= gone

    def _exchange_stop(self) -> None:
        if stop := self.stop():
            self.store.compare_set("stop", "", json.dumps(stop))
        elif self.store.check(["stop"]):
            self._set_stop(Stop(*json.loads(self.store.get("stop"))))

    def _is_gone(self, peer: int) -> bool:
        if self.store.check([f"left/{peer}"]):
            return True
        beats = self.store.add(f"beats/{peer}", 0)
        # Silence is counted in beats and not by the clock, so that a suspended job can carry on.
        silence = self._silent_seconds[peer] + BEAT_SECONDS if beats == self._beats[peer] else 0
        self._beats[peer], self._silent_seconds[peer] = beats, silence
        if not beats:
            self._send_prefix(peer)
        if silence > (SILENCE_SECONDS if beats else JOIN_SECONDS):
            what = "stopped answering" if beats else "never started (under SLURM, is srun missing?)"
            self._set_stop(Stop(f"rank {peer} {what}", FAULT))
            return True
        # After a signal, nobody waits for a rank that has yet to start.
        return not beats and self._stop is not None and self._stop.status > FAULT
