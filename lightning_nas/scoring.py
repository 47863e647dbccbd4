"""NASWT, the training-free score of Mellor et al., "Neural Architecture Search without Training" (2021)."""

import math

import torch
from torch import Tensor, nn

from lightning_nas.errors import require
from lightning_nas.networks.probing import probing


def naswt(network: nn.Module, images: Tensor) -> float:
    """Score how well the ReLUs of an untrained network tell a batch of images apart. Higher is better.

    The score is log det K, where K[i, j] counts the ReLU units that are on for both images or off for
    both, in training mode. Each call of an `nn.ReLU` module counts once. A singular K gives minus
    infinity. Scores are comparable only at equal batch sizes. The network is left as it was found.
    """
    kernel = _Kernel(len(images), images.device)
    with probing(network, training=True) as stack:
        for module in network.modules():
            if isinstance(module, nn.ReLU):
                stack.enter_context(module.register_forward_pre_hook(lambda _, inputs: kernel.add(*inputs)))
            elif getattr(module, "track_running_stats", False):
                stack.callback(setattr, module, "track_running_stats", True)
                module.track_running_stats = False
        network(images.contiguous(memory_format=torch.channels_last))
    require(kernel.units, "NASWT needs a network that calls nn.ReLU modules, and this one calls none.")
    return kernel.log_determinant()


class _Kernel:
    def __init__(self, size, device):
        self.both_on = torch.zeros(size, size, dtype=torch.int64, device=device)
        self.units = 0

    def add(self, x):
        marks = (x.permute(0, 2, 3, 1) > 0).flatten(1).view(torch.int8)
        self.both_on += torch._int_mm(marks, marks.T)
        self.units += marks.shape[1]

    def log_determinant(self):
        both_on = self.both_on.cpu().double()
        on = both_on.diagonal()
        eigenvalues = torch.linalg.eigvalsh(self.units - on - on[:, None] + 2 * both_on)
        if eigenvalues[0] <= eigenvalues[-1] * len(on) * torch.finfo(torch.float64).eps:
            return -math.inf
        return eigenvalues.log().sum().item()
