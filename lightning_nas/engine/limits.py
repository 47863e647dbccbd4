"""Limits on the final, full-size network, checked before anything is paid for."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from lightning_nas.engine.latencies import Latencies
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.export.latency import (
    ONNX_RUNTIME,
    all_from_onnx_runtime,
    onnx_runtime_latency,
    pytorch_latency,
)
from lightning_nas.networks.private_generator import PrivateGenerator
from lightning_nas.problem import Cost
from lightning_nas.spaces import Architecture, Genomes, Space
from lightning_nas.storage.journal import Journal
from lightning_nas.task import Task
from lightning_nas.training.runner import seeded


@dataclass
class Limits:
    """Upper bounds that every evaluated architecture meets at full size.

    Args:
        params: Trainable parameters.
        flops: Multiply-adds for one image.
        latency_ms: Milliseconds for one image, on one thread of ONNX Runtime.
        latency_device: Where latency is measured. On any but the cpu, such as cuda:0, it is measured in
            eager PyTorch: keep that device otherwise idle.
        latency_function: Your own measurement: takes a network and one image, and returns milliseconds.
    """

    params: float | None = None
    flops: float | None = None
    latency_ms: float | None = None
    latency_device: str = "cpu"
    latency_function: Callable[[nn.Module, Tensor], float] | None = None

    def __post_init__(self) -> None:
        require_positive(params=self.params, flops=self.flops, latency_ms=self.latency_ms)
        try:
            torch.zeros(1, device=self.latency_device).cpu()
        except (RuntimeError, AssertionError):
            raise UserError(
                f"latency_device {self.latency_device!r} is not on this machine. Name one that is, as cpu."
            ) from None

    @property
    def bounds(self) -> dict[str, float]:
        """The limits that are set, by measure."""
        return {name: bound for name in get_args(Cost) if (bound := getattr(self, name))}

    @property
    def latency_method(self) -> str:
        """The name of the function that measures."""
        return getattr(self._function, "__name__", type(self._function).__name__)

    def measure_latency(self, network: nn.Module, task: Task) -> float:
        """Milliseconds for one image. The network is moved to `latency_device`."""
        image = torch.randn(1, *task.input_shape, generator=torch.Generator().manual_seed(0))
        device = self.latency_device
        with seeded(0) if self.latency_function else nullcontext():  # ours draw no random numbers
            return float(self._function(network.eval().to(device), image.to(device)))

    @property
    def _function(self) -> Callable[[nn.Module, Tensor], float]:
        on_cpu = torch.device(self.latency_device).type == "cpu"
        return self.latency_function or (onnx_runtime_latency if on_cpu else pytorch_latency)


class LimitChecker:
    """Applies limits to the architectures of one search."""

    def __init__(self, limits: Limits, space: Space, task: Task) -> None:
        self.limits = limits
        self.space = space
        self.task = task
        self.size_limits = np.array([limits.params or np.inf, limits.flops or np.inf])
        self._latencies = Latencies(space, task, self._measure_latency)
        self.latencies = self._latencies.measured

    def store_in(self, journal: Journal, eager: bool = False) -> None:
        """Keep measured latencies there. Those that it has are replayed, not retaken.

        Figures from eager PyTorch and from ONNX Runtime cannot be compared. So the default is eager PyTorch
        if the journal began with that, or if `eager` says that results beside it did.
        """
        if self.limits.latency_method == ONNX_RUNTIME and (
            eager or not all_from_onnx_runtime(journal.read())
        ):
            self.limits = replace(self.limits, latency_function=pytorch_latency)
        self._latencies.store_in(journal, self.limits.latency_method)

    def latency(self, genome: Genomes) -> float:
        """Milliseconds for one image, measured once. Estimates learn from it from now on."""
        return self._latencies.ask(self.space.prune(genome[None])[0])

    def estimated_latency(self, genomes: Genomes) -> np.ndarray:
        """Exact for those that `latency` or `admit` has seen, and fitted to those for the others."""
        return self._latencies.estimate(self.space.prune(genomes))

    def screen(self, genomes: Genomes) -> np.ndarray:
        """Which are small enough, and not plainly too slow. Measures nothing, so it suits whole pools."""
        genomes = self.space.prune(genomes)
        passed = self._excess(genomes) <= 1
        if self.limits.latency_ms:
            passed &= self._latencies.lowest_likely(genomes) <= self.limits.latency_ms
        return passed

    def admit(self, genomes: Genomes) -> np.ndarray:
        """Which of these pruned genomes meet every limit."""
        passed = self._excess(genomes) <= 1
        if self.limits.latency_ms:
            passed[passed] = [self.latency(genome) <= self.limits.latency_ms for genome in genomes[passed]]
        return passed

    @cached_property
    def smallest(self) -> Genomes:
        """A few of the smallest architectures, or a `UserError` if even they are too large."""
        by_size = np.isfinite(self.size_limits).any()
        found = self._descend(self._excess if by_size else self._flops)
        [(params, flops)] = self.space.sizes(found[:1], self.task)
        require(
            self._excess(found[:1])[0] <= 1,
            f"No architecture meets the limits: the smallest found has {params:,} parameters and {flops:,} "
            "FLOPs. Raise model.limits, or make the space's networks narrower or shallower.",
        )
        return found[self._excess(found) <= 1]

    def require_fast_enough(self) -> None:
        """Refuse a latency limit that even the smallest architectures break."""
        limit, latency = self.limits.latency_ms, self._latencies.peek
        if limit and all(latency(genome) > limit for genome in self.smallest):
            fastest = min(map(latency, self.smallest))
            raise UserError(
                f"No architecture meets the limits: the fastest of the smallest takes {fastest:.3g} ms. "
                "Raise model.limits.latency_ms, or make the space's networks narrower or shallower."
            )

    def _descend(self, cost: Callable[[Genomes], np.ndarray]) -> Genomes:
        """Walk downhill from random architectures. Of equal ones, prefer those with fewer vertices."""
        candidates, kept = self.space.sample(1000, np.random.default_rng(0)), None
        while True:
            candidates = np.unique(self.space.prune(candidates), axis=0)
            vertices = self.space.graphs(candidates).interior.sum(axis=1)
            lowest = candidates[np.lexsort([vertices, cost(candidates)])[:8]]
            if kept is not None and np.array_equal(lowest, kept):
                return lowest
            candidates, kept = np.vstack([lowest, self.space.neighbours(lowest)]), lowest

    def _flops(self, genomes: Genomes) -> np.ndarray:
        _, flops = self.space.sizes(genomes, self.task).T
        return flops

    def _excess(self, genomes: Genomes) -> np.ndarray:
        """The largest ratio of a size to its limit."""
        return (self.space.sizes(genomes, self.task) / self.size_limits).max(axis=1)

    def _measure_latency(self, architecture: Architecture) -> float:
        with PrivateGenerator():
            network = self.space.build_for(architecture, self.task)
        return self.limits.measure_latency(network, self.task)
