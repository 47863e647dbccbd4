"""Seeds that depend on what they are for, not on when or where they are asked for."""

import hashlib


def derive_seed(*parts: object) -> int:
    digest = hashlib.blake2b(":".join(map(str, parts)).encode(), digest_size=4).digest()
    return int.from_bytes(digest)
