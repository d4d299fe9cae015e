"""A track whose positions are distances along it: a linear track, a virtual corridor or a belt."""

from typing import ClassVar

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.geometry.track.graph import Track

GLITCH = 0.5  # s: a leap that is undone as soon as this is the tracker's fault
MAX_SIDEWAYS = 0.25  # of the span of x, the most that y may span
SEAM_SLACK = 10.0  # cm


class Line(Track):
    """One edge along x from 0. Its ends are one node if it is a belt.

    A corridor has two more moves, which a chain makes only where the path did: the leap back to
    the start from this bin, and from any bin beyond it, which only the last of the states takes.
    """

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
        steps = np.diff(x[~np.isnan(x)])
        adds_up = self.loop and abs(steps.sum()) > np.abs(steps).sum() / 2
        return ((x < -self.margin) | (x > self.length + self.margin)) & (not adds_up)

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
        steps = np.diff(points[:, 0])
        leaps = steps[
            (np.abs(steps) > across / 2) & (np.diff(time) < 1.5 * np.median(np.diff(time)))
        ]
        wraps = len(leaps) >= 3 and abs(np.sign(leaps).mean()) > 0.5
        if (
            self.loop
            and wraps
            and abs((lap := np.median(np.abs(leaps))) - self.length) > SEAM_SLACK
        ):
            return (
                f"x starts again after {lap:.4g} cm, but the loop's arena.length is "
                f"{self.length:g}; check it and position_scale"
            )
        return super().misfit(time, points, max_outside)

    def unwrapped(self, time: Floats, points: Floats) -> Floats:
        """A belt's seam is a step like any other, and a corridor's leap takes no distance."""
        seen = ~np.isnan(points[:, 0])
        x = points[seen, 0]
        steps = np.diff(x, prepend=x[:1])
        if self.loop:
            skipped = self.length * np.rint(steps / self.length)
        else:
            leaps = np.flatnonzero(np.abs(steps) > self.length / 2)
            undone = (np.diff(time[seen][leaps]) < GLITCH) & (np.diff(np.sign(steps[leaps])) != 0)
            skipped = np.zeros(len(x))
            skipped[leaps] = steps[leaps]
            skipped[leaps[:-1][undone]] = skipped[leaps[1:][undone]] = 0
        unwrapped = np.where(seen[:, None], np.zeros(2), np.nan)
        unwrapped[seen, 0] = x - np.cumsum(skipped)
        return unwrapped

    def locate(self, time: Floats, points: Floats, usable: Bools) -> Floats:
        return super().locate(time, points[:, :1], usable)

    def neighbours(self, bins: Ints) -> Ints:
        """A leap lands on the first of `bins` in its own direction."""
        leaps = np.full((len(bins), 2), -1)
        for direction in range(2):
            run = np.flatnonzero(bins % 2 == direction)[:: 1 - 2 * direction]
            if len(run) > 1:
                leaps[run[1:], 0] = leaps[run[-1], 1] = bins[run[0]]
        return np.column_stack([super().neighbours(bins), leaps])

    def move_prior(self, bins: Ints) -> Floats:
        return np.pad(super().move_prior(bins), ((0, 0), (0, 2)))

    def count_moves(self, places: Floats, linked: Bools, running: Bools, subset: Bools) -> Floats:
        counts = super().count_moves(places, linked, running, subset)
        if self.loop:
            return counts
        usable = np.flatnonzero(~np.isnan(places[:, 1]))
        steps = np.diff(places[usable, 1])
        leaps = np.abs(steps) > self.length / 2
        bins = self.bin_of(places[usable[:-1]]) // 2
        thirds = np.digitize(places[usable, 1], [self.length / 3, 2 * self.length / 3])
        passages = np.diff(thirds[thirds != 1])
        for direction, sign in enumerate((1, -1)):
            back = leaps & (sign * steps < 0)
            # Where the animal also runs back, a leap is a run that the tracker missed.
            returns = np.count_nonzero(sign * passages < 0)
            if back.sum() > max(returns / 2, leaps.sum() / 2):
                made = np.bincount(bins[back & subset[usable[:-1]]], minlength=self.shape[0])
                beyond = np.cumsum(made[::-sign])[::-sign] - made
                counts[direction::2, -2:] = np.column_stack([made, beyond])
        return counts
