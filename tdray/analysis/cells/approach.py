"""Did fields move toward the rewards, and does that depend on how far away they began?

Against the starting distance, any change at all looks like attraction from afar and repulsion from
nearby: a field that begins at a reward can only leave, and one in a far corner can only come
closer. That bias is the same if time runs backward. So the null exchanges a cell's two epochs, at
random and cell by cell. It keeps each field's own two places, and so its noise, its drift and the
arena's shape, and loses only which came first.

Cells may also move together: those of a grid module drift as one, and on a track all fields shift
with the spikes' lag and the animal's speed. So a track's common shift is taken off, and the
approach must be greater than that to most sites drawn at random.
"""

from typing import NamedTuple, Self

import numpy as np

from tdray.analysis.cells.fields import Fields
from tdray.core.arrays import Floats, Ints
from tdray.geometry.base import FAR, Geometry
from tdray.geometry.track.graph import Track

EXCHANGES, SHAMS = 1999, 199
SHAM_DISTANCE = 20.0  # cm, at least, from a sham site to any reward
MOST_BANDS, FIELDS_A_BAND = 6, 5  # of starting distance
CAPPED = 0.75  # the quantile of the fields' moves beyond which a move counts no more
TIE = 1e-6  # cm


class Moves(NamedTuple):
    """The fields that are found again in a later epoch."""

    cell: Ints  # [field]
    points: Floats  # [(start, end), field, xy]: its centres
    bins: Ints  # [(start, end), field]
    distance: Floats  # [field]: the way from the one centre to the other

    @classmethod
    def of(cls, geometry: Geometry, earlier: Fields, later: Fields) -> Self:
        """Return the fields of one cell and one direction of which each is the other's nearest.

        That rule is the same whichever epoch comes first, and knows nothing of the rewards. A field
        that a track's end cuts off is left out: a change of its width would move its centre.
        """
        pairs = []
        for cell in np.intersect1d(earlier.cell, later.cell):
            ones, others = (np.flatnonzero(each.cell == cell) for each in (earlier, later))
            ways = geometry.distance(earlier.centre[ones], later.centre[others])
            if (facing := geometry.directions) is not None:
                # Not by the directions' names, which change where two edges meet head on.
                ruler, bins = geometry.ruler(earlier.bin[ones]), later.bin[others]
                centres = geometry.centres[bins]
                alike = ruler.to(centres, facing[bins]) <= ruler.to(centres) + TIE
                ways = np.where(alike, ways, np.inf)
            for one, other in enumerate(ways.argmin(axis=1)):
                whole = not (earlier.cut_off[ones[one]] or later.cut_off[others[other]])
                if whole and ways[:, other].argmin() == one and np.isfinite(ways[one, other]):
                    pairs.append((ones[one], others[other], ways[one, other]))
        *numbers, distance = np.array(pairs, float).reshape(-1, 3).T
        first, second = np.array(numbers, int)
        points = np.array([earlier.centre[first], later.centre[second]])
        bins = np.array([earlier.bin[first], later.bin[second]])
        return cls(earlier.cell[first], points, bins, distance)


def common_shift(geometry: Geometry, moves: Moves) -> float:
    """Return the median move in the direction of travel along a track, or 0 in the open."""
    if not isinstance(geometry, Track):
        return 0.0
    start, end = map(geometry.unrolled, moves.points)
    ahead = (end - start) * (1 - 2 * (moves.bins[0] % 2))
    unbroken = np.isclose(np.abs(ahead), moves.distance)  # by a seam or a junction
    return float(np.median(ahead[unbroken])) if unbroken.any() else 0.0


class Approach(NamedTuple):
    """How much nearer to a reward fields came, in cm."""

    before: Floats  # [field]: its starting distance; NaN if walls leave it no way to a reward
    nearer: Floats  # [field]
    net: float  # their mean, less what the common shift gives, and less the same for sham sites
    exchange_p_value: float  # one-sided
    p_value: float  # the larger of that and the share of sham sites that are approached as much


