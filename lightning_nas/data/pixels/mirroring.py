"""Whether the training images show that a mirror image keeps its class.

A probe, a ridge classifier on random convolutions, judges each image and its mirror image without having
learnt either. A wrong yes ruins a model and a wrong no costs a point or two, so doubt means no.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, adaptive_avg_pool3d, conv2d, one_hot

MOST_ROWS, MOST_BYTES = 2400, 2**27
MOST_PIXELS, LARGEST_SIDE, MOST_CHANNELS = 2_000_000, 64, 4
"""The sample is shrunk to these, which bound the probe's time."""
FILTERS, PLAIN_FILTERS, KERNEL, GRID, RIDGE = 48, 12, 5, 3, 0.3
FEWEST_PER_CLASS = 10
PROBABLY, CLEARLY, UNMISTAKABLY = 2.5, 4.5, 15
"""In standard errors. These are too narrow by about a third, as each image's score depends on the others."""
HARMLESS_LOSS = 0.25
"""In standard deviations of the images' losses. Photos lose a little, as more shoes point one way."""
SMALLEST_GAP_SHARE = 0.2
"""Of a class's mean gap to the others. A class that is nearer than that is a suspected twin."""
MANY_CLASSES, REVERSED_GAP = 20, -4


def rows_to_probe(labels: np.ndarray, image_bytes: int = 32 * 32 * 3) -> np.ndarray:
    """A seeded sample of rows, in ascending order, that is as even among the classes as they allow.

    Args:
        labels: The class of each training image.
        image_bytes: One image's rows times columns times channels. Fewer large images are taken.
    """
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    count = min(MOST_ROWS, MOST_BYTES // image_bytes)
    return np.sort(by_class[np.argsort(place_in_class, kind="stable")[:count]])


def mirroring_keeps_classes(pixels: Tensor, labels: np.ndarray) -> bool:
    """The pixels are square uint8 images of at least 8 pixels, as (image, row, column, channel)."""
    _, numbered, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(counts) < 2 or counts.min() < FEWEST_PER_CLASS:
        return False
    members = one_hot(torch.from_numpy(numbered)).bool()
    scores, mirrored = _leave_one_out_scores(*_features(_shrunk(pixels)), members)
    losses = (scores - mirrored)[members]
    harmed = _is_harmful(losses) or any(_is_harmful(losses[rows]) for rows in members.T)
    return not harmed and _tells_classes_apart(mirrored, members)


def _is_harmful(losses: Tensor) -> bool:
    return bool(losses.mean() > losses.std() * (HARMLESS_LOSS + CLEARLY / math.sqrt(len(losses))))


def _tells_classes_apart(scores: Tensor, members: Tensor) -> bool:
    """Two classes that the probe confuses may be mirror images in a detail that it cannot see."""
    classes = members.shape[1]
    gaps = _gaps_between_classes(scores, members)
    usual = gaps.nanmean(dim=1)
    apart = gaps > (SMALLEST_GAP_SHARE * usual[:, None]).clamp(min=PROBABLY)
    if classes > MANY_CLASSES:  # Few images of each are probed, so hard classes seem alike by chance.
        hard = usual < UNMISTAKABLY
        apart |= (hard | hard[:, None]) & (gaps > REVERSED_GAP)
    return bool(apart.fill_diagonal_(True).all() and gaps.nanmedian() > CLEARLY)


def _gaps_between_classes(scores: Tensor, members: Tensor) -> Tensor:
    """For each pair, how far its images prefer their own class, in standard errors. The diagonal is NaN."""
    margins = [scores[rows, label, None] - scores[rows] for label, rows in enumerate(members.T)]
    means = torch.stack([margin.mean(dim=0) for margin in margins])
    variances = torch.stack([margin.var(dim=0) / len(margin) for margin in margins])
    return (means + means.T) / (variances + variances.T).sqrt()


def _leave_one_out_scores(features: Tensor, mirrored: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """The class scores of each image and of its mirror image, by ridge regression on all other images."""
    targets = members.float() - members.float().mean(dim=0)
    kernel = features @ features.T + RIDGE * torch.eye(len(features))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    weights = inverse @ targets
    residuals = weights / inverse.diagonal()[:, None]
    mirrored_kernel = mirrored @ features.T
    own_influence = (mirrored_kernel * inverse).sum(dim=1, keepdim=True)
    return targets - residuals, mirrored_kernel @ weights - own_influence * residuals


def _shrunk(pixels: Tensor) -> Tensor:
    """Standardised floats as (image, channel, row, column). Of many channels, neighbours are averaged."""
    count, side, _, channels = pixels.shape
    side = min(side, LARGEST_SIDE, math.isqrt(MOST_PIXELS // count))
    shape = side, side, min(channels, MOST_CHANNELS)
    images = torch.cat([adaptive_avg_pool3d(batch.float(), shape) for batch in pixels.split(16)])
    std, mean = torch.std_mean(images.flatten(0, 2), dim=0)
    return ((images - mean) / (std + 1)).permute(0, 3, 1, 2)


def _features(images: Tensor) -> tuple[Tensor, Tensor]:
    """Of the images, and of their mirror images: where each filter responds, and how much anywhere."""
    filters, bias = _random_filters(images)
    on_grid, strongest = [], []
    for batch in images.split(16):
        responses = conv2d(batch, filters, bias).relu_()
        on_grid.append(adaptive_avg_pool2d(responses, GRID))
        strongest.append(responses.amax(dim=(2, 3), keepdim=True))
    grid = torch.cat(on_grid)
    parts = grid.sqrt(), grid.mean(dim=(2, 3), keepdim=True).sqrt(), torch.cat(strongest)
    # A filter's response to a mirror image is its mirrored twin's response, mirrored.
    both = [torch.stack([part, part.roll(FILTERS, dims=1).flip(3)]).flatten(2) for part in parts]
    features = torch.cat([_standardised(part) for part in both], dim=2) / math.sqrt(len(parts))
    return features[0], features[1]


def _standardised(features: Tensor) -> Tensor:
    """To a length of about 1 for each image."""
    std, mean = torch.std_mean(features, dim=(0, 1))
    return (features - mean) / ((std + 1e-3) * math.sqrt(len(std)))


def _random_filters(images: Tensor) -> tuple[Tensor, Tensor]:
    """Whitened noise sees edges, and plain patches see colour. The filters' mirrored twins follow them."""
    generator = torch.Generator().manual_seed(0)
    windows = images.unfold(2, KERNEL, 1).unfold(3, KERNEL, 1).movedim(1, 3)
    places = [torch.randint(length, (4000,), generator=generator) for length in windows.shape[:3]]
    patches = windows[*places].flatten(1)
    variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
    whitening = (directions * (variances + 0.1).rsqrt()) @ directions.T
    weights = torch.randn(FILTERS, len(whitening), generator=generator) @ whitening
    weights[:PLAIN_FILTERS] = patches[:PLAIN_FILTERS]
    filters = weights.view(FILTERS, -1, KERNEL, KERNEL)
    bias = -0.5 * (patches @ weights.T).std(dim=0)
    return torch.cat([filters, filters.flip(3)]), bias.repeat(2)
