"""Fingerprints of the code behind a searcher, so that results never outlive it unnoticed."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from lightning_nas.searchers import Searcher
from lightning_nas.surrogates import Surrogate

OUR_ALGORITHMS = ("lightning_nas.searchers.", "lightning_nas.surrogates.", "lightning_nas.problem")


def source_fingerprints(searcher: Searcher) -> dict[str, str | None]:
    """A fingerprint for each module of the searcher and its surrogates, and for their own helper modules."""
    parts = [
        searcher,
        *(value for value in vars(searcher).values() if isinstance(value, Searcher | Surrogate)),
    ]
    waiting = [
        cls.__module__
        for part in parts
        for cls in type(part).__mro__
        if issubclass(cls, Searcher | Surrogate)
    ]
    found: dict[str, str | None] = {}
    while waiting:
        if (module := waiting.pop()) not in found:
            found[module] = fingerprint(module)
            waiting += [
                name for name in _imports(module) if name.startswith(OUR_ALGORITHMS) or _beside(name, module)
            ]
    return dict(sorted(found.items()))


def fingerprint(module: str) -> str | None:
    """Blind to comments and layout. None if the module's source cannot be found."""
    tree = _syntax_tree(module)
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16] if tree else None


def _path(module: str) -> Path | None:
    try:
        origin = sys.modules[module].__file__ if module in sys.modules else find_spec(module).origin  # type: ignore[union-attr]
    except (ImportError, AttributeError):
        return None
    return Path(origin) if origin and origin.endswith(".py") else None


def _syntax_tree(module: str) -> ast.Module | None:
    path = _path(module)
    return ast.parse(path.read_bytes()) if path else None


def _imports(module: str) -> Iterator[str]:
    for node in ast.walk(_syntax_tree(module) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = module.split(".")[: -node.level] if node.level else []
            source = ".".join(filter(None, [*package, node.module]))
            yield source
            yield from (name for alias in node.names if (name := f"{source}.{alias.name}") in sys.modules)


def _beside(imported: str, module: str) -> bool:
    """Whether a user's module imports another of the user's own: one from the same folder."""
    if module.startswith("lightning_nas.") or imported.startswith("lightning_nas"):
        return False
    here, there = _path(module), _path(imported)
    return bool(here and there and here.parent == there.parent)
