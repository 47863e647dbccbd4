"""A fingerprint of the code behind a result, so that the result never outlives it unnoticed."""

import hashlib
import inspect
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from pytorch_lightning import Trainer

from lightning_nas.storage.definitions import definitions, source_file

PACKAGE = "lightning_nas"
OUR_METHODS = ("searchers", "surrogates", "spaces", "evaluators", "networks", "training", "problem")
"""The parts of Lightning NAS that a study compares."""
DEEPEST_ATTRIBUTE, MOST_ITEMS = 5, 256


def code_fingerprint(parts: Collection[object], with_ours: bool = False) -> dict[str, Any]:
    """A hash for each class, function and constant of the user's own that these objects use.

    It is blind to comments, docstrings, type hints, layout and imports, and to which file holds what.
    """
    # A package that offers a whole space, searcher or evaluator counts as the user's even if it is installed.
    packages = {_package(type(part).__module__) for part in parts} - {PACKAGE, *sys.stdlib_module_names}
    packages |= {PACKAGE} if with_ours else set()
    found = {_import_path(each) for part in parts for each in _classes_and_functions(part, set())}
    paths = sorted(path for path in found if _is_followed(path, packages))
    return {"paths": paths, "hashes": _hashes(paths)}


def code_change(stored: Mapping[str, Any] | None, present: Mapping[str, Any] | None = None) -> str | None:
    """Name the code that was edited. Without a `present` fingerprint, it is looked for where it was."""
    if not stored:
        return None
    hashes = present["hashes"] if present else _hashes(stored["paths"])
    # A definition cannot come or go without an edit to one that uses it, so only a replaced one counts.
    edited = [
        name
        for name, before in stored["hashes"].items()
        if (now := set(hashes.get(name, ()))) - set(before) and set(before) - now
    ]
    return f"the source of {', '.join(edited)} has changed" if edited else None


def _hashes(paths: Collection[str]) -> dict[str, list[str]]:
    """Several modules may define the same name."""
    hashes = defaultdict(set)
    for name, code in definitions(paths, partial(_is_followed, packages=set(map(_package, paths)))):
        hashes[name].add(hashlib.sha256(code.encode()).hexdigest()[:16])
    return {name: sorted(hashes[name]) for name in sorted(hashes)}


def _classes_and_functions(value: Any, seen: set[int], depth: int = 0) -> Iterator[Any]:
    """An object's classes and those of what it holds, such as a space's operations."""
    if (
        id(value) in seen
        or depth > DEEPEST_ATTRIBUTE
        or isinstance(value, Trainer)
        or inspect.ismodule(value)
    ):
        return
    seen.add(id(value))
    if inspect.isclass(value) or inspect.isfunction(value):
        yield value
        return
    yield type(value)
    if isinstance(value, partial):
        held = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, dict | list | tuple):
        held = list(islice(value.values() if isinstance(value, dict) else value, MOST_ITEMS))
    else:
        held = list(getattr(value, "__dict__", {}).values())
    for each in held:
        yield from _classes_and_functions(each, seen, depth + 1)


def _import_path(code: Any) -> str:
    """Ours go by the package that offers them, which outlasts the names of its files."""
    module = str(code.__module__)
    package = ".".join(module.split(".")[:2])
    if module.startswith(f"{PACKAGE}.") and getattr(sys.modules[package], code.__name__, None) is code:
        module = package
    return f"{module}.{code.__qualname__}"


def _package(path: str) -> str:
    return path.partition(".")[0]


def _is_followed(module: str, packages: Collection[str]) -> bool:
    package, _, rest = module.partition(".")
    if package == PACKAGE:
        return package in packages and rest.partition(".")[0] in ("", *OUR_METHODS)
    is_library = package in sys.stdlib_module_names or _is_installed(package) or _is_installed(module)
    return package in packages or not is_library


def _is_installed(module: str) -> bool:
    file = source_file(module)
    return bool(file and {"site-packages", "dist-packages"}.intersection(file.parts))
