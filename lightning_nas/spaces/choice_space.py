"""The shortest way to a space of one's own: some named choices, and a network for them."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn

from lightning_nas.errors import require
from lightning_nas.spaces.base import Architecture, Genomes, Space
from lightning_nas.spaces.graphs import Graphs
from lightning_nas.task import Task

MOST_VALUES = 200


class ChoiceSpace(Space):
    """An architecture is one value for each name, written as `kernel=3,activation=ReLU`.

    Args:
        options: Each name's values: numbers, words, classes or functions. Put similar ones side by side.
    """

    def __init__(self, options: Mapping[str, Sequence[Any]]) -> None:
        self._options = {name: list(values) for name, values in options.items()}
        self._texts = [_texts(name, values) for name, values in self._options.items()]
        self.operations = tuple(text for texts in self._texts for text in texts)
        self.choices = np.array([len(texts) for texts in self._texts])
        require(
            len(self.choices) < len(self.operations) <= MOST_VALUES,
            f"{self.name} must offer a choice, and at most {MOST_VALUES} values in all. It has "
            f"{len(self.operations)} values for {len(self.choices)} names: change its options.",
        )

    @abstractmethod
    def network(self, chosen: dict[str, Any], task: Task) -> nn.Module:
        """A freshly initialised network with these values: images in, logits out."""

    def chosen(self, genes: Sequence[int]) -> dict[str, Any]:
        """The value of each name."""
        return {name: values[gene] for (name, values), gene in zip(self._options.items(), genes, strict=True)}

    def read(self, text: str) -> Genomes:
        parts = text.split(",")
        genes = [[texts.index(part) for part in parts if part in texts] for texts in self._texts]
        for name, texts, found in zip(self._options, self._texts, genes, strict=True):
            require(len(found) == 1, f"{text!r} needs one value for {name}. Write one of {', '.join(texts)}.")
        unknown = [part for part in parts if part not in self.operations]
        require(not unknown, f"{self.name} has no choice {','.join(unknown)!r}. Remove it from {text!r}.")
        return np.ravel(genes)

    def write(self, genes: tuple[int, ...]) -> str:
        return ",".join(texts[gene] for texts, gene in zip(self._texts, genes, strict=True))

    def graphs(self, genomes: Genomes) -> Graphs:
        return Graphs.chain(genomes + self.choices.cumsum() - self.choices)

    def build(
        self, architecture: Architecture, num_classes: int = 10, in_channels: int = 3, image_size: int = 32
    ) -> nn.Module:
        return self.build_for(architecture, Task(num_classes, in_channels, image_size))

    def _build_unresized(self, architecture: Architecture, task: Task) -> nn.Module:
        return self.network(self.chosen(architecture.genes), task)


def _texts(name: str, values: list[Any]) -> list[str]:
    texts = [f"{name}={getattr(value, '__name__', value)}" for value in values]
    require(
        0 < len(texts) == len(set(texts)) and all(re.fullmatch(r"[\w.-]+=[\w.+-]+", text) for text in texts),
        f"The choice {name!r} cannot be written as text: it has the values {values}. Use a single word as "
        "its name, and different numbers, words, classes or functions as its values.",
    )
    return texts
