"""Finds segmentation masks among photos. Names make a file a suspect, and the pixels of a sample decide."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lightning_nas.data.listing.entries import spread
from lightning_nas.data.listing.folder_names import is_filler, part_of, words
from lightning_nas.data.listing.mask_pixels import is_flat, is_mask_of
from lightning_nas.data.listing.walking import shared_folder

_WORD = (
    "ma?sks?|gts?|ground[ _-]?truths?|seg(?:s|map|mentations?)?|labels?|lbls?|ann(?:o|ot|otation)?s?|trimaps?"
)
_FOLDER = re.compile(rf"(.* )?({_WORD})( \d+)?|(masks?|gt|ground truth|segmentation|labels|annotations) .*")
_HINT = re.compile(r"ma?sk|gt|truth|seg|label|lbl|ann|trimap|_m\.")
_AFFIX = re.compile(rf"(?:[ _.-]|(?<=\d))({_WORD}|(?<=_)m)(?:[ _.-]?\d+)?$|^({_WORD})[ _.-]")


class _File(NamedTuple):
    name: str
    signs: tuple[str, ...]
    """The words in its path that speak of masks."""
    place: str
    """Its folder without those words, and without images, train and the like."""
    stem: str


def find_masks(images: Mapping[str, Path]) -> set[str]:
    masks = _named_as_masks(images)
    return masks | _twins_of_photos({name: path for name, path in images.items() if name not in masks})


def _named_as_masks(images: Mapping[str, Path]) -> set[str]:
    """Such as masks/1.png and 1_mask.png."""
    shared = len(shared_folder(images))
    describe_folder = cache(_describe_folder)
    hinted = (name for name in images if _HINT.search(name.lower()))
    if not any(_describe(name, shared, describe_folder).signs for name in hinted):  # The usual case, quickly.
        return set()
    found = [_describe(name, shared, describe_folder) for name in images]
    fewest = min(len(file.signs) for file in found)
    photos = [file for file in found if len(file.signs) == fewest]
    by_place = {(file.place, file.stem): file.name for file in photos}
    by_stem = {file.stem: file.name for file in photos}
    kinds: dict[tuple[str, ...], dict[str, _File]] = defaultdict(dict)
    for file in found:
        if len(file.signs) > fewest:
            kinds[file.signs][file.name] = file

    def is_mask(file: _File) -> bool:
        if not is_flat(images[file.name]):
            return False
        if file.place and (file.place, file.stem) in by_place:
            return True
        # Among drawings, a class called mask is as flat as the others.
        return not is_flat(images[by_stem.get(file.stem, photos[0].name)])

    suspects = {name: file for kind in kinds.values() for name, file in kind.items()}
    judge = cache(lambda name: is_mask(suspects[name]))
    return {name for kind in kinds.values() for name in _confirmed(list(kind), judge, doubt=0.25)}


def _describe(name: str, shared: int, describe_folder: Callable[[str], tuple[tuple[str, ...], str]]) -> _File:
    folder, _, file_name = name[shared:].rpartition("/")
    signs, place = describe_folder(folder)
    stem = _without_suffix(file_name).lower()
    if affix := _AFFIX.search(stem):
        return _File(name, (*signs, affix[1] or affix[2]), place, _AFFIX.sub("", stem))
    return _File(name, signs, place, stem)


def _describe_folder(folder: str) -> tuple[tuple[str, ...], str]:
    steps = folder.split("/")
    signs = [step for step in steps if _FOLDER.fullmatch(" ".join(words(step)))]
    others = [step for step in steps if step not in signs and not is_filler(step) and part_of(step) is None]
    return tuple(re.sub(r"\d+", "", sign) for sign in signs), "/".join(others)


def _twins_of_photos(images: Mapping[str, Path]) -> set[str]:
    """Such as 1.png beside 1.jpg."""
    firsts: dict[str, str] = {}
    twins: dict[str, str] = {}
    for name in images:
        if (first := firsts.setdefault(_without_suffix(name), name)) != name:
            twins[name], twins[first] = first, twins.get(first, name)
    kinds = defaultdict(list)
    for name in sorted(twins):
        kinds[images[name].suffix.lower()].append(name)
    judge = cache(lambda name: is_mask_of(images[name], images[twins[name]]))
    masks = {name for kind in kinds.values() for name in _confirmed(kind, judge, doubt=0)}
    return masks | _without_their_photos(images, masks) if masks else masks


def _without_their_photos(images: Mapping[str, Path], masks: set[str]) -> set[str]:
    """Where most files of a folder and suffix are masks, the others may be masks of deleted photos."""
    kinds = defaultdict(set)
    for name in images:
        kinds[name.rpartition("/")[0], name.rpartition(".")[2]].add(name)
    rests = (kind - masks for kind in kinds.values() if len(kind & masks) > len(kind) / 2)
    return {name for rest in rests for name in rest if is_flat(images[name])}


def _confirmed(names: list[str], is_mask: Callable[[str], bool], doubt: float) -> list[str]:
    """All or none if no more than the share `doubt` of a sample differs. Otherwise each half is judged."""
    one_of_each_folder = {name.rpartition("/")[0]: name for name in names}
    sample = {*spread(names, 24), *spread(list(one_of_each_folder.values()), 24)}
    share = sum(map(is_mask, sample)) / len(sample)
    if min(share, 1 - share) <= doubt:
        return names if share > 0.5 else []
    half = len(names) // 2
    return _confirmed(names[:half], is_mask, doubt) + _confirmed(names[half:], is_mask, doubt)


def _without_suffix(name: str) -> str:
    dot = name.rfind(".")
    return name[:dot] if dot > name.rfind("/") else name
