"""The look that all figures share, and their way to PNG."""

import io
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from PIL import Image

from lightning_nas.reports.caveats import on_test_caveat
from lightning_nas.reports.methods import Method
from lightning_nas.reports.sheets import printable

# Okabe and Ito's palette without its yellow, then four of Paul Tol's muted colours.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#888888"),
)
MARKERS = "os^DvPX<>*"  # one fewer than the colours, so that later methods get new pairs
INK, GREY = "#222222", "#B5B5B5"
STYLE = {
    "text.parse_math": False,  # names are the user's text
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
}
WIDTH, HEIGHT, DPI = 5.2, 3.3, 150
Legend = Sequence[tuple[Artist, str]]


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    wide: bool = False
    """Whether it takes the page's whole width."""


@contextmanager
def house_style() -> Iterator[None]:
    """The same figures whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def new_axes(title: str, x_label: str, y_label: str, height: float = HEIGHT) -> Axes:
    """The plot has a fixed size, and the picture grows around it, however long its labels are."""
    axes = Figure(figsize=(WIDTH, height)).add_axes((0, 0, 1, 1))
    axes.set(title=wrapped(title, 80), xlabel=wrapped(x_label, 80), ylabel=wrapped(y_label, 50))
    return axes


def look(method: Method) -> dict[str, Any]:
    return {
        "color": COLOURS[method.position % len(COLOURS)],
        "marker": MARKERS[method.position % len(MARKERS)],
        "linestyle": "-" if method.by_accuracy else (0, (4, 1.5)),
    }


def wrapped(text: str, width: int = 36) -> str:
    return textwrap.fill(printable(text), width, max_lines=4, placeholder="...")


def log_ticks(axis: Axis, low: float, high: float) -> None:
    """Plain numbers on a logarithmic axis."""
    steps = (1, 2, 5) if np.log10(high / low) < 3 else (1,)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
    axis.set_minor_formatter(NullFormatter())


def finish(axes: Axes, name: str, methods: Collection[Method], legend: Legend, note: str = "") -> Picture:
    """Put the legend beside the data and the small print under it."""
    if legend:
        handles = [handle for handle, _ in legend]
        box = axes.legend(handles, [""] * len(legend), loc="upper left", bbox_to_anchor=(1.01, 1))
        for text, (_, label) in zip(box.get_texts(), legend, strict=True):
            text.set_text(wrapped(label))  # afterwards, since matplotlib hides labels that start with _
    below: Artist = axes.xaxis.label
    for words, colour in ((note, "#555555"), (on_test_caveat(methods), "#A33000")):
        if words:
            anchor = ("axes fraction", below)
            below = axes.annotate(
                wrapped(words, 105), (0, 0), (0, -5), anchor, "offset points", va="top", size=8, color=colour
            )
    figure, full_colour = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(full_colour, format="png", dpi=DPI, bbox_inches="tight", pil_kwargs={"compress_level": 0})
    return picture(name, axes.get_title("left"), Image.open(full_colour))


def picture(name: str, caption: str, image: Image.Image) -> Picture:
    """A palette makes the file a third of the size."""
    png = io.BytesIO()
    image.convert("RGB").quantize().save(png, "png", dpi=(DPI, DPI))
    return Picture(f"{name}.png", caption, png.getvalue())


def short_number(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"
