"""A view's resizing in torch, for the exported model."""

from typing import cast

import torch
from torch import Tensor

from lightning_nas.data.pixels.view import Span, View


def resized(images: Tensor, view: View) -> Tensor:
    """What `View.of` makes of bytes, as floats in (image, channel, row, column).

    It is written as two matrix products, because runtimes disagree on ONNX's own antialiased Resize.
    """
    height, width = images.shape[1:3]
    shorter, longer = cast(int, torch.sym_min(height, width)), cast(int, torch.sym_max(height, width))
    rows, columns = (
        _weights(side, view.span(side, shorter, longer), view.size, images) for side in (height, width)
    )
    background = view.background or 0
    pixels = images.permute(0, 3, 1, 2).float() - background  # Padding has no weights, so it gives zero.
    return _rounded(rows @ _rounded(pixels @ columns.T)) + background


def _weights(side: int, span: Span, size: int, like: Tensor) -> Tensor:
    """Pillow's bilinear filter along one axis, with a row for each pixel that it gives."""
    sources = torch.arange(side, device=like.device) - (side - span.kept) // 2
    targets = torch.arange(size, device=like.device)[:, None] - (size - span.resized) // 2
    # In whole numbers: distances between the pixels' centres, and the filter's reach.
    distances = ((2 * sources + 1) * span.resized - (2 * targets + 1) * span.kept).abs()
    reach = 2 * cast(int, torch.sym_max(span.kept, span.resized))
    inside = (sources >= 0) & (sources < span.kept) & (targets >= 0) & (targets < span.resized)
    weights = (reach - distances).float().relu() * inside.float()
    return weights / weights.sum(dim=1, keepdim=True).clamp(min=1)


def _rounded(pixels: Tensor) -> Tensor:
    """Halves go up, as in Pillow. The small excess makes that so whatever the order of the sums."""
    return (pixels + 0.5001).floor()
