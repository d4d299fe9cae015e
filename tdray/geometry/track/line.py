"""A track whose positions are distances along it: a linear track, a virtual corridor or a belt."""

from typing import ClassVar

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.geometry.track.graph import Track

GLITCH = 0.5  # s: a leap that is undone as soon as this is the tracker's fault
MAX_SIDEWAYS = 0.25  # of the span of x, the most that y may span
SEAM_SLACK = 10.0, 0.03  # cm, or this share of the length
MAX_SPEED = 150.0  # cm/s: no animal's median on a belt


def _starts_again(x: Floats) -> bool:
    """Whether `x` leaps back over its range again and again, in one step or a few."""
    steps, span = np.diff(x), np.ptp(x) if len(x) else 0
    return bool(abs(steps[np.abs(steps) > span / 4].sum()) > 1.5 * span)


class Line(Track):
    """One edge along x from 0. Its ends are one node if it is a belt."""

    axes: ClassVar[int] = 1
    lane: ClassVar[float] = 1 / 6

    def __init__(self, corners: Floats, ends: Ints, bin: float, margin: float, turn: float) -> None:
        super().__init__(corners, ends, bin, margin, turn)
        self.length, self.loop = float(self.edges.length[0]), bool(self.edges.period[0])
        if self.shape[0] < 3:
            raise ValueError(f"length = {self.length:g} cm should be at least 3 bins of {bin:g} cm")
        self.low[0], self.high[0] = 0, self.length
        self.extent = 0, self.length, self.low[1], self.high[1]

    def outside(self, points: Floats) -> Bools:
        """A belt's positions may also be the whole distance run, which never starts again."""
        x = points[:, 0]
        beyond = (x < -self.margin) | (x > self.length + self.margin)
        return beyond & (not self.loop or _starts_again(x[~np.isnan(x)]))

    def unfit_site(self, point: Floats) -> str | None:
        if not 0 <= point[0] <= self.length:
            return f"lies beyond the track, which runs from 0 to {self.length:g}"
        return super().unfit_site(point)

    def misfit(self, time: Floats, points: Floats, max_outside: float) -> str | None:
        if len(points) < 2:
            return None
        across, up = np.ptp(np.percentile(points, [1, 99], axis=0), axis=0)
        if up > max(MAX_SIDEWAYS * across, self.margin):
            return (
                f"y spans {up:.0f} cm, but with arena.length x alone is the distance along the "
                "track; for positions in a plane, give arena.nodes"
            )
        x = points[:, 0]
        if _starts_again(x):
            lap, (slack, share) = np.ptp(np.percentile(x, [0.2, 99.8])), SEAM_SLACK
            if self.loop and abs(lap - self.length) > max(slack, share * self.length):
                return (
                    f"x starts again after {lap:.0f} cm, but the loop's arena.length is "
                    f"{self.length:g}; check it and position_scale, and do not smooth x across "
                    "the seam"
                )
        elif across > 2 * self.length and abs(x[-1] - x[0]) > across / 2:
            if not self.loop:
                return f"x runs on to {x[-1]:,.0f}; if this is a belt, set arena.loop = true"
            speeds = np.abs(np.diff(x)) / np.diff(time)
            if (
                usual := np.quantile(speeds, 0.5, weights=speeds, method="inverted_cdf")
            ) > MAX_SPEED:
                return f"the belt runs at {usual:,.0f} cm/s; check position_scale"
        return super().misfit(time, points, max_outside)

    def unwrapped(self, time: Floats, points: Floats) -> Floats:
        """A belt's seam is a step like any other, and a corridor's leap takes no distance."""
        seen = ~np.isnan(points[:, 0])
        x = points[seen, 0]
        steps = np.diff(x, prepend=x[:1])
        if self.loop:
            skipped = self.length * np.rint(steps / self.length)
        else:
            leaps = np.flatnonzero(np.abs(steps) > min(self.length, np.ptp(x) if len(x) else 0) / 2)
            undone = (np.diff(time[seen][leaps]) < GLITCH) & (np.diff(np.sign(steps[leaps])) != 0)
            skipped = np.zeros(len(x))
            skipped[leaps] = steps[leaps]
            skipped[leaps[:-1][undone]] = skipped[leaps[1:][undone]] = 0
        unwrapped = np.where(seen[:, None], np.zeros(2), np.nan)
        unwrapped[seen, 0] = x - np.cumsum(skipped)
        return unwrapped

    def locate(self, time: Floats, points: Floats, usable: Bools) -> Floats:
        return super().locate(time, points[:, :1], usable)
