"""Laps of a straight track, a belt or a virtual corridor, and the place cells of one."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator
from scipy.interpolate import PchipInterpolator

from tdray.core.arrays import Floats
from tdray.core.settings import Settings
from tdray.recordings.simulator.cells import Cell, peak_rate
from tdray.recordings.simulator.path import FRAME, STRIDE, SWAY_MEMORY, Run, slow_noise
from tdray.tasks.arena import Arena

SPEED = 25.0  # cm/s, the median
SLOWING_WIDTH = 15.0  # cm: the sigma of the Gaussian by which the animal slows about a reward
PAUSES = 1 / 300  # a centimetre: stops for no reason


class Laps(Settings):
    """The settings of the simulator that put the animal on a track."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    track: Literal["line", "belt", "corridor"] | None = None
    """Run laps of a line (to and fro), a belt, or a corridor that leaps back to its start."""
    length: float = Field(default=180.0, ge=60, le=2000)
    """The track's length, in cm."""
    slowing: float = Field(default=0.6, ge=0, le=0.95)
    """On a track, the share of its speed that the animal sheds at a reward that it knows."""
    moved_reward: bool = False
    """On a track, the first epoch has a known reward too, a third to a half of the track away."""
    directional: float = Field(default=0.7, ge=0, le=1)
    """On a line, the share of the cells that fire in one direction only."""

    @model_validator(mode="after")
    def _check_track(self) -> Self:
        for key in Laps.model_fields:
            if self.track is None and getattr(self, key) != Laps.model_fields[key].default:
                raise ValueError(f"{key} is a setting of laps, and needs a track")
        return self

    @property
    def track_arena(self) -> Arena:
        """Return the `[arena]` of the track."""
        return Arena(shape="track", length=self.length, loop=self.track == "belt" or None)


@dataclass(frozen=True, eq=False)
class TrackCell(Cell):
    """A cell whose fields lie along x."""

    period: float = 0.0  # a belt's length, or 0

    def _ways(self, x: Floats) -> Floats:
        """[field, point]: from each centre to each of `x`, the shorter way round a belt."""
        ways = x - self.centres[:, :1]
        return (ways + self.period / 2) % self.period - self.period / 2 if self.period else ways

    def rate_along(self, places: Floats, velocity: Floats) -> Floats:
        fields = self.peaks @ np.exp(-0.5 * (self._ways(places[:, 0]) / self.width) ** 2)
        silent = np.signbit(velocity[:, 0]) != self.direction if self.direction is not None else 0
        return np.asarray(self.background + np.where(silent, 0, fields))

    def shifted(self, offsets: Floats) -> Cell:
        """The drift that two axes would share falls on the one."""
        return replace(self, centres=self.centres + offsets * [math.sqrt(2), 0])

    def ways_to(self, sites: Floats) -> Floats:
        return np.asarray(self._ways(sites[:, 0])[..., None] * np.array([1, 0]))


def track_cell(rng: np.random.Generator, laps: Laps) -> Cell:
    """Return a cell with one or two fields at random places on the track."""
    fields = 1 + (rng.random() < 0.3)
    centres = np.column_stack([rng.uniform(0, laps.length, fields), np.zeros(fields)])
    peaks, width = np.array([peak_rate(rng) for _ in centres]), rng.uniform(7, 13)
    one_way, direction = rng.random() < laps.directional, int(rng.integers(2))
    return TrackCell(
        "place",
        centres,
        peaks,
        width,
        direction=direction if one_way and laps.track == "line" else None,
        period=laps.length * (laps.track == "belt"),
    )


def reward_sites(rng: np.random.Generator, laps: Laps) -> tuple[Floats, Floats]:
    """Return the sites [reward, xy] of the first epoch's reward, if any, and the second's."""
    # The two are drawn alike, so that neither site is the better one to learn.
    apart = rng.uniform(1 / 3, 1 / 2)
    first = rng.uniform(0.1, 0.9 - apart)
    shares = rng.permutation([first, first + apart])
    earlier, later = np.column_stack([np.rint(laps.length * shares), np.zeros(2)])[:, None]
    return earlier[: int(laps.moved_reward)], later


def run_laps(
    rng: np.random.Generator, laps: Laps, rewards: Floats, duration: float, sway: float
) -> Run:
    """Return a path that slows and stops at each of the `rewards`, and pauses now and then."""
    strides, length = math.ceil(duration / STRIDE) + 2, laps.length
    paces = SPEED * np.exp(0.35 * slow_noise(rng, strides, 1.5 / STRIDE))
    # A lap of a line is there and back, so it passes each reward twice and turns twice.
    lap, sites, turns = length, rewards[:, 0].tolist(), []
    if laps.track == "line":
        lap, sites, turns = 2 * length, [*sites, *(2 * length - x for x in sites)], [0, length]
    run, speed, rest, done, rests = 0.0, 0.0, 0.0, [], []
    for pace, chance in zip(paces.tolist(), rng.random(strides).tolist(), strict=True):
        done.append(run)
        rests.append(rest > 0)
        if rest > 0:
            rest, speed = rest - STRIDE, 0.0
            continue
        for site in sites:
            away = math.remainder(site - run, lap) / SLOWING_WIDTH
            pace *= 1 - laps.slowing * math.exp(-0.5 * away**2)
        ahead = min(((stop - run - 1e-6) % lap + 1e-6 for stop in sites + turns), default=math.inf)
        speed += 0.5 * (pace - speed)
        run += min(speed * STRIDE, ahead)
        if speed * STRIDE >= ahead or chance < PAUSES * speed * STRIDE:
            rest = rng.uniform(1, 4)

    time, knots = FRAME * np.arange(round(duration / FRAME)), STRIDE * np.arange(strides)
    body = PchipInterpolator(knots, done)
    x, facing = body(time) % lap, np.ones(len(time))
    if laps.track == "line":
        x, facing = np.minimum(x, lap - x), np.where(x < length, 1.0, -1.0)
    x += np.interp(time, knots, sway * slow_noise(rng, strides, SWAY_MEMORY) * rests)
    velocity = facing * np.maximum(body(time, 1), 1e-9)  # at rest it still faces one way
    position, velocity = (np.column_stack([each, 0 * each]) for each in (x, velocity))
    return Run(time, position, velocity, np.array(rests)[(time // STRIDE).astype(int)])


def along_track(seen: Floats, laps: Laps) -> Floats:
    """Return the tracked positions [frame, xy] as [frame, x], within the track's length."""
    return seen[:, :1] % laps.length if laps.track == "belt" else seen[:, :1].clip(0, laps.length)
