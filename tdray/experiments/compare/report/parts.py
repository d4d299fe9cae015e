"""What the figures of both protocols share."""

from collections.abc import Sequence
from itertools import product

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tdray.experiments.maps.report.selection import Recordings
from tdray.report.style import BLUE, RED, legend, panels, wrapped

EPOCH_COLOURS = {"pre": BLUE, "post": RED}
MAX_PANELS = 20
COLUMNS = 4


def recording_panels(names: Sequence[str], x: str, y: str) -> tuple[Figure, dict[str, Axes]]:
    """Return a panel for each of the first recordings, with a key to the epochs' colours."""
    shown = names[:MAX_PANELS]
    size = (1.75, 1.35) if len(shown) > 2 else (3.2, 2.3)
    figure, axes = panels(len(shown), COLUMNS, size=size)
    for number, (ax, name) in enumerate(zip(axes, shown, strict=True)):
        ax.set_title(wrapped(name, 24))
        ax.set_xlabel(x if number + COLUMNS >= len(shown) else "")
        ax.set_ylabel("" if number % COLUMNS else y)
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        ax.yaxis.set_major_locator(MaxNLocator(3))
    key = [Line2D([], [], color=colour, label=epoch) for epoch, colour in EPOCH_COLOURS.items()]
    legend(axes[:COLUMNS][-1], "cells of", key)
    return figure, dict(zip(shown, axes, strict=True))


def epoch_lines(recordings: Recordings, query: str, x: str, y: str) -> Figure:
    """Return a panel for each recording, with a line for each epoch's `x` and `y` of `query`.

    A column `floor` is drawn dotted.
    """
    rows = recordings.arrays(query, "x")
    figure, axes = recording_panels(recordings.names, x, y)
    for (name, ax), (epoch, colour) in product(axes.items(), EPOCH_COLOURS.items()):
        own = (rows["recording"] == name) & (rows["epoch"] == epoch)
        ax.plot(rows["x"][own], rows["y"][own], color=colour)
        if "floor" in rows:
            ax.axhline(rows["floor"][own][0], color=colour, linestyle=":", linewidth=1)
    return figure
