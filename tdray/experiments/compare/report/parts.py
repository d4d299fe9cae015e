"""What the figures of both protocols share."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tdray.report.parts import Block, Notice, counted
from tdray.report.style import BLUE, RED, legend, panels, wrapped

if TYPE_CHECKING:
    from tdray.results.reader import Results

EPOCH_COLOURS = {"pre": BLUE, "post": RED}
MAX_PANELS = 20
COLUMNS = 4


def columns(results: "Results", query: str, **parameters: object) -> dict[str, Any]:
    """The query's columns as NumPy arrays, with NaN for null."""
    table = results.sql(query, parameters or None)
    return {name: table[name].to_numpy() for name in table.column_names}


def recording_panels(names: Sequence[str], x: str, y: str) -> tuple[Figure, dict[str, Axes]]:
    """A panel for each of the first recordings, and a key to the epochs' colours."""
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


def beyond_panels(names: Sequence[str]) -> Iterator[Block]:
    if len(names) > MAX_PANELS:
        yield Notice(f"The panels leave out {counted(len(names) - MAX_PANELS, 'recording')}.")
