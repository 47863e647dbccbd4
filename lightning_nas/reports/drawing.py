"""A picture of an architecture's graph."""

import itertools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lightning_nas.spaces import Architecture, Space
from lightning_nas.spaces.graphs import ABSENT

# Drawn at twice the size and then reduced, which smooths the lines.
BOX = np.array([250, 68])
GRID = np.array([300, 140])
LANE = 70  # the room for an edge that passes a row
INK = "#37474f"
COLOURS = ["#eceff1", "#eceff1", "#c8e6c9", "#ffe0b2", "#bbdefb", "#e1bee7", "#fff9c4", "#b2ebf2", "#ffcdd2"]


def draw_cell(space: Space, architecture: Architecture) -> Image.Image:
    """Data flows downwards, through a row for each depth."""
    graphs = space.graphs(np.array([architecture.genes]))
    labels = graphs.labels[0]
    vertices = np.flatnonzero(labels != ABSENT).tolist()
    rows, paths = _layers(graphs.adjacency[0], vertices)
    widths = [[GRID[0] if isinstance(stop, int) else LANE for stop in row] for row in rows]
    width = max(map(sum, widths))
    centres = {
        stop: np.array([(width - sum(sizes) - size) / 2 + right, GRID[1] * (depth + 0.5)])
        for depth, (row, sizes) in enumerate(zip(rows, widths, strict=True))
        for stop, size, right in zip(row, sizes, itertools.accumulate(sizes), strict=True)
    }
    image = Image.new("RGB", (width, len(rows) * GRID[1]), "white")
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(30)
    down = np.array([0, BOX[1] / 2])
    for path in paths:
        points = [centres[stop] + side for stop in path for side in (-down, down)][1:-1]
        _arrow(canvas, points)
    names = ("input", "output", *space.operations)
    for vertex in vertices:
        centre, label = centres[vertex], labels[vertex]
        corners = [*(centre - BOX / 2), *(centre + BOX / 2)]
        canvas.rounded_rectangle(corners, 16, COLOURS[label % len(COLOURS)], INK, 3)
        fit = min(1, (BOX[0] - 20) / font.getlength(names[label]))  # a long name shrinks into its box
        canvas.text(tuple(centre), names[label], INK, anchor="mm", font_size=max(1, int(30 * fit)))
    return image.reduce(2)


def _layers(adjacency: np.ndarray, vertices: list[int]) -> tuple[list[list[object]], list[list[object]]]:
    """The stops in each row, and each edge's stops. An edge holds a place in every row that it crosses."""
    depths: dict[int, int] = {}
    for vertex in vertices:
        sources = np.flatnonzero(adjacency[:, vertex]).tolist()
        depths[vertex] = max((depths[source] + 1 for source in sources), default=0)
    deepest = max(depths.values())
    rows: list[list[object]] = [[v for v in vertices if depths[v] == row] for row in range(deepest + 1)]
    paths: list[list[object]] = []
    for source, target in np.argwhere(adjacency).tolist():
        crossed = range(depths[source] + 1, depths[target])
        paths.append([source, *((source, target, depth) for depth in crossed), target])
        for depth in crossed:
            rows[depth].append((source, target, depth))
    steps = [step for path in paths for step in itertools.pairwise(path)]
    for above, row in itertools.pairwise(rows):  # staying below one's sources avoids most crossings
        row.sort(key=lambda stop: float(np.mean([above.index(start) for start, end in steps if end == stop])))
    return rows, paths


def _arrow(canvas: ImageDraw.ImageDraw, points: list[np.ndarray]) -> None:
    canvas.line([tuple(point) for point in points], INK, 5, joint="curve")
    tip = points[-1]
    back = 24 * (points[-2] - tip) / np.linalg.norm(points[-2] - tip)
    side = 0.4 * np.array([-back[1], back[0]])
    canvas.polygon([tuple(tip), tuple(tip + back + side), tuple(tip + back - side)], INK)
