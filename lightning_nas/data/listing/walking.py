"""Finds the images below a root, and passes over the folders that this program writes."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from lightning_nas.data.listing.entries import spread
from lightning_nas.data.pixels.decoding import is_image
from lightning_nas.storage import files

# With formats that cannot be decoded, so that such photos are refused by name and not passed over.
IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|png|webp|bmp|tiff?|gif|avif|jp2|p[bgpn]m"
    r"|hei[cf]|hif|jxl|dng|cr[23w]|nef|arw|orf|rw2|raf|pef|srw|raw|psd|svg|eps|tga|exr|dcm)$",
    re.IGNORECASE,
)
_HIDDEN = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
_STAMPS = {"run.json", "study.json", "plan.json"}
_BESIDE_STAMPS = {".lock", "config.yaml", "trials.jsonl", "training.ckpt", "result.json"}
_REPORT_HEADING = b'</h1>\n<p class="note">'
_NEVER_A_CLASS = re.compile(
    r"(lightning_)?logs|runs|annotations?|labels|meta(data)?|docs?|src|code|scripts|notebooks", re.IGNORECASE
)


class Tree:
    """What lies below a root, by name: the path from the root, with a slash after that of a folder."""

    def __init__(self, root: Path) -> None:
        self.images: dict[str, Path] = {}
        self.other_files: dict[str, Path] = {}
        self.unreadable: dict[str, OSError] = {}
        self._folders: list[str] = []
        self._ours: list[str] = []
        self._cache = files.home().resolve()
        self._visit(root, "", (root.resolve(),))
        self._add_images_with_odd_suffixes()
        self.images = dict(sorted(self.images.items()))

    def empty_folders(self) -> list[str]:
        """Those that may have been meant to hold a class."""
        holders = {name[: name.rfind("/") + 1] for name in self.images} | set(self._ours)
        used = {name[: slash.end()] for name in holders for slash in re.finditer("/", name)}
        empty = sorted(set(self._folders) - used - {""})
        return [name for name in empty if not _NEVER_A_CLASS.fullmatch(name.split("/")[-2])]

    def _visit(self, folder: Path, prefix: str, real_paths: tuple[Path, ...]) -> None:
        try:
            with os.scandir(folder) as scan:
                children = {child.name: child for child in scan}
        except OSError as error:
            self.unreadable[prefix] = error
            return
        self._folders.append(prefix)
        is_run = bool(children.keys() & {*_STAMPS, ".lock"})
        if is_run or self._cache in real_paths[-1:] + real_paths[-2:-1]:
            self._ours.append(prefix)
        # One such name alone may be the user's own file, beside images that must not be lost.
        if prefix and children.keys() & _STAMPS and children.keys() & _BESIDE_STAMPS:
            return
        if prefix and "index.html" in children and _is_report(folder):
            self._ours.append(prefix)
            return
        for name, child in children.items():
            if not name.startswith(_HIDDEN) and not (is_run and name == "report"):
                self._add(child, folder / name, prefix + composed(name), real_paths)

    def _add(self, child: os.DirEntry[str], path: Path, name: str, real_paths: tuple[Path, ...]) -> None:
        try:
            if child.is_symlink():
                child.stat()  # Raises for a link to nowhere, which may have been a folder of images.
        except OSError as error:
            self.unreadable[name] = error
            return
        if child.is_file():
            (self.images if IMAGE_SUFFIX.match(name, name.rfind(".")) else self.other_files)[name] = path
        elif child.is_dir():
            real = path.resolve() if child.is_symlink() else real_paths[-1] / child.name
            if real in real_paths:  # A link that leads in a circle.
                return
            self._visit(path, f"{name}/", (*real_paths, real))

    def _add_images_with_odd_suffixes(self) -> None:
        """Downloads often have an odd suffix, or none. A sample spares opening every annotation file."""
        by_suffix = defaultdict(list)
        for name, path in sorted(self.other_files.items()):
            by_suffix[path.suffix.lower()].append(name)
        for names in by_suffix.values():
            if any(is_image(self.other_files[name]) for name in spread(names, 100)):
                found = [name for name in names if is_image(self.other_files[name])]
                self.images |= {name: self.other_files.pop(name) for name in found}


def composed(text: str) -> str:
    """Bytes that are not UTF-8 are spelt out, so that any name can be printed and stored."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="backslashreplace"))


def shared_folder(names: Collection[str]) -> str:
    """The deepest folder that holds them all."""
    first, last = min(names, default=""), max(names, default="")
    folders = (first[: slash.end()] for slash in re.finditer("/", first))
    return max((folder for folder in folders if last.startswith(folder)), default="")


def _is_report(folder: Path) -> bool:
    """Also knows a report that was copied out of its run."""
    page = folder / "index.html"
    return os.access(page, os.R_OK) and page.is_file() and _REPORT_HEADING in page.read_bytes()
