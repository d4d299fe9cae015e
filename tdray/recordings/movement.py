"""How the animal moved in each frame: its speed, its heading, and whether it was braking."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdray.core.arrays import Floats
from tdray.recordings.frames import SLOW, Frames, velocities
from tdray.tasks.arena import Point

WINDOW = 0.25  # s before and after a frame: a stride or two, which evens out the tracker's jitter
STOP_SECONDS = 1.0
NEAR_REWARD = 15.0  # cm
MATCHED_BIN = 1.0  # cm


class Movement(NamedTuple):
    """The animal's movement in each kept frame."""

    speed: Floats  # cm/s
    heading: Floats  # radians: the direction of travel
    acceleration: Floats  # the speed after the frame less that before it, over their sum

    @classmethod
    def of(cls, frames: Frames) -> "Movement":
        """Return the movement in the kept `frames`."""
        sides = np.array(velocities(frames.time, frames.position, frames.linked, WINDOW))
        sides = sides[:, frames.kept]
        # Beside a gap in the tracking, the side that is known stands for both.
        sides = np.nan_to_num(np.where(np.isnan(sides), sides[::-1], sides))
        before, after = np.abs(sides)
        total = before + after
        change = np.divide(after - before, total, out=np.zeros(len(total)), where=total > 0)
        return cls(total / 2, np.angle(sides.sum(axis=0)), change)


def without_stops(frames: Frames, distance: float) -> Frames:
    """Return the same frames, of which those in a stop count as slow.

    A stop is any STOP_SECONDS that the animal ends within `distance` cm of where it began them.
    A test of speed alone passes the head of an animal that stands and feeds.
    """
    way = frames.position_at(frames.time + STOP_SECONDS) - frames.position_at(frames.time)
    began = np.where(np.hypot(*way.T) < distance, frames.time, -np.inf)
    stopped = frames.time - np.maximum.accumulate(began) <= STOP_SECONDS + 1e-4
    return replace(frames, fate=np.where(frames.kept & stopped, SLOW, frames.fate))


def speeds_by_rewards(frames: Frames, rewards: Sequence[Point]) -> tuple[float, float]:
    """Return the mean running speed within NEAR_REWARD of a reward, and elsewhere, or NaN."""
    speed, duration = Movement.of(frames).speed, frames.duration[frames.kept]
    geometry, sites = frames.geometry, np.array(rewards, float).reshape(-1, 2)
    place = frames.place[frames.kept]
    if geometry.euclidean:
        ways = geometry.distance(place, sites)
    else:  # where a way is costly to find, each bin's serves its frames
        ways = geometry.distance(geometry.centres, sites)[geometry.bin_of(place)]
    near = (ways <= NEAR_REWARD).any(axis=1)
    with np.errstate(invalid="ignore"):
        elsewhere, close = np.bincount(near, speed * duration, 2) / np.bincount(near, duration, 2)
    return float(close), float(elsewhere)


def with_matched_occupancy(epochs: Sequence[Frames]) -> list[Frames]:
    """Return the epochs with frames dropped, evenly, until their time is shared out alike.

    Each keeps, at each place, the least share of its time that any epoch spent there.
    """
    fine = epochs[0].geometry.rebinned(MATCHED_BIN)
    kept = [np.flatnonzero(frames.kept) for frames in epochs]
    bins = [fine.bin_of(frames.place[at]) for frames, at in zip(epochs, kept, strict=True)]
    shares = [np.bincount(each, minlength=len(fine.centres)) / len(each) for each in bins]
    least, matched = np.min(shares, axis=0), []
    for frames, at, own, share in zip(epochs, kept, bins, shares, strict=True):
        order = np.argsort(own, kind="stable")
        due = np.floor(np.cumsum(least[own[order]] / share[own[order]]) + 0.5)
        fate = frames.fate.copy()
        fate[at[order][np.diff(due, prepend=0) == 0]] = SLOW
        matched.append(replace(frames, fate=fate))
    return matched
