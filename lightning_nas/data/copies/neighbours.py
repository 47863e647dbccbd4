"""Finds each thumbnail's nearest neighbours, in all eight orientations, without comparing every pair."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from lightning_nas.data.copies.alignment import ORIENTATIONS, POINTS, gradients, orient

DIRECTIONS = 8
GRID = 4
LENGTH = 255  # Descriptors are whole numbers, so their products are exact in any order of summing.
PROBES = 8  # clusters that are searched for each image
CLUSTER_SIZE = 256
LARGEST_CLUSTER = 8192  # Only a sample of a larger one is searched, which keeps the time in bounds.
BATCH = 512


class Neighbours(NamedTuple):
    """A row for each image, nearest first. An image is its own neighbour where too few others were found."""

    indices: np.ndarray
    orientations: np.ndarray
    distances: np.ndarray


def nearest_neighbours(thumbnails: np.ndarray, images: np.ndarray, count: int) -> Neighbours:
    """Search among `thumbnails[images]`. The neighbours' indices are places in `images`."""
    descriptors = torch.empty(len(images), DIRECTIONS * GRID**2)
    for batch in _batches(len(images)):
        descriptors[batch] = _gradient_histograms(torch.from_numpy(thumbnails[images[batch]]).float())
    _whiten(descriptors)
    found = _search(descriptors.numpy(), count)
    for batch in _batches(len(images)):
        _put_distinct_first(Neighbours(*(field[batch] for field in found)))
    return Neighbours(*(field[:, :count] for field in found))


def _batches(count: int) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, count, BATCH)]


def _gradient_histograms(pixels: torch.Tensor) -> torch.Tensor:
    """Describe the middle of each picture as RootSIFT does, which light and small movements hardly change."""
    slopes = gradients(pixels)
    strength = (slopes[0] ** 2 + slopes[1] ** 2).sqrt()
    damping = 1 / (strength + 0.3 * strength.mean(1, keepdim=True) + 0.01)
    angles = torch.arange(DIRECTIONS) * 2 * math.pi / DIRECTIONS
    along = torch.tensordot(torch.stack([angles.cos(), angles.sin()], 1), slopes * damping, 1)
    votes = along.sub_(strength * damping * angles[1].cos()).relu_()
    pool = torch.exp(-0.5 * ((POINTS[:, None] - torch.linspace(-7.5, 7.5, GRID)) / 3.5) ** 2)
    return F.normalize((votes @ torch.kron(pool, pool)).transpose(0, 1).flatten(1).sqrt())


def _permutations() -> np.ndarray:
    """For each orientation, the order of a descriptor's entries that describes the picture so oriented."""
    compass = np.array([[5, 6, 7], [4, -1, 0], [3, 2, 1]])  # each direction, where it points
    entries = np.arange(DIRECTIONS * GRID**2).reshape(DIRECTIONS, GRID, GRID)
    places = compass.ravel().argsort()[1:]
    return np.stack(
        [orient(entries, way)[orient(compass, way).ravel()[places]].ravel() for way in range(ORIENTATIONS)]
    )


PERMUTATIONS = _permutations()
# RELATIVE[a, b] is orientation b, followed by the undoing of orientation a.
RELATIVE = (PERMUTATIONS[:, PERMUTATIONS.argsort(), None].swapaxes(2, 3) == PERMUTATIONS).all(3).argmax(2).T


