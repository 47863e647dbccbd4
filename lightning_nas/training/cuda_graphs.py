"""CUDA graphs. A candidate's kernels are so small that launching them takes longer than running them."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

Batch = Sequence[Tensor]
WARM_UP_STEPS = 2


class GraphedStep:
    """A step that is recorded once it is warm, and from then on replayed with one launch.

    Python is not replayed, so the step must do the same GPU work for all batches of one shape.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._inputs: list[Tensor] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Callable[[Batch, int], Tensor], batch: Batch, index: int) -> Tensor:
        self._calls += 1
        self._inputs = self._inputs or [tensor.clone() for tensor in batch]
        pairs = list(zip(self._inputs, batch, strict=True))
        if self._calls <= WARM_UP_STEPS or any(kept.shape != given.shape for kept, given in pairs):
            return step(batch, index)
        for kept, given in pairs:
            kept.copy_(given)
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            # Loaders and NCCL have threads of their own, which may use the GPU meanwhile.
            stream = _recording_stream(batch[0].device)
            recording = torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local")
            with torch.cuda.stream(stream), recording:  # the first restores the stream if the second fails
                self._output = step(self._inputs, index)
        self._graph.replay()
        return self._output.clone()  # The next replay overwrites it.


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
