"""What a report is made of. Every string is plain text, and is shown as typed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import pyarrow as pa
from matplotlib.figure import Figure

MAX_ROWS = 200  # of a table on the page


class Plot(NamedTuple):
    """A figure of the page, also saved as figures/NAME.pdf."""

    name: str  # made safe and unique as a file name
    figure: Figure
    caption: str


class Grid(NamedTuple):
    """A table. Only its first rows are shown if it is long."""

    table: pa.Table
    caption: str


class Facts(NamedTuple):
    """A row of headline values, by label."""

    values: Mapping[str, object]


class Notice(NamedTuple):
    """A paragraph that the reader must not miss."""

    text: str


class Details(NamedTuple):
    """Blocks that are folded away until the reader opens them."""

    title: str
    blocks: Iterable["Block"]


Block: TypeAlias = str | Plot | Grid | Facts | Notice | Details


class Section(NamedTuple):
    title: str
    blocks: Iterable[Block]  # a generator lets each figure go once it is drawn


def plain(value: object) -> str:
    """A value as prose and tables show it: settings in full, measurements to four figures."""
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    if isinstance(value, float):
        value += 0.0  # which makes -0.0 plain 0
        if 1000 <= abs(value) < 1e9:
            return plain(round(value))
        return f"{value:.6g}" if float(f"{value:.6g}") == value else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(plain, value))
    return str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
