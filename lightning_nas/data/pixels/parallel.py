"""Work on every image file of a folder, in threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from tqdm import tqdm

from lightning_nas.data.listing import some
from lightning_nas.distributed.cores import available_cores
from lightning_nas.errors import UserError

T = TypeVar("T")
FILES_AT_ONCE = 256
MOST_THREADS = 16
SMALL_FILE_BYTES = 8000
"""On smaller files, threads spend their time waiting for the interpreter."""


def map_files(work: Callable[[Path], T], paths: Sequence[Path], activity: str) -> Iterator[T]:
    """The results in order. Files that cannot be read are all named in one error at the end."""
    broken: dict[str, UserError] = {}
    results = tqdm(_attempts(work, paths), activity, len(paths), leave=False, delay=1, disable=None)
    for result, path in zip(results, paths, strict=True):
        if isinstance(result, UserError):
            broken[str(path)] = result
        elif not broken:
            yield result
    if broken:
        first, *others = broken
        also = f" The same goes for {some(others, most=100)}." if others else ""
        raise UserError(f"{broken[first]}{also}")


def _attempts(work: Callable[[Path], T], paths: Sequence[Path]) -> Iterator[T | UserError]:
    def attempt(path: Path) -> T | UserError:
        try:
            return work(path)
        except UserError as error:
            return UserError(str(error))  # Without its traceback, which holds the image.

    with ThreadPoolExecutor(min(available_cores(), MOST_THREADS)) as threads:
        for start in range(0, len(paths), FILES_AT_ONCE):
            chunk = paths[start : start + FILES_AT_ONCE]
            small = fmean(path.stat().st_size for path in chunk[::32]) < SMALL_FILE_BYTES
            yield from map(attempt, chunk) if small else threads.map(attempt, chunk)
