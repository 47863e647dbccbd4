"""The folders that hold images, as a tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass
class Folder:
    path: str = ""
    """Below the root, with a slash at its end."""
    images: list[str] = field(default_factory=list)
    children: dict[str, "Folder"] = field(default_factory=dict)
    """Those with images, at any depth."""
    empty: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, images: Iterable[str], empty_folders: Iterable[str]) -> "Folder":
        folders = {"": (root := cls())}

        def made(path: str) -> "Folder":
            if path not in folders:
                above, slash, name = path[:-1].rpartition("/")
                folders[path] = made(above + slash).children[name] = cls(path)
            return folders[path]

        for name in images:
            made(name[: name.rfind("/") + 1]).images.append(name)
        for path in empty_folders:
            if parent := folders.get(path[: path.rfind("/", 0, -1) + 1]):
                parent.empty.append(path[:-1])
        return root

    @property
    def name(self) -> str:
        return self.path[:-1].rpartition("/")[2]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def all_images(self) -> list[str]:
        return [name for folder in self.walk() for name in folder.images]

    def unwrapped(self, keep: Iterable[str] = ()) -> "Folder":
        """Goes down through folders that only hold one other, but not into one of the names `keep`."""
        if len(self.children) == 1 and self.children.keys().isdisjoint(keep):
            [child] = self.children.values()
            if len(self.images) < len(child.all_images()) / 4:  # A few may be covers or previews.
                return child.unwrapped(keep)
        return self
