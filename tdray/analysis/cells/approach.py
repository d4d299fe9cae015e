"""Did fields move toward the rewards, and does that depend on how far away they began?

Against the starting distance, any change at all looks like attraction from afar and repulsion from
nearby: a field that begins at a reward can only leave, and one in a far corner can only come
closer. That bias is the same if time runs backward. So the null exchanges a cell's two epochs, at
random and cell by cell. It keeps each field's own two places, and so its noise, its drift and the
arena's shape, and loses only which came first.

Cells may also drift together, as those of one grid module do, and by chance toward a reward. So
the approach must also be greater than that to most sites drawn at random.
"""

from typing import NamedTuple

import numpy as np

from tdray.analysis.cells.fields import Fields
from tdray.core.arrays import Floats, Ints
from tdray.geometry.base import FAR, Geometry

EXCHANGES, SHAMS = 1999, 199
MOST_BANDS, FIELDS_A_BAND = 6, 8  # of starting distance
CAPPED = 0.75  # the quantile of the fields' moves beyond which a move counts no more
TIE = 1e-6  # cm


def matched(geometry: Geometry, earlier: Fields, later: Fields) -> tuple[Ints, Ints, Floats]:
    """Return the numbers of the fields that are one field in two epochs, and how far each moved.

    They are of one cell and one direction, and each is the other's nearest. So the rule is the
    same whichever epoch comes first, and knows nothing of the rewards.
    """
    pairs = []
    for cell in np.intersect1d(earlier.cell, later.cell):
        ones, others = (np.flatnonzero(each.cell == cell) for each in (earlier, later))
        ways = geometry.distance(earlier.centre[ones], later.centre[others])
        if (facing := geometry.directions) is not None:
            alike = facing[earlier.bin[ones], None] == facing[later.bin[others]]
            ways = np.where(alike, ways, np.inf)
        for one, other in enumerate(ways.argmin(axis=1)):
            if ways[:, other].argmin() == one and np.isfinite(ways[one, other]):
                pairs.append((ones[one], others[other], ways[one, other]))
    first, second, moved = np.array(pairs, float).reshape(-1, 3).T
    return first.astype(int), second.astype(int), moved


class Moves(NamedTuple):
    """The fields that are found again in a later epoch."""

    cell: Ints  # [field]: its place among the cells of both epochs
    start: Floats  # [field, xy]
    end: Floats  # [field, xy]
    distance: Floats  # [field]: the way from the one to the other


class Approach(NamedTuple):
    """How much nearer to a reward fields came, in cm, by bands of their starting distance."""

    p_value: float  # one-sided: over all fields, they came nearer than exchanges give
    edges: Floats  # [band + 1]
    fields: Ints  # [band]
    mean: Floats  # [band]
    null: Floats  # [(mean, 2.5%, 97.5%), band]: of that mean, over the exchanges


def approach(cells: Ints, before: Floats, after: Floats) -> Approach:
    """Return the approach of fields whose distances to a reward went from `before` to `after`.

    The fields of one of `cells` are exchanged together.
    """
    _, cell = np.unique(cells, return_inverse=True)
    exchanged = np.random.default_rng(0).random((EXCHANGES + 1, cell.max() + 1)) < 0.5
    exchanged[0] = False  # the data
    nearer = before - after
    totals = (1 - 2.0 * exchanged) @ np.bincount(cell, _weights(nearer) * nearer)

    count = int(np.clip(len(before) // FIELDS_A_BAND, 1, MOST_BANDS))
    edges = np.quantile([before, after], np.linspace(0, 1, count + 1))
    sums = []  # [as recorded or exchanged, (fields, approach), cell, band]
    for start, signed in ((before, nearer), (after, -nearer)):
        place = cell * count + edges[1:-1].searchsorted(start)
        parts = (np.bincount(place, w, exchanged.shape[1] * count) for w in (None, signed))
        sums.append(np.reshape(list(parts), (2, -1, count)))
    fields, total = ~exchanged @ sums[0] + exchanged @ sums[1]  # [exchange, band]
    means = total / np.where(fields > 0, fields, np.nan)
    null = [
        (each.mean(), *np.quantile(each, [0.025, 0.975])) if len(each) else (np.nan,) * 3
        for each in (band[~np.isnan(band)] for band in means.T)
    ]
    p_value = float((totals >= totals[0] - TIE).mean())
    return Approach(p_value, edges, fields[0].astype(int), means[0], np.transpose(null))


def _weights(nearer: Floats) -> Floats:
    """What caps each approach at the size of most, so that a few leaps do not decide a test."""
    sizes = np.abs(nearer) + TIE
    return np.asarray(np.minimum(1, np.quantile(sizes, CAPPED) / sizes))


def sham_p_value(geometry: Geometry, moves: Moves, rewards: Floats, sites: Floats) -> float:
    """Return the share of sets of sites that fields approach at least as they do the `rewards`.

    The sets are the `rewards` themselves, and others as large that are drawn from `sites`.
    """
    drawn = np.random.default_rng(1).choice(sites, (SHAMS, len(rewards)))
    points = np.concatenate([rewards[None], drawn]).reshape(-1, 2)
    before, after = (
        geometry.distance(each, points).clip(max=FAR).reshape(len(each), SHAMS + 1, -1).min(axis=2)
        for each in (moves.start, moves.end)
    )
    totals = _weights(moves.distance) @ (before - after)
    return float((totals >= totals[0] - TIE).mean())
