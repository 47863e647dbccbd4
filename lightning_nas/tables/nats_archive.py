"""The files of a NATS-Bench download, read in place from its tar or its unpacked folder."""

import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from lightning_nas.errors import UserError, require

META = "meta.pickle.pbz2"
_NAME = re.compile(r"(meta|\d{6})\.pickle\.pbz2")

Reader = Callable[[], bytes]


@contextmanager
def open_archive(path: Path) -> Iterator[dict[str, Reader]]:
    """For each of the benchmark's files, its name and a function that reads it."""
    if path.is_dir():
        yield _benchmark_files(path, [(file.name, file.read_bytes) for file in path.rglob("*.pbz2")])
        return
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:

            def read(member: tarfile.TarInfo) -> bytes:
                file.seek(member.offset_data)
                return file.read(member.size)

            members = [member for member in tar if member.isfile()]
            # tarfile takes a cut or damaged header for the end of the archive.
            file.seek(tar.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("no end-of-archive mark")
            yield _benchmark_files(path, [(PurePosixPath(m.name).name, partial(read, m)) for m in members])
    except tarfile.TarError as error:
        raise UserError(
            f"{path} is truncated or damaged, or is not a tar archive ({error}). Download it again."
        ) from error


def _benchmark_files(path: Path, files: list[tuple[str, Reader]]) -> dict[str, Reader]:
    metas = sum(name == META for name, _ in files)
    readers = {name: read for name, read in files if _NAME.fullmatch(name)}
    require(metas <= 1, f"{path} holds {metas} NATS-Bench downloads. Import them one at a time.")
    require(
        metas and len(readers) > 1,
        f"{path} is not a whole NATS-Bench download, which holds {META} and records such as "
        "000000.pickle.pbz2. Give the -simple.tar or its unpacked folder.",
    )
    return readers
