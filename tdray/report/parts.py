"""What a report is made of. Every string is plain text, and is shown as typed."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pyarrow as pa

if TYPE_CHECKING:  # a run's summary takes its wording from here, and draws nothing
    from matplotlib.figure import Figure

MAX_ROWS = 200  # of a table on the page


class Plot(NamedTuple):
    """A figure of the page, also saved as figures/NAME.pdf."""

    name: str  # made safe and unique as a file name
    figure: "Figure"
    caption: str


class DataTable(NamedTuple):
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


Block: TypeAlias = str | Plot | DataTable | Facts | Notice | Details


class Section(NamedTuple):
    """A part of the page, with an entry in its table of contents."""

    title: str
    blocks: Iterable[Block]  # a generator lets each figure go once it is drawn


def plain(value: object) -> str:
    """Return a value as text: settings in full, and measurements to four figures."""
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
    """Return text such as "1 cell" or "1,200 cells"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def left_out(count: int, noun: str) -> list[Notice]:
    """Return a notice that the page has no room for `count` more of something, if any."""
    return [Notice(f"Only the tables hold {counted(count, f'more {noun}')}.")] * (count > 0)
