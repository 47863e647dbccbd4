"""How ranks find each other, agree to stop, and notice that one of them has died."""

import json
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import torch.distributed as dist

BEAT_SECONDS = 0.1
SILENCE_SECONDS = 30
JOIN_SECONDS = 600
FAULT = 1


class Stop(NamedTuple):
    """Why all work is abandoned, and the exit status that follows."""

    reason: str
    status: int = 0


class Heartbeat:
    """Each rank sends a heartbeat. Rank 0 watches those of all others, and each of them watches rank 0's.

    Args:
        shared_store: All ranks reach it. Under torchrun it may still hold keys from before a restart.
    """

    def __init__(self, shared_store: dist.Store, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self.own_stop: Callable[[], Stop | None] = lambda: None
        self.gone: set[int] = set()
        """The watched ranks that have left or died."""
        self._stop: Stop | None = None
        self._beats = dict.fromkeys([0] if rank else range(1, size), 0)
        self._silence = dict.fromkeys(self._beats, 0.0)
        self._since_beat = 0.0
        self._shared_store = shared_store
        self._name = uuid.uuid4().hex
        if rank:
            shared_store.set(f"hello/{rank}", self._name)
            self._name = shared_store.get(f"welcome/{self._name}").decode()
        self.store = dist.PrefixStore(self._name, shared_store)

    def stop(self) -> Stop | None:
        """Any rank's reason to stop. Cheap enough to ask before every batch."""
        if stop := self.own_stop():
            self._halt(stop)
        return self._stop

    @contextmanager
    def kept(self, others_started: Callable[[], bool]) -> Iterator[None]:
        """Beat until the block ends. Rank 0 leaves last, since the store may end with it."""
        self._beat()
        ended = threading.Event()
        heart = threading.Thread(target=self._beat_until, args=[ended], daemon=True)
        heart.start()
        threading.Thread(target=self._guard, args=[heart], daemon=True).start()
        try:
            yield
        except BaseException as error:
            self._halt(Stop(f"rank {self.rank} failed ({str(error) or type(error).__name__})", FAULT))
            raise
        finally:
            with suppress(dist.DistError):
                self._exchange_stop()
                self.store.set(f"left/{self.rank}", "")
            while self.rank == 0 and others_started() and heart.is_alive() and self._beats.keys() - self.gone:
                time.sleep(BEAT_SECONDS)
            ended.set()
            heart.join()

    def _halt(self, stop: Stop) -> None:
        self._stop = self._stop or stop

    def _beat_until(self, ended: threading.Event) -> None:
        try:
            while not ended.wait(BEAT_SECONDS):
                self._beat()
        except dist.DistError:
            self._halt(Stop("the connection to rank 0's machine broke", FAULT))
            self.gone.update(self._beats)

    def _guard(self, heart: threading.Thread) -> None:
        """A call to a store whose machine froze or lost power never returns, and cannot be interrupted."""
        while heart.is_alive():
            time.sleep(BEAT_SECONDS)
            self._since_beat += BEAT_SECONDS
            if self._since_beat > SILENCE_SECONDS:
                print("Error: rank 0's machine stopped answering. Continue the run.", file=sys.stderr)
                os._exit(FAULT)

    def _beat(self) -> None:
        self._since_beat = 0
        self.store.add(f"beats/{self.rank}", 1)
        gone = {peer for peer in self._beats.keys() - self.gone if self._is_gone(peer)}
        self._exchange_stop()  # first, so that whoever finds a rank gone also knows why
        self.gone |= gone

    def _exchange_stop(self) -> None:
        if stop := self.stop():
            self.store.compare_set("stop", "", json.dumps(stop))
        elif self.store.check(["stop"]):
            self._halt(Stop(*json.loads(self.store.get("stop"))))

    def _is_gone(self, peer: int) -> bool:
        if self.store.check([f"left/{peer}"]):
            return True
        beats = self.store.add(f"beats/{peer}", 0)
        # Counted in our own beats, so that a job which was suspended as a whole carries on.
        self._silence[peer] = self._silence[peer] + BEAT_SECONDS if beats == self._beats[peer] else 0
        self._beats[peer] = beats
        if not beats and self._shared_store.check([hello := f"hello/{peer}"]):
            self._shared_store.set(f"welcome/{self._shared_store.get(hello).decode()}", self._name)
        if self._silence[peer] > (SILENCE_SECONDS if beats else JOIN_SECONDS):
            what = "stopped answering" if beats else "never started (under SLURM, is srun missing?)"
            self._halt(Stop(f"rank {peer} {what}", FAULT))
            return True
        return not beats and self._stop is not None and self._stop.status > FAULT  # a signal does not wait
