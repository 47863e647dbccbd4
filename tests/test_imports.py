"""Who may import whom. Imports inside functions count; those only for type checkers make no cycle."""

import ast
import tomllib
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = "lightning_nas"
FORBIDDEN = dict.fromkeys(["searchers", "surrogates"], ("evaluators", "tables", "engine"))


def imports(root):
    """For each module, those of the package that it imports when it runs."""
    files = {path.relative_to(root).with_suffix("").parts: path for path in (root / PACKAGE).rglob("*.py")}
    names = {parts: ".".join(parts).removesuffix(".__init__") for parts in files}
    modules = set(names.values())
    return {
        names[parts]: set(imported_by(ast.parse(path.read_bytes()), ".".join(parts[:-1]), modules)) & modules
        for parts, path in files.items()
    }


def imported_by(node, package, modules):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        source = resolve_name("." * node.level + (node.module or ""), package)
        yield from (name if (name := f"{source}.{each.name}") in modules else source for each in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_by(child, package, modules)


def part(module):
    return module.removeprefix(f"{PACKAGE}.").partition(".")[0]


def broken_rules(root):
    graph = imports(root)
    for start in graph:
        chains = {start: start}
        for module in (waiting := [start]):
            for reached in sorted(graph[module] - chains.keys()):
                chains[reached] = f"{chains[module]} -> {reached}"
                waiting.append(reached)
        forbidden = FORBIDDEN.get(part(start), ())
        yield from (f"forbidden: {chain}" for module, chain in chains.items() if part(module) in forbidden)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield f"cycle: {' <- '.join(error.args[1])}"


def test_the_import_rules_hold():
    assert list(broken_rules(ROOT)) == []


@pytest.mark.parametrize(
    ("sources", "rule"),
    [
        ({"searchers/a": "from lightning_nas.tables import Table", "tables/__init__": ""}, "forbidden"),
        ({"surrogates/a": "def f():\n    from ..engine import loop", "engine/loop": ""}, "forbidden"),
        (
            {"searchers/a": "import lightning_nas.b", "b": "from . import evaluators", "evaluators": ""},
            "forbidden",
        ),
        ({"a": "import lightning_nas.b", "b": "from lightning_nas.a import f"}, "cycle"),
    ],
)
def test_a_broken_rule_is_found(tmp_path, sources, rule):
    for name, source in sources.items():
        path = tmp_path / PACKAGE / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    [found] = broken_rules(tmp_path)
    assert found.startswith(rule)


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / PACKAGE).rglob("*.py")}
    assert set(listed) == folders | {f"{PACKAGE}.configs"}
