"""What the name of a folder says about its images."""

import re
from functools import lru_cache

from lightning_nas.data.splitting import TEST, TRAIN, VAL

_PARTS = {TRAIN: "train(?:ing)?|trn", VAL: "val(?:id(?:ation)?)?", TEST: "test(?:ing)?|tst"}
_FILLER = r"(?:data|sets?|images?|imgs?|photos?|pics|pictures|files|folder|dir|split|seg|jpe?g|png|\d+)"
_UNLABELLED = "unlabell?ed|unsorted|(?:to|for|single)?pred(?:ict(?:ions?)?)?|inference|submission"
_VERSION = (
    "fold|batch|part|set|split|v|version|raw|orig(?:inal)?|(?:pre)?processed|resized|cropped|aug(?:mented)?"
)


def words(name: str) -> list[str]:
    """In lower case. A capital or a number also starts a word, as in TrainData and train2017."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=4096)
def part_of(name: str) -> int | None:
    """The part that the name stands for, if it says nothing else: Training Set, but not toy train."""
    return next((part for part, pattern in _PARTS.items() if _says_only(pattern, name)), None)


def part_among_words(name: str) -> tuple[int, tuple[str, ...]] | None:
    """The one part that the name mentions, and its other words."""
    mentioned = {word: part for word in words(name) if (part := part_of(word)) is not None}
    if len(set(mentioned.values())) != 1:
        return None
    return min(mentioned.values()), tuple(word for word in words(name) if word not in mentioned)


def part_in_path(name: str, class_name: str | None = None) -> int | None:
    """By the innermost folder that is named as a part, and not after the image's class."""
    parts = (part_of(step) for step in reversed(name.split("/")[:-1]) if step != class_name)
    return next((part for part in parts if part is not None), None)


def means_unlabelled(name: str) -> bool:
    return _says_only(_UNLABELLED, name)


def names_a_version(name: str) -> bool:
    """True of names such as fold2 and resized, which divide or repeat a data set."""
    return _says_only(_VERSION, name)


def is_filler(name: str) -> bool:
    """True of names such as images and data, which tell nothing of what is inside."""
    return not name.isdecimal() and _says_only(_FILLER, name)


def _says_only(pattern: str, name: str) -> bool:
    # One digit stands for each number, because a row of them could be matched in countless ways.
    letters = re.sub(r"\d+", "0", "".join(words(name)))
    return bool(re.fullmatch(f"{_FILLER}*(?:{pattern}){_FILLER}*", letters))
