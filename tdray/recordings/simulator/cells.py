"""Place and grid cells as sums of Gaussian fields, and how those change between epochs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tdray.core.arrays import Floats
from tdray.recordings.simulator.path import RADIUS

BACKGROUND = 0.2  # Hz
FADE = 30.0  # cm: the sigma of the Gaussian by which a reward's pull fades
SPACINGS = (45.0, 63.0, 88.0)  # cm, of the grid modules
RASTER = np.arange(2 * RADIUS + 1)  # cm


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell whose rate is a background plus Gaussian fields."""

    kind: str  # "place", "grid" or "interneuron"
    centres: Floats  # [field, xy]
    peaks: Floats  # [field], Hz
    width: float  # cm, the fields' sigma
    background: float = BACKGROUND
    module: int | None = None  # of a grid cell
    direction: int | None = None  # on a track, the only one in which its fields fire

    def rate(self, x: Floats, y: Floats) -> Floats:
        """Return [x, y]: the mean rate, in Hz, on the lattice of these coordinates."""
        across, up = (
            np.exp(-0.5 * ((along[:, None] - centres) / self.width) ** 2)
            for along, centres in zip((x, y), self.centres.T, strict=True)
        )
        return np.asarray(self.background + (across * self.peaks) @ up.T)

    def rate_along(self, places: Floats, velocity: Floats) -> Floats:
        """Return [frame]: the mean rate at `places` [frame, xy], to the nearest centimetre."""
        column, row = np.rint(places.T).clip(0, len(RASTER) - 1).astype(np.intp)
        return np.asarray(self.rate(RASTER, RASTER).take(column * len(RASTER) + row))

    def ways_to(self, sites: Floats) -> Floats:
        """Return [field, site, xy]: the way from each field to each of the `sites`."""
        return sites - self.centres[:, None]

    def shifted(self, offsets: Floats) -> "Cell":
        """Return the cell with its fields moved by `offsets` [field, xy]."""
        return replace(self, centres=self.centres + offsets)

    def without_fields(self) -> "Cell":
        """Return the cell with its background alone."""
        return replace(self, peaks=0 * self.peaks)

    def after_learning(self, rewards: Floats, pull: float, gain: float) -> "Cell":
        """Return the cell with each field up to `pull` of the way to its nearest reward."""
        offsets = self.ways_to(rewards)
        distances = np.linalg.norm(offsets, axis=2)
        way = offsets[np.arange(len(offsets)), distances.argmin(axis=1)]
        share = pull * np.exp(-0.5 * (distances.min(axis=1, keepdims=True) / FADE) ** 2)
        centres = self.centres + share * way
        return replace(
            self, centres=centres, peaks=gain * self.peaks, background=gain * self.background
        )


def peak_rate(rng: np.random.Generator) -> float:
    """Return a field's peak, in Hz."""
    return rng.lognormal(math.log(10), 0.4)


def place_cell(rng: np.random.Generator) -> Cell:
    """Return a cell with one or two fields at random places."""
    fields = 1 + (rng.random() < 0.3)
    centres = (RADIUS - 5) * np.sqrt(rng.random(fields)) * np.exp(2j * np.pi * rng.random(fields))
    peaks = np.array([peak_rate(rng) for _ in centres])
    return Cell(
        "place", RADIUS + np.column_stack([centres.real, centres.imag]), peaks, rng.uniform(7, 13)
    )


def grid_cell(rng: np.random.Generator, orientations: Floats) -> Cell:
    """Return a cell of one of the modules, whose `orientations` are in radians."""
    module = int(rng.integers(len(SPACINGS)))
    spacing = SPACINGS[module]
    first, second = np.mgrid[-4:5, -4:5].reshape(2, -1) + rng.random((2, 1))
    centres = (
        spacing * (first + second * np.exp(1j * np.pi / 3)) * np.exp(1j * orientations[module])
    )
    centres = centres[np.abs(centres) < RADIUS + spacing / 2]
    peaks = peak_rate(rng) * rng.lognormal(0, 0.25, len(centres))
    places = RADIUS + np.column_stack([centres.real, centres.imag])
    return Cell("grid", places, peaks, spacing / 6.5, module=module)


def interneuron(rate: float) -> Cell:
    """Return a cell that fires at `rate` everywhere."""
    return Cell("interneuron", np.full((1, 2), RADIUS), np.zeros(1), RADIUS, background=rate)


def drifts(rng: np.random.Generator, cells: list[Cell], distance: float) -> list[Floats]:
    """Return how far each cell's fields drift [field, xy]: `distance` cm in root mean square.

    Each place field goes its own way. The grid cells of a module move as one.
    """
    spread = distance / math.sqrt(2)
    modules = rng.normal(0, spread, (len(SPACINGS), 1, 2))
    return [
        rng.normal(0, spread, cell.centres.shape) if cell.module is None else modules[cell.module]
        for cell in cells
    ]
