"""Turns the parser's nested complaints into one paragraph that says what to do."""

import difflib
import inspect
import re
from collections.abc import Iterable

from pytorch_lightning import LightningDataModule

from lightning_nas.cli.coercion import subclasses
from lightning_nas.evaluators import Evaluator
from lightning_nas.searchers import Searcher
from lightning_nas.spaces import Space
from lightning_nas.surrogates import Surrogate

KINDS = {
    "space": Space,
    "searcher": Searcher,
    "surrogate": Surrogate,
    "evaluator": Evaluator,
    "data": LightningDataModule,
}
NOISE = re.compile(
    r"Does not validate|Subtypes:|Errors:|Given value|Problem with given class_path '[\w.]+':$"
    r"|Expected a (<class 'NoneType'>|path but)"
)
KEY = re.compile(r'Parser key "([^"]+)":')
UNKNOWN_KEY = re.compile(r"(?:[Oo]ption '|unrecognized arguments: --)([\w.-]+)")
UNKNOWN_CLASS = re.compile(r"Expected a dot import path string: (\S*)")
TYPES = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}


def explain(complaint: str, options: Iterable[str]) -> str:
    """`options` are the dotted names that the command accepts."""
    path = KEY.findall(complaint) + re.findall(r"Group '([\w.]+)'", complaint)
    key = ".".join(path)
    lines = [line.strip(" -") for line in KEY.sub("", complaint).splitlines()]
    cause = " ".join(line for line in lines if line and not NOISE.match(line))
    kind = KINDS.get(key.rpartition(".")[2])

    if re.search(r"Option '(methods|seeds)\b", cause):
        return "This is the config of a study. Run it with `study` in place of `fit`."
    if "Unable to load config" in cause and path:
        return is_a_group(".".join(dict.fromkeys(path)))
    if "has no attribute 'keys'" in cause:
        return f"The init_args of {key} are not a mapping. Name each, as in `init_args: {{SETTING: VALUE}}`."
    if key == "trainer.precision":
        return f"{key} is not understood. Choose from 32-true, bf16-mixed and 16-mixed."
    if bare := re.match(r"unrecognized arguments: ([^-]\S*)", cause):
        return f"{bare[1]} has no option before it. A config follows --config, and a run's folder --run_dir."
    if "Option 'class_path'" in cause:
        return f"Beside the class_path of {key}, its settings belong under `init_args`. Move them there."
    if unknown := UNKNOWN_KEY.search(cause):
        given = ".".join([*path, unknown[1]])
        known = [f"{key}.{name}" for cls in subclasses(kind) for name in inspect.signature(cls).parameters]
        guesses = difflib.get_close_matches(given, set(known or options) - {given}, n=1, cutoff=0.85)
        guess = f"Did you mean {guesses[0]}? " if guesses else ""
        listing = f"--{key}.help CLASS" if kind else "--help"
        return f"There is no setting {given}. {guess}`{listing}` lists the settings."
    if kind and (unknown := UNKNOWN_CLASS.search(cause)):
        names = ", ".join(sorted(cls.__name__ for cls in subclasses(kind)))
        return f"{key} cannot be {unknown[1]!r}. Choose from {names}, or give your own class as module.Class."
    if kind and "is abstract" in cause:
        return f"{key} has settings, but no class. Name the class first, as in `--{key} CLASS`."
    if "arguments are required" in cause:
        return (
            f"{cause.capitalize()}. Give them as options, or in a YAML file after --config, such as the "
            "config.yaml of a folder that you want to continue."
        )
    if not key and cause.endswith("."):  # our own message, from an optional part's constructor
        return cause
    cause = re.sub(r"a <class '(?:[\w.]+\.)?(\w+)'>", lambda match: TYPES.get(match[1], match[1]), cause)
    cause = cause.replace("a typing.Literal", "one of ")
    return f"{key + ': ' if key else ''}{cause.rstrip('.')}. Correct it in the config or on the command line."


def is_a_group(key: str) -> str:
    return f"{key} is a group of settings. Name one of them, as in `--{key}.SETTING VALUE`."
