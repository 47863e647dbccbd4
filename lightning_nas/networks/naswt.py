"""NASWT, the training-free score of Mellor et al., "Neural Architecture Search without Training" (2021)."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from lightning_nas.errors import require
from lightning_nas.networks.probing import in_fastest_layout, probing
from lightning_nas.training.hardware import cpu_has

_UNITS_AT_ONCE = 2**14
_IMAGES_AT_ONCE = 32


def naswt(network: nn.Module, images: Tensor) -> float:
    """Score how well the ReLUs of an untrained network tell a batch of images apart. Higher is better.

    The score is log det K, where K[i, j] counts the ReLU units that are on for both images or off for
    both, in training mode. Each call of an `nn.ReLU` module counts once. A singular K gives minus
    infinity. Scores are comparable only at equal batch sizes. The network is left as it was found.
    """
    if images.ndim == 4:
        return in_fastest_layout(partial(_score, network, images))
    return _score(network, images, torch.contiguous_format)


@torch.inference_mode(False)  # Its tensors have no version, by which `_Kernel` notices changes in place.
def _score(network: nn.Module, images: Tensor, layout: torch.memory_format) -> float:
    kernel = _Kernel(len(images), images.device)
    with probing(network, training=True) as stack, torch.autocast(images.device.type, enabled=False):
        for module in network.modules():
            if isinstance(module, nn.ReLU):
                stack.enter_context(module.register_forward_hook(kernel.add))
        network(images.clone(memory_format=layout))
    require(kernel.units, "NASWT needs a network that calls nn.ReLU modules, and this one calls none.")
    return kernel.log_determinant()


class _Kernel:
    """Counts the units that are on for both images of each pair. Those that are off for both follow."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.units = 0
        self.both_on = torch.zeros(size, size, dtype=torch.int64, device=device)
        self.known = WeakIdKeyDictionary()

    def add(self, relu: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        # Edges that leave one node rectify the same tensor, and share one product.
        source = inputs[0] if inputs else output
        version, both_on = self.known.get(source, (None, None))
        if version != source._version:
            both_on = _on_together(_marks(output, len(self.both_on)))
            self.known[source] = source._version, both_on
        self.both_on += both_on
        self.units += output.numel() // len(self.both_on)

    def log_determinant(self) -> float:
        both_on = self.both_on.cpu().double()
        on = both_on.diagonal()
        both_off = self.units - on - on[:, None] + both_on
        eigenvalues = torch.linalg.eigvalsh(both_on + both_off, UPLO="L")
        # The usual test of rank: below this, an eigenvalue is the rounding error of a zero.
        if eigenvalues[0] <= eigenvalues[-1] * len(on) * torch.finfo(torch.float64).eps:
            return -math.inf
        return eigenvalues.log().sum().item()


def _marks(rectified: Tensor, images: int) -> Tensor:
    """Which units are on, a row for each image. Their order is free, so it is that of the memory."""
    marks = rectified.bool()
    if marks.is_contiguous(memory_format=torch.channels_last):
        marks = marks.permute(0, 2, 3, 1)
    return marks.reshape(images, -1)


def _on_together(marks: Tensor) -> Tensor:
    """Right on and below the diagonal, which is all that is read of a symmetric matrix."""
    # Without VNNI torch multiplies bytes in a plain loop, and it misreads the strides of a single column.
    if marks.is_cpu and cpu_has("avx512_vnni") and marks.shape[1] > 1:
        marks, start = marks.view(torch.int8), 0
        counts = marks.new_zeros(len(marks), len(marks), dtype=torch.int32)
        for block in marks.tensor_split(math.ceil(len(marks) / _IMAGES_AT_ONCE)):
            counts[start:, start : start + len(block)] = torch._int_mm(marks[start:], block.T)
            start += len(block)
        return counts
    # In pieces, which bounds the memory and keeps the counts exact in float32.
    pieces = (piece.float() for piece in marks.split(_UNITS_AT_ONCE, dim=1))
    return sum(((piece @ piece.T).long() for piece in pieces), start=marks.new_zeros((), dtype=torch.int64))
