"""A rat that runs between waypoints: at random when foraging, by the rewards once taught."""

import cmath
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

from tdray.core.arrays import Bools, Floats

RADIUS = 75.0  # cm; the arena's centre is (RADIUS, RADIUS)
RIM = RADIUS - 1.5  # the head gets no nearer to the edge
FRAME = 0.0256  # s
STRIDE = 0.2  # s between steering decisions
ARRIVAL = 2.0  # cm from a waypoint
STEERING = 0.45  # the share of the heading's error that one stride corrects
WOBBLE = 0.35  # radians a stride
FORAGING_SPEED, RUNNING_SPEED = 16.0, 30.0  # cm/s, medians
DETOUR = 0.4  # the chance that a leg of a goal run passes a random point
SWAY_MEMORY = 2  # strides
AT_WELL = 6.0  # cm

Leg = tuple[complex, float, float]  # waypoint from the centre, speed, seconds of rest there


class Run(NamedTuple):
    """What the rat really did, by frame."""

    time: Floats
    position: Floats  # [frame, xy], of the head
    velocity: Floats  # [frame, xy], of the body
    resting: Bools

    def near(self, sites: Floats) -> Bools:
        """Return [frame]: whether the head is over one of the wells at `sites` [well, xy]."""
        distances = np.linalg.norm(self.position[:, None] - sites, axis=2)
        return np.asarray(distances.min(axis=1, initial=np.inf) < AT_WELL)


def slow_noise(rng: np.random.Generator, size: int, memory: float) -> Floats:
    """Return Gaussian noise of variance 1 whose correlation falls by e over `memory` samples."""
    keep = math.exp(-1 / memory)
    noise = math.sqrt(1 - keep**2) * rng.standard_normal(size)
    return np.asarray(lfilter([1], [1, -keep], noise, zi=[keep * rng.standard_normal()])[0])


def _waypoints(rng: np.random.Generator, coverage: float) -> list[complex]:
    """Random points, denser by the edge, from the share `coverage` of them on one side."""
    points = RIM * rng.random(4000) ** 0.35 * np.exp(2j * np.pi * rng.random(4000))
    depth = (points * cmath.exp(2j * np.pi * rng.random())).real
    return [complex(point) for point in points[depth <= np.quantile(depth, coverage)]]


def foraging(rng: np.random.Generator, wells: list[complex], coverage: float) -> Iterator[Leg]:
    """Yield random legs, which pass the empty wells now and then so that each is visited."""
    points = itertools.cycle(_waypoints(rng, coverage))
    while True:
        for point in [*wells, *itertools.islice(points, 60)]:
            yield point, FORAGING_SPEED, rng.exponential(6.0) if rng.random() < 0.3 else 0.0


def goal_runs(rng: np.random.Generator, wells: list[complex], coverage: float) -> Iterator[Leg]:
    """Yield the legs of trials from a start box by the edge, past every reward, and back."""
    points = itertools.cycle(_waypoints(rng, coverage))
    start_box = -1j * (RIM - 3)
    route = sorted(wells, key=lambda well: cmath.phase((well - start_box) / 1j))
    while True:
        for goal in [*(route if rng.random() < 0.8 else route[::-1]), start_box]:
            if rng.random() < DETOUR:
                yield next(points), FORAGING_SPEED, 0.0
            yield (
                goal,
                RUNNING_SPEED,
                rng.uniform(3, 10) if goal == start_box else rng.uniform(1, 4),
            )


def run(rng: np.random.Generator, legs: Iterator[Leg], duration: float, sway: float) -> Run:
    """Return the path along the `legs`. At rest the head wanders about the body by `sway` cm."""
    strides = math.ceil(duration / STRIDE) + 2
    paces = np.exp(0.35 * slow_noise(rng, strides, 1.5 / STRIDE)).tolist()
    wobbles = (WOBBLE * rng.standard_normal(strides)).tolist()
    here, heading, speed, rest = -1j * (RIM - 3), math.pi / 2, 0.0, 0.0
    goal, cruise, pause = next(legs)
    track, rests = [], []
    for pace, wobble in zip(paces, wobbles, strict=True):
        track.append(here)
        rests.append(rest > 0)
        if rest > 0:
            rest, speed = rest - STRIDE, 0.0
            continue
        distance, bearing = cmath.polar(goal - here)
        heading += STEERING * math.remainder(bearing - heading, math.tau) + wobble
        speed += 0.5 * (min(cruise * pace, 3 + 2 * distance) - speed)  # it brakes on approach
        here += cmath.rect(speed * STRIDE, heading)
        if abs(here) > RIM:
            here *= RIM / abs(here)
        if abs(goal - here) < ARRIVAL:
            rest = pause
            goal, cruise, pause = next(legs)
    time = FRAME * np.arange(round(duration / FRAME))
    knots = STRIDE * np.arange(strides)
    body = np.column_stack([np.real(track), np.imag(track)])
    swaying = sway * np.column_stack([slow_noise(rng, strides, SWAY_MEMORY) for _ in "xy"])
    head = body + swaying * np.array(rests)[:, None]
    head *= RIM / np.maximum(np.linalg.norm(head, axis=1, keepdims=True), RIM)
    position, velocity = CubicSpline(knots, head)(time), CubicSpline(knots, body)(time, 1)
    return Run(time, RADIUS + position, velocity, np.array(rests)[(time // STRIDE).astype(int)])


def tracked(
    rng: np.random.Generator, position: Floats, lost: float, at_well: Bools, lost_at_wells: float
) -> Floats:
    """Return what a camera reports: a little noise, and NaN in about the share `lost`.

    The share `lost_at_wells` of the visits to a well is lost whole, as when the head dips.
    """
    seen = position + 0.15 * np.column_stack([slow_noise(rng, len(position), 4) for _ in "xy"])
    mean_bout = 0.5 / FRAME
    bouts = rng.poisson(-math.log1p(-lost) * len(position) / mean_bout)  # some overlap
    starts, lengths = rng.integers(len(position), size=bouts), rng.geometric(1 / mean_bout, bouts)
    for start, length in zip(starts, lengths, strict=True):
        seen[start : start + length] = np.nan
    visit = np.cumsum(np.diff(at_well, prepend=False) & at_well)
    seen[at_well & (rng.random(visit[-1] + 1) < lost_at_wells)[visit]] = np.nan
    return np.asarray(seen)