def _oriented(descriptors: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    return torch.from_numpy(descriptors).gather(1, torch.from_numpy(PERMUTATIONS[orientations])).numpy()


def _whiten(descriptors: torch.Tensor) -> None:
    """Tone down what the images share, alike in every orientation so that `PERMUTATIONS` still hold."""
    sample = descriptors[:: len(descriptors) // 2000 + 1][:, PERMUTATIONS].flatten(0, 1).double()
    variances, axes = torch.linalg.eigh(sample.T.cov())
    whitening = (axes * (variances + 0.1 * variances.mean() + 1e-6) ** -0.25 @ axes.T).float()
    mean = sample.mean(0).float()
    for rows in descriptors.split(BATCH):
        rows[:] = (F.normalize((rows - mean) @ whitening) * LENGTH).round()


def _best(queries: np.ndarray, choices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The most similar choices and their distances. For so few, repeated argmax beats a partial sort."""
    best, distances = np.empty((len(queries), count), int), np.empty((len(queries), count), np.float32)
    for batch in _batches(len(queries)):
        similarities = queries[batch] @ choices.T
        rows = np.arange(len(similarities))
        for rank in range(count):
            best[batch, rank] = columns = similarities.argmax(1)
            distances[batch, rank] = 1 - similarities[rows, columns] / LENGTH**2
            similarities[rows, columns] = -np.inf
    return best, distances


def _nearest_clusters(descriptors: np.ndarray, centres: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The clusters, and the orientations in which each image fits them."""
    turned = centres[:, PERMUTATIONS.argsort()].reshape(-1, centres.shape[1])
    return np.divmod(_best(descriptors, turned, count)[0], ORIENTATIONS)


def _centres(descriptors: np.ndarray) -> np.ndarray:
    """Three rounds of k-means on a sample."""
    count = max(1, min(len(descriptors) // CLUSTER_SIZE, math.isqrt(len(descriptors))))
    sample = descriptors[np.random.default_rng(0).permutation(len(descriptors))[: 32 * count]]
    centres = sample[:count]
    for _ in range(3):
        clusters, orientations = _nearest_clusters(sample, centres, 1)
        sums = np.zeros_like(centres)
        np.add.at(sums, clusters[:, 0], _oriented(sample, orientations[:, 0]))
        centres = (sums * LENGTH / np.linalg.norm(sums, axis=1, keepdims=True).clip(1)).round()
    return centres


def _by_cluster(clusters: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(clusters.argsort(kind="stable"), np.bincount(clusters, minlength=count).cumsum()[:-1])


def _search(descriptors: np.ndarray, count: int) -> Neighbours:
    """An inverted file index: look in each image's nearest clusters, and take fewer from the farther ones."""
    centres = _centres(descriptors)
    clusters, orientations = _nearest_clusters(descriptors, centres, PROBES)
    visitors = [_by_cluster(probe, len(centres)) for probe in clusters.T]
    edges = np.cumsum([0] + [count // (probe + 1) + 1 for probe in range(PROBES)])
    indices = np.arange(len(descriptors), dtype=np.int32)[:, None].repeat(edges[-1], 1)
    found = Neighbours(indices, np.zeros_like(indices, np.int8), np.zeros_like(indices, np.float32))
    for cluster, residents in enumerate(visitors[0]):
        members = residents[:: len(residents) // LARGEST_CLUSTER + 1]
        choices = _oriented(descriptors[members], orientations[members, 0])
        for probe in range(PROBES):
            rows = visitors[probe][cluster]
            taken = min(edges[probe + 1] - edges[probe], len(members))
            if taken:
                ways, columns = orientations[rows, probe], slice(edges[probe], edges[probe] + taken)
                best, distances = _best(_oriented(descriptors[rows], ways), choices, taken)
                found.indices[rows, columns] = members[best]
                found.orientations[rows, columns] = RELATIVE[ways[:, None], orientations[members[best], 0]]
                found.distances[rows, columns] = distances
    found.distances[indices == np.arange(len(indices))[:, None]] = 2
    return found


def _put_distinct_first(found: Neighbours) -> None:
    """Sort each row by distance. A neighbour that was met in several orientations counts in its best."""
    order = (found.indices * 8.0 + found.distances).argsort(kind="stable")
    indices, distances = (np.take_along_axis(field, order, 1) for field in (found.indices, found.distances))
    distances[:, 1:][indices[:, 1:] == indices[:, :-1]] = 3
    order = np.take_along_axis(order, distances.argsort(kind="stable"), 1)
    for field in found:
        field[:] = np.take_along_axis(field, order, 1)
