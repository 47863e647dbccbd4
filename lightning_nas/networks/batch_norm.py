"""A batch norm that equals torch's, whose channels-last CPU kernels are slow on few channels."""

import math
from typing import Any

import torch
from torch import Tensor, nn

ROW_LENGTH = 128
FEWEST_VALUES = 2**19  # below this, the extra calls cost more than they save


class BatchNorm(nn.BatchNorm2d):
    """Torch vectorises along a pixel's channels. This hands it rows of several pixels."""

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.num_features < 32 or self.num_features % 16
        channels_last = x.is_contiguous(memory_format=torch.channels_last)
        if not (self.training and narrow and x.is_cpu and channels_last and x.numel() >= FEWEST_VALUES):
            return super().forward(x)
        assert self.num_batches_tracked is not None
        self.num_batches_tracked += 1
        return _InLongRows.apply(x, self.weight, self.bias, self)


class _InLongRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, layer: Any) -> Tensor:
        rows, count = _rows(x), x.numel() // len(weight)
        unused = weight.new_empty(rows.shape[1])  # tells torch to give the statistics at this precision
        statistics = torch.batch_norm_update_stats(rows, unused, unused, 0.0)
        means, variances = (each.view(-1, len(weight)) for each in statistics)
        between, mean = torch.var_mean(means, dim=0, correction=0)
        variance = variances.mean(dim=0) + between
        layer.running_mean.lerp_(mean, layer.momentum)
        layer.running_var.lerp_(variance * (count / (count - 1)), layer.momentum)
        inverse_std = (variance + layer.eps).rsqrt()
        context.save_for_backward(x, weight, mean, inverse_std)
        return _affine(x, mean, weight * inverse_std, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:  # type: ignore[override]
        x, weight, mean, inverse_std = context.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        rows, count = _rows(x), x.numel() // len(weight)
        scale = weight * inverse_std
        scales, means, inverse_stds = _tiled(rows, scale, mean, inverse_std)
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            _rows(gradient), rows, scales, None, None, means, inverse_stds, True, 0.0, [False, True, True]
        )
        to_weight, to_bias = (each.view(-1, len(weight)).sum(dim=0) for each in sums)
        to_x = _affine(x, mean, scale * inverse_std * to_weight / -count, scale * to_bias / -count)
        _rows(to_x).addcmul_(_rows(gradient), scales.to(x.dtype))
        return to_x, to_weight, to_bias, None


def _rows(x: Tensor) -> Tensor:
    channels = x.shape[1]
    pixels = math.gcd(x.numel() // channels, ROW_LENGTH // math.gcd(channels, ROW_LENGTH))
    return x.permute(0, 2, 3, 1).view(-1, pixels * channels)


def _tiled(rows: Tensor, *per_channel: Tensor) -> tuple[Tensor, ...]:
    return torch.stack(per_channel).repeat(1, rows.shape[1] // len(per_channel[0])).unbind()


def _affine(x: Tensor, centre: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """(x - centre) * scale + shift, in one pass and at the precision of the factors."""
    rows, result = _rows(x), torch.empty_like(x)
    scale, shift, centre, ones = _tiled(rows, scale, shift, centre, torch.ones_like(scale))
    outputs = _rows(result), *scale.new_empty(2, 0)
    torch.native_batch_norm(rows, scale, shift, centre, ones, False, 0.0, 0.0, out=outputs)
    return result
