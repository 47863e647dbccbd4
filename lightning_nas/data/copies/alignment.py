"""Lays one thumbnail over another, and measures how much they then differ."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import dct

from lightning_nas.data.copies.thumbnails import SIDE

ORIENTATIONS = 8
CENTRE = (SIDE - 1) / 2
# Where pictures are compared, in pixels from the centre. Shifts and rotations replace the rim.
POINTS = torch.linspace(-11.5, 11.5, 16)
BLUR = 1.2
STEPS = 6
DAMPING = 0.3  # keeps the warp still in directions that the picture says nothing about
LARGEST_WARP = 0.3
SHAPE_FREQUENCIES = 8  # the low ones, which JPEG and resizing leave alone
DETAIL_FREQUENCIES = 12
NOISE = 3.0  # of a frequency, in grey levels
SHAPE_LIMIT, DETAIL_LIMIT = 0.06, 0.2  # the most that copies differ
BATCH = 256


def orient(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Give the last two axes one of the eight combinations of quarter turns and mirroring."""
    return np.rot90(pixels[..., ::-1] if orientation >= 4 else pixels, orientation, axes=(-2, -1))


def gradients(pixels: torch.Tensor) -> torch.Tensor:
    """The blurred slopes across and down at `POINTS`, as (2, image, point)."""
    blur, slope = _blur_weights(POINTS), _blur_weights(POINTS + 0.5) - _blur_weights(POINTS - 0.5)
    return torch.stack([blur @ (pixels @ slope.T), slope @ (pixels @ blur.T)]).flatten(2)


def differences(
    thumbnails: np.ndarray, first: np.ndarray, second: np.ndarray, orientations: np.ndarray
) -> np.ndarray:
    """Three rows of one minus the correlation: of aligned shapes, aligned detail, and unmoved frames."""
    result = np.empty((3, len(first)), np.float32)
    for start in range(0, len(first), BATCH):
        batch = slice(start, start + BATCH)
        pixels = thumbnails[np.stack([first[batch], second[batch]])]
        for orientation in np.unique(orientations[batch]):
            chosen = orientations[batch] == orientation
            pixels[1, chosen] = orient(pixels[1, chosen], orientation)
        pairs = torch.from_numpy(pixels).float()
        frames = _blurred(pairs, torch.linspace(-15, 15, 16)).flatten(2)
        views = *_shapes_and_detail(_align(*pairs)), frames - frames.mean(2, keepdim=True)
        result[:, batch] = [1 - F.cosine_similarity(one, other, eps=1).numpy() for one, other in views]
    return result


def are_close(found: np.ndarray) -> np.ndarray:
    """Which of these `differences` are small enough for copies."""
    shapes, detail, _ = found
    return (shapes < SHAPE_LIMIT) & (detail < DETAIL_LIMIT)


def _blur_weights(points: torch.Tensor) -> torch.Tensor:
    weights = (-0.5 * ((torch.arange(SIDE) - CENTRE - points[:, None]) / BLUR) ** 2).softmax(1)
    return F.threshold(weights, 1e-6, 0)  # Subnormal numbers are slow.


def _blurred(pixels: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    weights = _blur_weights(points)
    return weights @ (pixels @ weights.T)


def _standardise(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    values = values - values.mean(1, keepdim=True)
    scale = 1 / (values.norm(dim=1, keepdim=True) + 0.01)
    return values * scale, scale


def _align(fixed: torch.Tensor, moving: torch.Tensor) -> torch.Tensor:
    """Sample both at `POINTS`, `moving` under the affine warp that fits best (Lucas-Kanade)."""
    down, across = torch.cartesian_prod(POINTS, POINTS).T / CENTRE
    grid = torch.stack([across, down, torch.ones_like(down)])
    samples = _blurred(fixed, POINTS).flatten(1)
    target, scale = _standardise(samples)

    slopes = gradients(fixed) * (scale * CENTRE)
    jacobian = (slopes.transpose(0, 1).contiguous()[:, :, None] * grid).flatten(1, 2)
    # Brightness and contrast are free, so the warp must not try to explain them.
    jacobian -= jacobian.mean(2, keepdim=True)
    jacobian -= (target[:, None] @ jacobian.mT).mT * target[:, None]
    inverse = torch.linalg.inv(jacobian @ jacobian.mT + DAMPING * torch.eye(6))

    moving = _blurred(moving, torch.arange(SIDE) - CENTRE)[:, None]
    warps = torch.zeros(len(fixed), 2, 3)
    best, least = torch.zeros_like(samples), torch.full_like(scale, torch.inf)
    for _ in range(STEPS):
        places = ((warps + torch.eye(2, 3)) @ grid).mT[:, None]
        warped = F.grid_sample(moving, places, padding_mode="border", align_corners=True).flatten(1)
        errors = target - _standardise(warped)[0]
        error = errors.norm(dim=1, keepdim=True)
        best, least = warped.where(error < least, best), error.minimum(least)
        step = errors[:, None] @ jacobian.mT @ inverse
        warps = (warps + step.view_as(warps)).clamp(-LARGEST_WARP, LARGEST_WARP)
    return torch.stack([samples, best])


def _shapes_and_detail(samples: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    side = len(POINTS)
    basis = torch.from_numpy(dct(np.eye(side, dtype=np.float32), axis=0, norm="ortho"))
    spectra = (basis @ (samples.unflatten(2, (side, side)) @ basis.T)).flatten(2)[..., 1:]
    frequencies = torch.cartesian_prod(*[torch.arange(float(side))] * 2).norm(dim=1)[1:]
    radians = frequencies * math.pi / (side * (POINTS[1] - POINTS[0]))
    sharp = spectra * (torch.exp(0.5 * (radians * BLUR) ** 2) * (frequencies < DETAIL_FREQUENCIES))
    # In the detail every frequency above the noise counts alike, so one strong pattern cannot carry a match.
    return spectra * (frequencies < SHAPE_FREQUENCIES), sharp / (sharp.abs() + NOISE)
