"""Place and grid cells as sums of Gaussian fields, and their spikes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tdray.arrays import Floats
from tdray.recordings.simulator.path import FRAME, RADIUS, drift

BACKGROUND = 0.2  # Hz
FADE = 30.0  # cm: the sigma of the Gaussian by which a reward's pull fades
SPACINGS = (45.0, 63.0, 88.0)  # cm, of the grid modules
BURST_INTERVAL = 0.005  # s
EXCITABILITY_STEP, EXCITABILITY_MEMORY = 40, 5  # frames; such steps (5 s)
RASTER = np.arange(2 * RADIUS + 1)  # cm


@dataclass(frozen=True, eq=False)
class Cell:
    kind: str  # "place" or "grid"
    centres: Floats  # [field, xy]
    peaks: Floats  # [field], Hz
    width: float  # cm, the fields' sigma
    background: float = BACKGROUND

    def rate(self, x: Floats, y: Floats) -> Floats:
        """[x, y]: the mean rate, in Hz, on the lattice of these coordinates."""
        across, up = (
            np.exp(-0.5 * ((along[:, None] - centres) / self.width) ** 2)
            for along, centres in zip((x, y), self.centres.T, strict=True)
        )
        return np.asarray(self.background + (across * self.peaks) @ up.T)

    def after_learning(self, rewards: Floats, pull: float, gain: float) -> "Cell":
        """Each field moves up to the share `pull` of the way to its nearest reward."""
        offsets = rewards - self.centres[:, None]
        distances = np.linalg.norm(offsets, axis=2)
        way = offsets[np.arange(len(offsets)), distances.argmin(axis=1)]
        share = pull * np.exp(-0.5 * (distances.min(axis=1, keepdims=True) / FADE) ** 2)
        centres = self.centres + share * way
        return replace(
            self, centres=centres, peaks=gain * self.peaks, background=gain * self.background
        )


def _peak(rng: np.random.Generator) -> float:
    return rng.lognormal(math.log(10), 0.4)


def place_cell(rng: np.random.Generator) -> Cell:
    fields = 1 + (rng.random() < 0.3)
    centres = (RADIUS - 5) * np.sqrt(rng.random(fields)) * np.exp(2j * np.pi * rng.random(fields))
    peaks = np.array([_peak(rng) for _ in centres])
    return Cell(
        "place", RADIUS + np.column_stack([centres.real, centres.imag]), peaks, rng.uniform(7, 13)
    )


def grid_cell(rng: np.random.Generator, orientations: Floats) -> Cell:
    """A cell of one of the modules, whose `orientations` are in radians."""
    module = rng.integers(len(SPACINGS))
    spacing = SPACINGS[module]
    first, second = np.mgrid[-4:5, -4:5].reshape(2, -1) + rng.random((2, 1))
    centres = (
        spacing * (first + second * np.exp(1j * np.pi / 3)) * np.exp(1j * orientations[module])
    )
    centres = centres[np.abs(centres) < RADIUS + spacing / 2]
    peaks = _peak(rng) * rng.lognormal(0, 0.25, len(centres))
    return Cell(
        "grid", RADIUS + np.column_stack([centres.real, centres.imag]), peaks, spacing / 6.5
    )


def fire(
    rng: np.random.Generator,
    cells: list[Cell],
    position: Floats,
    burstiness: float,
    variability: float,
) -> list[Floats]:
    """Each cell's spike times along a path of frames from time 0.

    Events are Poisson under a slowly drifting log-normal excitability, and each is a burst of
    1 + `burstiness` spikes on average. Neither changes the mean rate.
    """
    column, row = np.clip(np.rint(position), 0, len(RASTER) - 1).astype(np.int64).T
    pixel, frames = column * len(RASTER) + row, len(position)
    edges = FRAME * (np.arange(frames + 1) - 0.5)
    trains = []
    for cell in cells:
        slow = drift(rng, frames // EXCITABILITY_STEP + 1, EXCITABILITY_MEMORY)
        excitability = np.exp(variability * slow - variability**2 / 2) * FRAME / (1 + burstiness)
        expected = cell.rate(RASTER, RASTER).take(pixel)
        expected *= np.repeat(excitability, EXCITABILITY_STEP)[:frames]
        elapsed = np.r_[0, np.cumsum(expected)]
        draws = np.sort(rng.uniform(0, elapsed[-1], rng.poisson(elapsed[-1])))
        sizes = rng.geometric(1 / (1 + burstiness), len(draws))
        rank = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        spikes = np.repeat(np.interp(draws, elapsed, edges), sizes) + BURST_INTERVAL * rank
        trains.append(np.sort(spikes))
    return trains
