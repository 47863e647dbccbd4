"""Finding a config by its path or name, and catching what YAML would misread in silence."""

import os
import re
from pathlib import Path

import yaml

from lightning_nas.errors import UserError, require

LARGEST_CONFIG = 1_000_000
"""In bytes."""

_PACKAGE = Path(__file__).parent.parent
# A wheel has them inside the package, and a checkout beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str) -> Path:
    """The user's file, with or without its `.yaml`, or else the shipped config of that name."""
    own = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises on a mistyped ~)
    for path in (Path(own), Path(f"{own}.yaml")):
        if path.exists() and not path.is_dir():
            return path
    shipped = {path.relative_to(SHIPPED).with_suffix("").as_posix(): path for path in SHIPPED.rglob("*.yaml")}
    require(
        name.lower() in shipped,
        f"There is no config file {name!r}. Check the path, or name one of: {', '.join(sorted(shipped))}.",
    )
    return shipped[name.lower()]


def read_config(path: Path) -> str:
    """The file's YAML, rewritten so that it loads as its author meant it."""
    require(
        path.stat().st_size <= LARGEST_CONFIG, f"{path} is over 1 MB, so it is no config. Check the path."
    )
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\xa0", " ")  # as pasted from a web page
        root = yaml.compose(text, yaml.CSafeLoader)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark
        where = f"Line {mark.line + 1} of {path}"
        require(not text.startswith("\t", mark.index), f"{where} is indented with a tab. Use spaces.")
        raise UserError(f"{where} is not YAML ({error.problem}). Check its indents and quotes.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML ({str(error).splitlines()[0]}). Save it as UTF-8.") from error
    if not isinstance(root, yaml.MappingNode):
        raise UserError(
            f"{path} has no settings. Write them as `key: value`; `--print_config` lists the keys."
        )
    _mend(root, path, set())
    return yaml.serialize(root, allow_unicode=True)


def _mend(node: yaml.Node, path: Path, seen: set[yaml.Node]) -> None:
    if node in seen:  # an alias
        return
    seen.add(node)
    if isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            require(isinstance(key, yaml.ScalarNode), f"Line {line} of {path} has a key that is not a name.")
            require(
                value.value or ":" not in key.value,
                f"Line {line} of {path} has `{key.value}`. Put a space after the colon.",
            )
            require(
                key.value not in lines,
                f"{path} has `{key.value}` twice, on lines {lines.get(key.value)} and {line}. Merge the two.",
            )
            lines[key.value] = line
            _mend(value, path, seen)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _mend(item, path, seen)
    elif isinstance(node, yaml.ScalarNode) and not node.style:
        if ":" in node.value:  # YAML reads 15:00 and 8:16:16:48:24 in base 60
            node.tag, node.style = "tag:yaml.org,2002:str", "'"
        elif re.fullmatch("0[0-9]+", node.value):  # and 010 in base 8
            node.tag, node.value = "tag:yaml.org,2002:int", node.value.lstrip("0") or "0"
