"""Spikes along a path, with what real cells do besides firing in their fields."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, Field
from scipy import special

from tdray.core.arrays import Bools, Floats
from tdray.core.settings import Settings
from tdray.recordings.simulator.cells import Cell
from tdray.recordings.simulator.path import FRAME, Run, slow_noise

BURST_INTERVAL = 0.005  # s
EXCITABILITY_STEP, EXCITABILITY_MEMORY = 40, 5  # frames; such steps (5 s)
RISING_SPEED, FALLING_SPEED = 20.0, 30.0  # cm/s: the scales of the two kinds of speed tuning
THETA_HZ, THETA_HZ_PER_SPEED = 7.0, 0.04
THETA_SWEEP = 0.3  # s: how far ahead and behind the cells look, at a depth of 1
RIPPLE_SECONDS, RIPPLE_SHARE, RIPPLE_SPIKES = 0.08, 0.3, 3.0  # those that join fire so many
FEEDING_RIPPLES = 3  # times as frequent at a baited well


class Firing(Settings):
    """The settings of the simulator that shape the spikes."""

    model_config = ConfigDict(use_attribute_docstrings=True)  # the help of `tdray simulate`

    burstiness: float = Field(default=0.3, ge=0, le=20)
    """Further spikes in a burst, on average."""
    variability: float = Field(default=0.3, ge=0, le=2)
    """The standard deviation of the log of a cell's slowly changing excitability."""
    speed_tuning: float = Field(default=0.9, ge=0, le=1)
    """The depth of the most tuned cell's tuning to speed, from 0 to 1."""
    falling_share: float = Field(default=0.25, ge=0, le=1)
    """The share of cells whose rate falls with speed."""
    heading_tuning: float = Field(default=0.5, ge=0, le=10)
    """The cells' mean von Mises concentration about a heading."""
    theta: float = Field(default=0.5, ge=0, le=1)
    """The depth of the theta rhythm, from 0 to 1."""
    ripples: float = Field(default=0.3, ge=0, le=3)
    """Population bursts a second, at rest."""
    lag: float = Field(default=0.0, ge=-2, le=2)
    """Seconds by which the spikes come after the path."""


class MovementTuning(NamedTuple):
    """How one cell's rate depends on the way that the rat moves. It is the same in both epochs."""

    speed_depth: float
    falls: bool  # with speed
    concentration: float
    preferred_heading: float  # radians

    @classmethod
    def drawn(cls, rng: np.random.Generator, settings: Firing) -> Self:
        """Return a random cell's tuning."""
        return cls(
            settings.speed_tuning * rng.uniform(1 / 3, 1),
            rng.random() < settings.falling_share,
            settings.heading_tuning * rng.uniform(0, 2),
            rng.uniform(0, 2 * np.pi),
        )

    def gain(self, speed: Floats, direction: Floats) -> Floats:
        """Return the factor on the rate in each frame, whose `direction` is a unit vector."""
        depth, angle = self.speed_depth, self.preferred_heading
        if self.falls:
            by_speed = np.exp(-depth * speed / FALLING_SPEED)
        else:
            by_speed = 1 - depth + depth * speed / RISING_SPEED
        by_heading = np.exp(self.concentration * direction @ [np.cos(angle), np.sin(angle)])
        return np.asarray(by_speed * by_heading / special.i0(self.concentration))


def fire(
    rng: np.random.Generator,
    cells: list[Cell],
    tunings: list[MovementTuning],
    run: Run,
    feeding: Bools,
    settings: Firing,
) -> list[Floats]:
    """Return each cell's spike times along the `run`, in some frames of which it is `feeding`.

    Events are Poisson under a slowly drifting log-normal excitability, and each is a burst of
    1 + `burstiness` spikes on average. Neither changes the mean rate.
    """
    speed = np.linalg.norm(run.velocity, axis=1)
    heading = np.arctan2(run.velocity[:, 1], run.velocity[:, 0])
    direction = np.column_stack([np.cos(heading), np.sin(heading)])
    rhythm, places = _theta(run, speed, settings.theta)
    (rippling,) = rng.spawn(1)
    ripple_rate = settings.ripples * run.resting * np.where(feeding, FEEDING_RIPPLES, 1)
    ripples = run.time[rippling.random(len(speed)) < ripple_rate * FRAME]

    trains = []
    for cell, tuning in zip(cells, tunings, strict=True):
        rate = cell.rate_along(places, run.velocity) * tuning.gain(speed, direction) * rhythm
        joined = ripples[rippling.random(len(ripples)) < RIPPLE_SHARE]
        extra = np.repeat(joined, rippling.poisson(RIPPLE_SPIKES, len(joined)))
        extra += RIPPLE_SECONDS * rippling.random(len(extra))
        trains.append(np.sort(np.r_[_bursts(rng, rate, settings), extra]) + settings.lag)
    return trains


def _theta(run: Run, speed: Floats, depth: float) -> tuple[Floats, Floats]:
    """[frame]: the rhythm's factor on all rates, and the place that the cells represent.

    In each cycle that place sweeps from behind the rat to ahead of it, which is phase precession.
    """
    cycles = np.cumsum(FRAME * (THETA_HZ + THETA_HZ_PER_SPEED * speed))
    depths = depth * ~run.resting
    place = run.position + (depths * THETA_SWEEP * (2 * (cycles % 1) - 1))[:, None] * run.velocity
    return 1 - depths * np.cos(2 * np.pi * cycles), np.asfortranarray(place)


def _bursts(rng: np.random.Generator, rate: Floats, settings: Firing) -> Floats:
    """The spike times of one cell, whose mean `rate` is given for each frame."""
    frames, size, variability = len(rate), 1 + settings.burstiness, settings.variability
    slow = slow_noise(rng, frames // EXCITABILITY_STEP + 1, EXCITABILITY_MEMORY)
    excitability = np.exp(variability * slow - variability**2 / 2) * FRAME / size
    elapsed = np.r_[0, np.cumsum(rate * np.repeat(excitability, EXCITABILITY_STEP)[:frames])]
    draws = np.sort(rng.uniform(0, elapsed[-1], rng.poisson(elapsed[-1])))
    sizes = rng.geometric(1 / size, len(draws))
    rank = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    events = np.interp(draws, elapsed, FRAME * (np.arange(frames + 1) - 0.5))
    return np.asarray(np.repeat(events, sizes) + BURST_INTERVAL * rank)