def approach(geometry: Geometry, moves: Moves, rewards: Floats, sites: Floats) -> Approach:
    """Return the approach of fields to `rewards`, and its tests. Shams are drawn from `sites`."""
    away = sites[geometry.distance(sites, rewards).min(axis=1) >= SHAM_DISTANCE]
    drawn = np.random.default_rng(1).choice(away if len(away) else sites, (SHAMS, len(rewards)))
    goals = np.concatenate([rewards[None], drawn]).reshape(-1, 2)

    def ways(points: Floats) -> Floats:
        """[(start, end), field, set of sites]: to the nearest, with the rewards as set 0."""
        found = geometry.distance(points, goals).clip(max=FAR)
        return np.asarray(found.reshape(*points.shape[:2], SHAMS + 1, -1).min(axis=-1))

    before, after = ways(moves.points)
    beyond = nearer = before - after
    if shift := common_shift(geometry, moves):
        ahead = geometry.neighbours(np.arange(len(geometry.centres)))[moves.bins, 1]
        slopes = (ways(geometry.centres[moves.bins]) - ways(geometry.centres[ahead])) / geometry.bin
        beyond = nearer - shift * slopes.mean(axis=0)

    # A few leaps across the arena may not decide a test.
    sizes = moves.distance + TIE
    capped = beyond * np.minimum(1, np.quantile(sizes, CAPPED) / sizes)[:, None]
    cell, exchanged = _exchanges(moves.cell)
    by_exchange = (1 - 2.0 * exchanged) @ np.bincount(cell, capped[:, 0])
    exchange, sham = (float((t >= t[0] - TIE).mean()) for t in (by_exchange, capped.sum(axis=0)))
    lost = np.where(before[:, 0] < FAR, 0, np.nan)
    net = float(beyond[:, 0].mean() - beyond[:, 1:].mean())
    return Approach(before[:, 0] + lost, nearer[:, 0] + lost, net, exchange, max(exchange, sham))


def _exchanges(cells: Ints) -> tuple[Ints, Ints]:
    """Each field's cell, from 0, and [exchange, cell]: if it is exchanged. Row 0 is the data."""
    _, cell = np.unique(cells, return_inverse=True)
    exchanged = np.random.default_rng(0).integers(2, size=(EXCHANGES + 1, cell.max() + 1))
    exchanged[0] = 0
    return cell, exchanged


class Bands(NamedTuple):
    """The mean approach, by bands of the starting distance."""

    edges: Floats  # [band + 1]
    fields: Ints  # [band]
    mean: Floats  # [band]
    null: Floats  # [(mean, 2.5%, 97.5%), band]: of that mean, over the exchanges


def bands(cells: Ints, before: Floats, nearer: Floats) -> Bands:
    """Return how much `nearer` fields came against their distance `before`, beside the null."""
    cell, exchanged = _exchanges(cells)
    count = int(np.clip(len(before) // FIELDS_A_BAND, 1, MOST_BANDS))
    edges = np.quantile([before, before - nearer], np.linspace(0, 1, count + 1))
    sums = []  # [as recorded or exchanged, (fields, approach), cell, band]
    for start, signed in ((before, nearer), (before - nearer, -nearer)):
        place = cell * count + edges[1:-1].searchsorted(start)
        parts = (np.bincount(place, w, exchanged.shape[1] * count) for w in (None, signed))
        sums.append(np.reshape(list(parts), (2, -1, count)))
    fields, total = (1 - exchanged) @ sums[0] + exchanged @ sums[1]  # [exchange, band]
    means = total / np.where(fields > 0, fields, np.nan)
    null = [
        (each.mean(), *np.quantile(each, [0.025, 0.975])) if len(each) else (np.nan,) * 3
        for each in (band[~np.isnan(band)] for band in means.T)
    ]
    return Bands(edges, fields[0].astype(int), means[0], np.transpose(null))
