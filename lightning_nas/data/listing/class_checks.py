"""Makes sure that the parts agree on their classes."""

from collections import defaultdict
from pathlib import Path

from lightning_nas.data.listing.entries import Entry, some
from lightning_nas.data.splitting import TRAIN, VAL
from lightning_nas.errors import UserError, require


def with_training_spelling(entries: list[Entry]) -> list[Entry]:
    """Cat in test is the cat of train. If train has both, as with the letters A and a, they stay apart."""
    trained = {entry.class_name for entry in entries if entry.part == TRAIN}
    spellings = defaultdict(list)
    for name in trained:
        spellings[name.casefold()].append(name)

    def respelt(entry: Entry) -> Entry:
        alike = spellings[entry.class_name.casefold()]
        return entry._replace(class_name=alike[0]) if len(alike) == 1 else entry

    return [entry if entry.class_name in trained else respelt(entry) for entry in entries]


def check_classes(root: Path, entries: list[Entry]) -> None:
    trained = {entry.class_name for entry in entries if entry.part == TRAIN}
    if untrained := {entry.class_name: entry.name for entry in entries if entry.class_name not in trained}:
        raise UserError(
            f"In {root}, no training image has the class of {some(sorted(untrained.values()))}. Add some "
            "under that class name, leave the class out with --data.exclude, or use one part alone, as with "
            "--data.include test."
        )
    require(
        len(trained) >= 2,
        f"{root} has {f'only the class {min(trained)!r}' if trained else 'no class folders or labels'}, and "
        "at least two classes are needed. Name the folder that holds a folder for each class, or set "
        "--data.labels or --data.label_pattern.",
    )
    validated = {entry.class_name for entry in entries if entry.part == VAL}
    require(
        not validated or validated == trained,
        f"In {root}, the val part has no images of {some(sorted(trained - validated))}, so a search could "
        "not judge all classes. Add some, or move its images into train, from which a share is then cut.",
    )
