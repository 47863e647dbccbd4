"""Finds the source of a class or function, and of the helpers and constants that it uses."""

import ast
import symtable
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

DEFINITIONS = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def definitions(paths: Iterable[str], follows: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """The name and code of what is at these import paths, and of all that it uses.

    Only the modules that `follows` accepts are read. A path that leads nowhere gives nothing.
    """
    sources: dict[str, Source] = {}
    waiting, seen = list(paths), set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        module, name = _split(path, follows)
        if not module:
            continue
        source = sources[module] = sources.get(module) or Source(module)
        waiting += [each for each in source.import_paths(name) if _split(each, follows)[0] != module]
        if not name:  # a module that is used as a whole
            waiting += [f"{module}.{each}" for each in source.names()]
        elif statements := source.statements(name):
            yield (
                getattr(statements[0], "name", name.partition(".")[0]),
                "\n".join(map(ast.unparse, statements)),
            )
            waiting += [f"{module}.{used}" for statement in statements for used in _globals_used(statement)]


def source_file(module: str) -> Path | None:
    try:
        origin = sys.modules[module].__file__ if module in sys.modules else find_spec(module).origin  # type: ignore[union-attr]
    except (ImportError, AttributeError, ValueError):
        return None
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


class Source:
    """A module's code, without its comments, docstrings, type hints and imports."""

    def __init__(self, module: str) -> None:
        file = source_file(module)
        assert file
        tree = ast.Module([], [])
        with suppress(SyntaxError):  # a file that is being edited
            tree = ast.parse(file.read_bytes())
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        self._imports = [pair for node in ast.walk(tree) for pair in _imports(node, package)]
        self._tree = _Essentials().visit(tree)

    def import_paths(self, name: str) -> list[str]:
        """Where a dotted name comes from, if it is imported."""
        first, dot, rest = name.partition(".")
        named = [f"{path}{dot}{rest}" for alias, path in self._imports if alias == first]
        return named or [f"{path[:-1]}{name}" for alias, path in self._imports if alias == "*" and name]

    def names(self) -> set[str]:
        return {name for node in _top_level(self._tree) for name in _changed_names(node)}

    def statements(self, name: str) -> list[ast.AST]:
        """Those that define or change a dotted name."""
        if "<locals>" in name:
            inner = name.rpartition(".")[2]
            return [
                node for node in ast.walk(self._tree) if isinstance(node, DEFINITIONS) and node.name == inner
            ]
        first = name.partition(".")[0]
        return [node for node in _top_level(self._tree) if first in _changed_names(node)]


class _Essentials(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_docstring or isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
            return None
        for hint in {"annotation", "returns"}.intersection(node._fields):
            setattr(node, hint, ast.Constant(None) if isinstance(node, ast.AnnAssign) else None)
        node = self.generic_visit(node)
        if getattr(node, "body", None) == []:
            node.body = [ast.Pass()]
        if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
            node.finalbody = [ast.Pass()]
        return node


def _split(path: str, follows: Callable[[str], bool]) -> tuple[str, str]:
    """The module that an import path leads into, and the dotted name inside it."""
    parts, module = path.split("."), ""
    if follows(parts[0]):
        for length in range(1, len(parts) + 1):
            if file := source_file(candidate := ".".join(parts[:length])):
                module = candidate
                if file.stem != "__init__":
                    break
    return (module, path[len(module) + 1 :]) if module and follows(module) else ("", "")


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """The names that a statement imports, each with its import path."""
    if isinstance(node, ast.Import):
        for each in node.names:
            top = each.name.partition(".")[0]
            yield (each.asname, each.name) if each.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((each.asname or each.name, f"{origin}.{each.name}") for each in node.names)


def _top_level(block: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _top_level(node)
        elif isinstance(node, ast.stmt):
            yield node


def _changed_names(statement: ast.AST) -> set[str]:
    if isinstance(statement, DEFINITIONS):
        return {statement.name}
    targets = [node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        targets += [statement.value.func] * isinstance(statement.value.func, ast.Attribute)  # KERNELS.add(5)
    return {ast.unparse(target).partition(".")[0].partition("[")[0] for target in targets}


def _globals_used(statement: ast.AST) -> set[str]:
    """With their attributes, as in `layers.block`."""
    names = set()
    for scope in (scopes := [symtable.symtable(ast.unparse(statement), "", "exec")]):
        names |= {
            each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced()
        }
        scopes += scope.get_children()
    owners = {node.value for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
    whole = [node for node in ast.walk(statement) if isinstance(node, ast.Name | ast.Attribute)]
    return {
        text
        for text in (ast.unparse(node) for node in whole if node not in owners)
        if text.partition(".")[0] in names and all(map(str.isidentifier, text.split(".")))
    }
