"""The measures of one epoch's cells, and of their change between two epochs."""

from functools import cached_property

import numpy as np

from tdray.analysis.cells.approach import Moves
from tdray.analysis.cells.fields import Fields, find_fields
from tdray.analysis.cells.grid_score import grid_score
from tdray.analysis.cells.information import ShiftTest, shift_test, spatial_information
from tdray.analysis.cells.like_for_like import binned_rates, smoothed_alike
from tdray.analysis.cells.settings import MeasureSettings
from tdray.analysis.epoch_maps import EpochMaps, epoch_maps
from tdray.analysis.samples import ALPHA
from tdray.core.arrays import Bools, Floats
from tdray.recordings.frames import Frames
from tdray.recordings.rate_maps import correlation, floors

COMPACT = 0.25  # of the valid bins


class Measured:
    """An epoch's maps, with what is measured of each cell."""

    def __init__(self, frames: Frames, settings: MeasureSettings) -> None:
        self.geometry, self.cells, self.settings = frames.geometry, frames.cells, settings
        self.maps: EpochMaps = epoch_maps(frames)
        self.test: ShiftTest = shift_test(frames, settings.shifts)
        self.tuned: Bools = self.test.p_value <= ALPHA
        # Imaged activity has no zero of its own, so it counts from its map's floor.
        self._zero = floors(self.maps.rates, self.maps.well_sampled) if frames.imaged else 0.0
        valid = self.maps.valid
        self.information = spatial_information(self.rates(valid), self.maps.dwell[valid])
        clear = self.information >= settings.field_information
        clear &= self.maps.peak_rate >= settings.field_rate
        self.has_fields: Bools = self.tuned & (clear | frames.imaged)
        self._frames, self.sigma = frames, frames.settings.sigma

    @cached_property
    def binned(self) -> Floats:
        """The `binned_rates`, which only a change between epochs needs."""
        return binned_rates(self._frames, self._zero)

    def rates(self, bins: Bools) -> Floats:
        """Return the rates [bin of `bins`, cell], none below 0. The bins have to be valid."""
        return np.asarray((self.maps.rates[bins[self.maps.valid]] - self._zero).clip(0))

    def grid_scores(self, fields: Fields) -> Floats:
        """Return [cell]: the grid score of a tuned cell in an open field without walls, or NaN.

        A cell with one compact field has none either: only noise would give it a lattice.
        """
        scores, image = np.full(len(self.cells), np.nan), np.full(len(self.maps.valid), np.nan)
        count, size = (np.bincount(fields.cell, each, len(scores)) for each in (None, fields.size))
        lone = (count == 1) & (size < COMPACT * self.maps.valid.sum() * self.geometry.bin**2)
        for cell in np.flatnonzero(self.tuned & ~lone) if self.geometry.euclidean else ():
            image[self.maps.valid] = self.maps.rates[:, cell]
            scores[cell] = grid_score(self.geometry.draw(image))
        return scores

    def well_sampled(self) -> Bools:
        """Return [bin]: whether a peak may lie there."""
        sampled = self.maps.valid.copy()
        sampled[sampled] = self.maps.well_sampled
        return sampled

    def fields(self) -> Fields:
        """Return the fields of the tuned cells."""
        rates = np.where(self.has_fields, self.maps.rates, np.nan)
        bins = np.flatnonzero(self.maps.valid)
        return find_fields(self.geometry, bins, rates, self.maps.well_sampled, self.settings)


class Change:
    """Two epochs, on the `cells` and the `bins` that both have. Neither is treated differently."""

    def __init__(self, earlier: Measured, later: Measured) -> None:
        self.epochs = earlier, later
        self.bins = earlier.maps.valid & later.maps.valid
        self.well_sampled = earlier.well_sampled() & later.well_sampled()
        self.cells, *self._columns = np.intersect1d(earlier.cells, later.cells, return_indices=True)

    def correlations(self) -> tuple[Floats, Floats, Floats]:
        """Return each cell's correlation of its two maps, and each bin's of its two populations.

        The third is each bin's again, with every cell's rates as z-scores over both epochs.
        """
        own = zip(self.epochs, self._columns, strict=True)
        rates = np.array([epoch.rates(self.bins)[:, columns] for epoch, columns in own])
        count = np.maximum(1, (~np.isnan(rates)).sum(axis=(0, 1)))
        scores = rates - np.nansum(rates, axis=(0, 1)) / count
        spread = np.sqrt(np.nansum(scores**2, axis=(0, 1)) / count)
        scores /= np.where(spread > 0, spread, np.nan)
        return (
            correlation(*rates),
            correlation(*rates.swapaxes(1, 2)),
            correlation(*scores.swapaxes(1, 2)),
        )

    def moves(self) -> Moves:
        """Return the matched fields of the cells that have fields in both epochs.

        They are found afresh, in maps that are made alike and on the common bins: a field that one
        epoch's path cuts off would otherwise seem to move.
        """
        (earlier, later), (ones, others) = self.epochs, self._columns
        geometry, both = (
            earlier.geometry,
            np.flatnonzero(earlier.has_fields[ones] & later.has_fields[others]),
        )
        rates = [earlier.binned[:, ones[both]], later.binned[:, others[both]]]
        maps = smoothed_alike(geometry, earlier.sigma, rates, [e.maps.dwell for e in self.epochs])
        bins = np.flatnonzero(self.bins)
        before, after = (
            find_fields(geometry, bins, each[bins], self.well_sampled[bins], earlier.settings)
            for each in maps
        )
        moves = Moves.of(geometry, before, after)
        return moves._replace(cell=both[moves.cell])
