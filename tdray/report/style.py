"""The look of every figure, and curves with their uncertainty."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import rcsetup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from tdray.core.arrays import Floats
from tdray.core.statistics import half_width

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN, PINK, ORANGE, _, BLACK = COLOURS
GREY = "#8A8F98"
INK = "#30343B"

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed height saves measuring the ticks again at every draw
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.labelspacing": 0.7,
    "legend.fontsize": 8.5,
    "legend.title_fontsize": 8.5,
    "image.interpolation": "none",  # one pixel for each bin, in SVG and PDF alike
    "image.composite_image": False,
    "savefig.dpi": 200,  # of rasterised artists
    "svg.fonttype": "none",
    "svg.hashsalt": "tdray",
    "pdf.fonttype": 42,  # journals refuse Type 3
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 8),
}
_DEFAULT_LABEL = re.compile(r"_child\d+|_container\d+|_nolegend_|")


@contextmanager
def house_style() -> Iterator[None]:
    """Put our matplotlib settings in place of the user's, which come back on leaving."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    with mpl.rc_context(defaults | _SETTINGS):
        yield


def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    size: tuple[float, float] = (3.4, 2.5),
    **options: Any,
) -> tuple[Figure, NDArray[Any]]:
    """Return a figure and its axes [row, column], each `size` inches without its labels.

    The options, such as `sharey` and `width_ratios`, are those of `Figure.subplots`.
    """
    figure = Figure(figsize=(columns * size[0], rows * size[1]), dpi=72)
    flush = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0, "hspace": 0}
    return figure, figure.subplots(rows, columns, squeeze=False, gridspec_kw=flush, **options)


def panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` axes, which fill rows of `columns`."""
    figure, axes = new_figure(-(-count // columns), min(count, columns), **options)
    for ax in axes.flat[count:]:
        ax.remove()
    return figure, list(axes.flat[:count])


def colours(count: int, ordered: bool = False) -> list[str]:
    """Return `count` colours: distinct ones, or for values in order (or too many) a ramp."""
    if count <= (2 if ordered else len(COLOURS)):
        return list(COLOURS[:count])
    return [to_hex(colour) for colour in mpl.colormaps["viridis"](np.linspace(0, 0.8, count))]


def wrapped(text: str, width: int = 40) -> str:
    """Return long text on several lines, with nothing left out."""
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def legend(ax: Axes, title: str | None = None, extra: Sequence[Artist] = ()) -> None:
    """Draw a legend to the right of the panel. Labels that start with an underscore are kept."""
    drawn: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers, *extra]
    entries = {str(artist.get_label() or ""): artist for artist in drawn}
    entries = {text: entry for text, entry in entries.items() if not _DEFAULT_LABEL.fullmatch(text)}
    if entries:
        ax.legend(
            list(entries.values()),
            [wrapped(text, 32) for text in entries],
            title=title,
            alignment="left",
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            borderaxespad=0,
            ncols=-(-len(entries) // 16),
        )


def mean_interval(samples: ArrayLike) -> tuple[Floats, Floats]:
    """Return the mean of the finite `samples` [seed, ...], and half of its 95% t interval."""
    finite = np.ma.masked_invalid(np.asarray(samples, float))
    count = finite.count(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = finite.filled(0).sum(axis=0) / count
        deviation = np.sqrt(((finite - mean) ** 2).filled(0).sum(axis=0) / (count - 1))
    return mean, half_width(deviation, count)


def band(
    ax: Axes, x: ArrayLike, mean: Floats, half: Floats, colour: str = BLUE, **line: Any
) -> None:
    """Draw a line and the interval about it. Set a log scale first: the band may pass 0."""
    ax.plot(x, mean, color=colour, **line)
    if not np.isfinite(half).any():
        return
    ax.update_datalim(np.column_stack([x, mean + half]))
    limits = ax.dataLim.frozen()
    ax.fill_between(x, mean - half, mean + half, color=colour, alpha=0.17, linewidth=0)
    if ax.get_yscale() == "log":
        ax.dataLim = limits  # a band that nears 0 runs off the panel, and does not stretch it


def mean_band(ax: Axes, x: ArrayLike, samples: ArrayLike, colour: str = BLUE, **line: Any) -> None:
    """Draw the mean of `samples` [seed, x] with its 95% t band. One seed has no band."""
    band(ax, x, *mean_interval(samples), colour, **line)


def with_interval(samples: Floats, unit: str = "") -> str:
    """Return as text the mean over seeds, with its 95% interval if there are several."""
    mean, half = mean_interval(samples)
    interval = f" (95% interval {mean - half:.2f} to {mean + half:.2f})" if half >= 0 else ""
    return f"{mean:.2f}{unit}{interval}"
