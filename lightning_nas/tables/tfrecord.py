"""TensorFlow's record framing: a length, its checksum, the payload, its checksum."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
from tqdm import tqdm

from lightning_nas.errors import UserError

_HEADER = struct.Struct("<QI")


def read_records(path: Path) -> Iterator[bytes]:
    """Each payload, once its checksums have passed."""
    size = path.stat().st_size
    with path.open("rb") as file, tqdm(desc=path.name, total=size, unit="B", unit_scale=True) as bar:
        offset = 0
        while header := file.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise _broken(path, "is truncated: it ends inside", offset)
            length, checksum = _HEADER.unpack(header)
            if checksum != masked_crc(header[:8]):
                raise _broken(path, "is damaged, or is not a tfrecord: a checksum fails in", offset)
            framed_length = _HEADER.size + length + 4
            if offset + framed_length > size:
                raise _broken(path, "is truncated: it ends inside", offset)
            payload = file.read(length)
            if int.from_bytes(file.read(4), "little") != masked_crc(payload):
                raise _broken(path, "is damaged: a checksum fails in", offset)
            yield payload
            offset += framed_length
            bar.update(framed_length)


def masked_crc(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _broken(path: Path, problem: str, offset: int) -> UserError:
    return UserError(f"{path} {problem} the record at byte {offset:,}. Download it again.")
