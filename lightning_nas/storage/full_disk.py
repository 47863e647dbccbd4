"""One message for a full disk, whichever writer meets it first."""

import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightning_nas.errors import UserError


class FullDisk(UserError):
    """A write found no space."""


@contextmanager
def explaining_full_disk(remedy: str) -> Iterator[None]:
    show = threading.excepthook
    # TensorBoard's writer thread would print a traceback. Its next caller gets the same error.
    threading.excepthook = lambda thread: None if _full_disk(thread.exc_value) else show(thread)
    try:
        yield
    except FullDisk:
        raise
    except Exception as error:
        if cause := _full_disk(error):
            raise FullDisk(f"The disk is full ({cause}). {remedy}") from error
        raise
    finally:
        threading.excepthook = show


def _full_disk(error: BaseException | None) -> BaseException | None:
    while error and getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        error = error.__cause__
    return error
