"""NAS-Bench-101's official hash, by which its tables know a cell."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache


def official_hash(operations: Sequence[int], edges: Sequence[tuple[int, int]]) -> str:
    """Hash a pruned cell. Its interior operations are numbered conv3x3, conv1x1, maxpool3x3."""
    labels = [-1, *operations, -2]
    sources: list[list[int]] = [[] for _ in labels]
    targets: list[list[int]] = [[] for _ in labels]
    for source, target in edges:
        sources[target].append(source)
        targets[source].append(target)
    vertices = list(zip(sources, targets, strict=True))

    values = [
        _md5(f"({len(after)}, {len(before)}, {label})")
        for (before, after), label in zip(vertices, labels, strict=True)
    ]
    for _ in labels:
        value = values.__getitem__
        values = [
            _md5(f"{''.join(sorted(map(value, before)))}|{''.join(sorted(map(value, after)))}|{own}")
            for (before, after), own in zip(vertices, values, strict=True)
        ]
    return _md5(str(sorted(values)))


@lru_cache(maxsize=2**14)  # similar cells share their early rounds
def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
