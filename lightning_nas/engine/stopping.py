"""What ends a search from outside: signals, and Lightning's EarlyStopping."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Callback
from pytorch_lightning.callbacks.early_stopping import EarlyStopping, EarlyStoppingReason

from lightning_nas.distributed.heartbeat import Stop
from lightning_nas.distributed.launchers import stop_signals
from lightning_nas.errors import UserError

RULE = ("state_key", "patience", "min_delta", "stopping_threshold", "divergence_threshold")


class RankFailed(UserError):
    """Another rank failed, or stopped answering."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(
            f"The search stopped because {stop.reason}. The stored trials are safe: continue the run."
        )


class SearchStopped(KeyboardInterrupt):
    """A signal stopped the search. As with Ctrl-C, `except Exception` does not carry a script past it."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(
            f"{stop.reason} stopped the search. To continue, give its folder as default_root_dir."
        )
        self.exit_status = stop.status


@contextmanager
def passing_on_ctrl_c() -> Iterator[None]:
    """Lightning turns a KeyboardInterrupt into `sys.exit(1)`. Raise the interrupt again."""
    try:
        yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


@contextmanager
def noting_signals(caught: list[signal.Signals]) -> Iterator[None]:
    """Add signals to `caught`, so that the search can stop between two batches, with its files in order."""

    def catch(number: int, frame: object) -> None:
        caught.append(signal.Signals(number))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, catch) for number in stop_signals() if in_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class EarlyStops:
    """Lightning resumes a run that EarlyStopping ended. Here it stays ended until the rule changes."""

    def __init__(self, callbacks: Iterable[Callback]) -> None:
        self.rules = {
            callback: {name: getattr(callback, name) for name in RULE}
            for callback in callbacks
            if isinstance(callback, EarlyStopping)
        }

    def met(self) -> list[dict[str, Any]]:
        return [
            rule
            for callback, rule in self.rules.items()
            if callback.stopping_reason != EarlyStoppingReason.NOT_STOPPED
        ]

    def restore(self, met: list[dict[str, Any]]) -> None:
        """Call once the callbacks have their stored state, which overwrites a new patience."""
        for callback, rule in self.rules.items():
            callback.patience = rule["patience"]
            if rule not in met:
                callback.stopping_reason = EarlyStoppingReason.NOT_STOPPED
