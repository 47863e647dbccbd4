"""A search space: rows of small integers, and what they stand for."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from lightning_nas.errors import UserError, require
from lightning_nas.networks.resizing import at_resolution
from lightning_nas.networks.size import measure_size
from lightning_nas.spaces.fidelity import Fidelity
from lightning_nas.spaces.graphs import Graphs
from lightning_nas.task import Task

Genomes = np.ndarray
"""Integers, one row for each architecture and one column for each gene."""
MOST_REDRAWS = 2000
MOST_SIZES_KEPT = 2**15


@dataclass(frozen=True)
class Architecture:
    text: str
    genes: tuple[int, ...]

    def __str__(self) -> str:
        return self.text


class Space(ABC):
    """Gene `i` of a genome takes the values below `choices[i]`. Genes may be silent: see `prune`."""

    choices: np.ndarray
    operations: tuple[str, ...]
    """The names of the graphs' vertex labels."""
    table_column = "architecture"
    scoring_width: int | None = None
    """The width at which NASWT scores this space, if not its own."""

    @cached_property
    def name(self) -> str:
        """What tables and run folders call this space."""
        return type(self).__name__

    @abstractmethod
    def read(self, text: str) -> Genomes:
        """The genome that the text describes. Raises `UserError` if there is none."""

    @abstractmethod
    def write(self, genes: tuple[int, ...]) -> str:
        """The text of one pruned genome."""

    @abstractmethod
    def graphs(self, genomes: Genomes) -> Graphs: ...

    @abstractmethod
    def build(
        self, architecture: Architecture, num_classes: int = 10, in_channels: int = 3, image_size: int = 32
    ) -> nn.Module:
        """A freshly initialised network: images in, logits out."""

    def build_for(self, architecture: Architecture, task: Task) -> nn.Module:
        """The network that is sized, scored, trained and exported. It takes this task's images."""
        build = partial(self._build_unresized, architecture)
        return at_resolution(build, task, self.input_size(architecture, task))

    def input_size(self, architecture: Architecture, task: Task) -> int:
        """The longer side that the architecture is built for. Its network resizes other images to it."""
        return task.image_size

    def load_weights(  # noqa: B027
        self, network: nn.Module, architecture: Architecture, batches: Iterable[tuple[Tensor, Tensor]]
    ) -> None:
        """Give a new network the weights that its training starts from. `batches` are the training images."""

    def network_builder(self, fidelity: Fidelity) -> Callable[[Architecture, Task], nn.Module]:
        """`build_for`, at the fidelity's width and depth.

        By default they stand in for the attributes `width` and `cells_per_stage`, where a space has those.
        """
        require(
            fidelity.width is None or hasattr(self, "width"),
            f"{type(self).__name__} has no width: leave it unset.",
        )
        stand_in = copy.copy(self)
        stand_in._measured = {}
        for name in ("width", "cells_per_stage"):
            if getattr(fidelity, name) and hasattr(self, name):
                setattr(stand_in, name, getattr(fidelity, name))
        return stand_in.build_for

    def sizes(self, genomes: Genomes, task: Task) -> np.ndarray:
        """A row for each network: its parameters, and its multiply-adds for one image.

        This builds and runs each network once. A formula is much quicker.
        """
        if len(self._measured) > MOST_SIZES_KEPT:
            self._measured.clear()
        return np.array([self._measure(genome, task) for genome in genomes], dtype=np.int64).reshape(-1, 2)

    def parse(self, text: str) -> Architecture:
        require(
            isinstance(text, str),
            f"The architecture {text!r} arrived as a number. YAML reads text such as 8:16:16:48:24 "
            "that way: put it in quotes.",
        )
        require(len(text) <= 4000, "An architecture's text may have 4,000 characters at most. Give just one.")
        return self.architecture(self.read("".join(text.split()).strip("'\"")))

    def architecture(self, genome: Genomes) -> Architecture:
        genes = tuple(genome.tolist())
        return Architecture(self.write(genes), genes)

    def table_key(self, architecture: Architecture) -> str:
        """The architecture's value in a table's `table_column`."""
        return architecture.text

    # Meaning

    def valid(self, genomes: Genomes) -> np.ndarray:
        return np.ones(len(genomes), dtype=bool)

    def prune(self, genomes: Genomes) -> Genomes:
        """The same networks with every silent gene cleared."""
        return genomes

    def identities(self, genomes: Genomes) -> np.ndarray:
        """Integers that are equal where the pruned genomes are."""
        return self.prune(genomes) @ self._gene_salts

    def equivalence_classes(self, genomes: Genomes) -> np.ndarray:
        """Integers that are equal where the networks compute the same kind of function."""
        return self.identities(genomes)

    def isomorphs(self, genomes: Genomes) -> tuple[Genomes, np.ndarray]:
        """Every way to write each architecture, and the row of `genomes` that each stands for."""
        return self.prune(genomes), np.arange(len(genomes))

    def encode(self, genomes: Genomes) -> np.ndarray:
        """Rows of bits, for surrogates and for Hamming distances."""
        genes, values = self._alleles
        return self.prune(genomes)[:, genes] == values

    # Variation

    @property
    def mutation_rates(self) -> np.ndarray:
        return np.full(len(self.choices), 1 / len(self.choices))

    def sample(self, count: int, rng: np.random.Generator) -> Genomes:
        blank = np.zeros((count, len(self.choices)), dtype=np.int64)
        return self._until_valid(blank, lambda rows: rng.integers(self.choices, size=rows.shape))

    def mutate(self, genomes: Genomes, rng: np.random.Generator) -> Genomes:
        """Change each gene at its rate, so that a child may equal its parent."""
        rates = self.mutation_rates
        return self._until_valid(
            genomes, lambda rows: self._change(rows, rng.random(rows.shape) < rates, rng)
        )

    def mutate_one_gene(self, genomes: Genomes, rng: np.random.Generator) -> Genomes:
        genes = np.arange(len(self.choices))

        def step(rows: Genomes) -> Genomes:
            return self._change(rows, genes == rng.integers(len(genes), size=(len(rows), 1)), rng)

        return self._until_valid(genomes, step)

    def crossover(self, mothers: Genomes, fathers: Genomes, rng: np.random.Generator) -> Genomes:
        """Uniform crossover. Where the mix is invalid, the child is a copy of its mother."""
        children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
        return np.where(self.valid(children)[:, None], children, mothers)

    def neighbours(self, genomes: Genomes) -> Genomes:
        """Every valid genome that differs from one of these in exactly one gene."""
        genes, values = self._alleles
        parents, alleles = np.nonzero(genomes[:, genes] != values)
        changed = genomes[parents]
        changed[np.arange(len(changed)), genes[alleles]] = values[alleles]
        return changed[self.valid(changed)]

    def _change(self, genomes: Genomes, where: np.ndarray, rng: np.random.Generator) -> Genomes:
        steps = 1 + (rng.random(genomes.shape) * (self.choices - 1)).astype(np.int64)
        return (genomes + where * steps) % self.choices

    def _until_valid(self, genomes: Genomes, vary: Callable[[Genomes], Genomes]) -> Genomes:
        varied = vary(genomes)
        redo = np.flatnonzero(~self.valid(varied))
        for _ in range(MOST_REDRAWS):
            if not len(redo):
                return varied
            varied[redo] = vary(genomes[redo])
            redo = redo[~self.valid(varied[redo])]
        varied[redo] = genomes[redo]  # a parent without a valid child stands for it
        require(
            self.valid(varied).all(),
            f"Hardly any random architecture of {self.name} is valid. Make its `valid` accept more of them.",
        )
        return varied

    def _build_unresized(self, architecture: Architecture, task: Task) -> nn.Module:
        return self.build(architecture, task.num_classes, task.channels, task.image_size)

    def _measure(self, genome: Genomes, task: Task) -> tuple[int, int]:
        architecture = self.architecture(genome)
        if (architecture.text, task) not in self._measured:
            try:
                with torch.random.fork_rng(devices=[]):
                    size = measure_size(self.build_for(architecture, task), task)
            except Exception as error:
                raise UserError(
                    f"{self.name}'s network for {architecture} fails on images of "
                    f"{'x'.join(map(str, task.input_shape))} ({type(error).__name__}: {error}). "
                    "Correct the network, or rule this architecture out in the space's `valid`."
                ) from error
            self._measured[architecture.text, task] = size
        return self._measured[architecture.text, task]

    @cached_property
    def _measured(self) -> dict[tuple[str, Task], tuple[int, int]]:
        return {}

    @cached_property
    def _alleles(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of a gene and one of its values."""
        genes, values = np.nonzero(np.arange(self.choices.max()) < self.choices[:, None])
        return genes, values

    @cached_property
    def _gene_salts(self) -> np.ndarray:
        return np.random.default_rng(0).integers(2**62, size=len(self.choices)) * 2 + 1
