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
PART = rf"^\S*\b(?:{'|'.join(KINDS)}): "
"""Matches a key that takes a class."""
NOISE = re.compile(
    r"Does not validate|Subtypes:|Errors:|Given value|Problem with given class_path '[\w.]+':$"
    r"|Expected a (<class 'NoneType'>|<class 'list'>$|path but)"
)
KEY = re.compile(r'Parser key "([^"]+)":')
TYPES = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}
IS_A_GROUP = "{key} is a group of settings. Name one of them, as in `--{key}.SETTING VALUE`."
MESSAGES = {
    r"Option '(methods|seeds)\b": "This is the config of a study. Run it with `study` in place of `fit`.",
    r"^\S+: .*Unable to load config": IS_A_GROUP,
    r"has no attribute 'keys'": "The init_args of {key} are not a mapping. Name each, as in "
    "`init_args: {{SETTING: VALUE}}`.",
    r"^trainer\.precision:": "{key} is not understood. Choose from 32-true, bf16-mixed and 16-mixed.",
    r"^unrecognized arguments: ([^-]\S*)": "{0} has no option before it. A config follows --config, and a "
    "run's folder --run_dir.",
    r"Option 'class_path'": "Beside the class_path of {key}, its settings belong under `init_args`. Move "
    "them there.",
    rf"{PART}.*Expected a dot import path string: (\S*)": "{key} cannot be {0!r}. Choose from {classes}, or "
    "give your own class as module.Class.",
    rf"{PART}.*is abstract": "{key} has settings, but no class. Name the class first, as in `--{key} CLASS`.",
    r"arguments are required: (.*)": "The following arguments are required: {0}. Give them as options, or in "
    "a YAML file after --config, such as the config.yaml of a folder that you want to continue.",
}
"""Our message for each pattern of `KEY: CAUSE`. The first that matches is used, and {0} is its group."""
UNKNOWN_SETTING = re.compile(r"(?:[Oo]ption '|unrecognized arguments: --)([\w.-]+)")


def explain(complaint: str, options: Iterable[str]) -> str:
    """`options` are the dotted names that the command accepts."""
    key = ".".join(dict.fromkeys(KEY.findall(complaint) + re.findall(r"Group '([\w.]+)'", complaint)))
    lines = [line.strip(" -") for line in KEY.sub("", complaint).splitlines()]
    cause = " ".join(line for line in lines if line and not NOISE.match(line))
    problem = f"{key}: {cause}" if key else cause
    classes = subclasses(KINDS.get(key.rpartition(".")[2]))

    for pattern, message in MESSAGES.items():
        if match := re.search(pattern, problem):
            names = ", ".join(sorted(cls.__name__ for cls in classes))
            return message.format(*match.groups(), key=key, classes=names)
    if unknown := UNKNOWN_SETTING.search(cause):
        return _unknown_setting(key, unknown[1], classes, options)
    if not key and cause.endswith("."):  # our own message, from the constructor of an optional part
        return cause
    return f"{_with_plain_types(problem).rstrip('.')}. Correct it in the config or on the command line."


def _unknown_setting(key: str, name: str, classes: list[type], options: Iterable[str]) -> str:
    given = f"{key}.{name}" if key else name
    known = [f"{key}.{setting}" for cls in classes for setting in inspect.signature(cls).parameters]
    guesses = difflib.get_close_matches(given, set(known or options) - {given}, n=1, cutoff=0.85)
    guess = f"Did you mean {guesses[0]}? " if guesses else ""
    listing = f"--{key}.help CLASS" if classes else "--help"
    return f"There is no setting {given}. {guess}`{listing}` lists the settings."


def _with_plain_types(text: str) -> str:
    text = re.sub(r"a <class '(?:[\w.]+\.)?(\w+)'>", lambda match: TYPES.get(match[1], match[1]), text)
    return text.replace("a typing.Literal", "one of ")
