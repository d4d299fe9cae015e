"""Panels keep their size, and the figure grows to hold their labels, so nothing is clipped.

One measurement of each panel is enough, where matplotlib's own engines take several per file.
"""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    Locator,
    LogFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    ScalarFormatter,
)

GAP = 0.22  # inches between the labels of neighbouring panels
MARGIN = 0.08
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Decades(Locator):
    """A few round ticks on a log axis. Each tick costs about as much to draw as a curve."""

    def __call__(self) -> list[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        powers = range(math.floor(math.log10(vmin)), math.floor(math.log10(vmax)) + 1)
        stride = math.ceil(len(powers) / 8)
        for steps in ((1,), (1, 3), (1, 2, 5)):
            ticks = [
                step * 10.0**power for power in powers if power % stride == 0 for step in steps
            ]
            ticks = [tick for tick in ticks if vmin <= tick <= vmax]
            if len(ticks) >= 3:
                return ticks
        return list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(vmin, vmax))


def _label(value: float, _position: int | None = None) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e4:
        return f"{value:.8g}"
    digits, power = f"{value:.6e}".split("e")
    factor = f"{float(digits):g}"
    factor = {"1": "", "-1": "-"}.get(factor, f"{factor}\N{MULTIPLICATION SIGN}")
    return f"{factor}10{str(int(power)).translate(SUPERSCRIPTS)}"


def _plain_ticks(axis: Axis) -> None:
    """The default labels of log axes are mathtext, which is slow, and off in reports."""
    if axis.get_scale() not in ("log", "symlog"):
        # A common factor such as 1e-6 would stand above the axis, where the title hides it.
        extreme = not 1e-3 <= np.abs(axis.get_view_interval()).max() < 1e6
        if extreme and isinstance(axis.get_major_formatter(), ScalarFormatter):
            axis.set_major_formatter(FuncFormatter(_label))
        return
    if isinstance(axis.get_major_formatter(), LogFormatter):
        axis.set_major_formatter(FuncFormatter(_label))
    if isinstance(axis.get_major_locator(), LogLocator):
        axis.set_major_locator(_Decades())
    axis.set_minor_locator(NullLocator())


def arrange(figure: Figure) -> None:
    """Finish a figure from `new_figure`. One with a layout engine of its own keeps that."""
    for ax in figure.axes:
        for part in (ax, *ax.child_axes):
            _plain_ticks(part.xaxis)
            _plain_ticks(part.yaxis)
    shown = [(ax, ax.get_subplotspec()) for ax in figure.axes if ax.get_visible()]
    panels = [(ax, (spec.colspan.start, spec.rowspan.start)) for ax, spec in shown if spec]
    if figure.get_layout_engine() or not panels:
        return

    inches = figure.get_size_inches()
    frames = np.array([ax.get_position(original=True).get_points() * inches for ax, _ in panels])
    outer = np.array([np.asarray(ax.get_tightbbox()) / figure.dpi for ax, _ in panels])
    before, after = frames[:, 0] - outer[:, 0], outer[:, 1] - frames[:, 0]  # from the lower left
    cells = np.array([cell for _, cell in panels]) * (1, -1)  # rows count from the top
    corners, size = np.empty((len(panels), 2)), np.empty(2)
    for axis in (0, 1):
        edge = MARGIN
        for line in np.unique(cells[:, axis]):
            members = cells[:, axis] == line
            corners[members, axis] = edge = edge + before[members, axis].max()
            edge += after[members, axis].max() + GAP
        size[axis] = edge - GAP + MARGIN
    figure.set_size_inches(*size)
    for (ax, _), corner, frame in zip(panels, corners, frames, strict=True):
        ax.set_position((*corner / size, *(frame[1] - frame[0]) / size))
