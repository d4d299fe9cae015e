"""A track of straight edges. Bin 2b is the b-th stretch of it run forward, and 2b + 1 backward.

A place is [edge, cm from its first node, direction], and NaN in a frame that is not usable.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from tdray.core.arrays import Bools, Floats, Ints, Sparse, blocks
from tdray.geometry import kernel
from tdray.geometry.base import DIRECTIONS, Geometry
from tdray.geometry.track.edges import Edges, TrackRuler
from tdray.geometry.track.following import LEASH, Routes, advances, edges_taken

MAX_BINS = 4000  # along the track
TURN = 0  # the move that turns round on the spot; the next go ahead, and as many step back
TURN_PRIOR = 0.1  # beside 1 for going ahead
MAX_STEP = 60.0  # cm along the track from one frame to the next; more is a leap across a gap
MAX_PIXELS = 300
MAX_GAP_CROSSINGS = 4  # by a tracked path; more mean that an edge is missing
STRAYED = 1.25  # margins from its own edge, while within the margin of another
OVERSHOOT, MAX_OVERSHOOT = 5.0, 0.02  # cm past a dead end, and the share of the way run there


class _Walk(NamedTuple):
    """A path without its sway: legs from each advance to the next, and their hops between bins."""

    frames: Ints  # [leg + 1]
    seen: Bools  # [leg]: the animal was tracked all the way
    leg: Ints  # [hop]
    leaving: Ints  # [hop]: a bin, in the hop's direction
    arriving: Ints  # [hop]


class Track(Geometry):
    """Edges between `corners` [edge, end, xy], which are the nodes `ends` [edge, end]."""

    dimensions: ClassVar[int] = 1
    lane: ClassVar[float] = 1 / 14  # of the track's extent: the width at which a direction is drawn

    def __init__(self, corners: Floats, ends: Ints, bin: float, margin: float, turn: float) -> None:
        self.outline, self.ends, self.bin, self.margin, self.turn = corners, ends, bin, margin, turn
        self.edges = edges = Edges.of(corners, ends)
        counts = np.maximum(1, np.rint(edges.length / bin))
        if counts.sum() > MAX_BINS:
            raise ValueError(f"bin = {bin:g} cm gives more than {MAX_BINS:,} bins along the track")
        self._counts = counts.astype(np.intp)
        self._first, self._sizes = np.cumsum(self._counts) - self._counts, edges.length / counts
        edge = np.repeat(np.arange(len(counts)), self._counts)
        along = (np.arange(len(edge)) - self._first[edge] + 0.5) * self._sizes[edge]
        self.shape = len(edge), 2
        self.directions = np.tile([0, 1], len(edge))
        self.places = np.column_stack([edge.repeat(2), along.repeat(2), self.directions])
        self.centres, self.inside = self.points(self.places), np.ones(2 * len(edge), bool)
        self._lane = self.lane * np.ptp(corners, axis=(0, 1)).max()
        self.low, self.high = corners.min((0, 1)) - self._lane, corners.max((0, 1)) + self._lane
        self.extent = self.low[0], self.high[0], self.low[1], self.high[1]
        self._nearby: dict[float, tuple[Ints, Floats]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The tables that it keeps are far larger than what they are derived from."""
        return type(self), (self.outline, self.ends, self.bin, self.margin, self.turn)

    def rebinned(self, size: float) -> "Track":
        total = self.edges.length.sum()
        size = float(np.clip(size, 1.1 * total / MAX_BINS, total / 10))
        return type(self)(self.outline, self.ends, size, self.margin, self.turn)

    # Where things are

    def _nearest(self, points: Floats) -> tuple[Ints, Floats, Floats]:
        """Each point's edge, how far along it the point lies, and how far from it."""
        flat = points.reshape(-1, points.shape[-1])
        parts = blocks(max(1, len(flat)), 8 * len(self.ends))
        found = zip(*(self.edges.nearest(flat[part]) for part in parts), strict=True)
        edge, along, squared = (np.concatenate(each).reshape(points.shape[:-1]) for each in found)
        return edge, along, np.sqrt(squared)

    def points(self, places: Floats) -> Floats:
        edge = np.nan_to_num(places[..., 0]).astype(np.intp)
        return np.asarray(self.edges.start[edge] + places[..., [1]] * self.edges.heading[edge])

    def snapped(self, points: Floats) -> Floats:
        return self.points(np.stack(self._nearest(points)[:2], axis=-1))[..., : points.shape[-1]]

    def unrolled(self, points: Floats) -> Floats:
        """Return the distance to each of `points` along the edges, laid end to end in order."""
        edge, along, _ = self._nearest(points)
        return np.asarray((np.cumsum(self.edges.length) - self.edges.length)[edge] + along)

    def outside(self, points: Floats) -> Bools:
        return np.asarray(self._nearest(points)[2] > self.margin)

    def misfit(self, time: Floats, points: Floats, max_outside: float) -> str | None:
        share = self.outside(points).sum() / max(1, len(points))
        if share <= max_outside:
            near = ~self.outside(points)
            return self._misdrawn(time[near], points[near, : self.axes]) if near.sum() > 1 else None
        seen, declared = (
            " and ".join(f"{a} = {low:.4g} to {high:.4g}" for a, low, high in spans[: self.axes])
            for spans in (
                [*zip("xy", *np.percentile(points, [1, 99], axis=0), strict=True)],
                [*zip("xy", self.outline.min((0, 1)), self.outline.max((0, 1)), strict=True)],
            )
        )
        return (
            f"{share:.0%} of the frames lie more than arena.margin = {self.margin:g} cm from the "
            f"track: they span {seen}, and the track {declared}. Check the [arena] and "
            "position_scale, set `window` to the time on the track, or raise maps.max_outside"
        )

    def _misdrawn(self, time: Floats, points: Floats) -> str | None:
        """A path may lie within the margin of a track that is not the one it ran on."""
        edge = edges_taken(self.edges, time, points)
        along, squared = self.edges.projected(points, edge)
        steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
        steps[(steps > MAX_STEP / 2) | (np.diff(time) > 3 * np.median(np.diff(time)))] = 0
        ways = self.edges.apart(edge[:-1], along[:-1], edge[1:], along[1:])
        # To spare a leap, `edges_taken` may also keep to an edge that the animal has left.
        left = np.diff((squared > (STRAYED * self.margin) ** 2).astype(int)) > 0
        crossed = np.flatnonzero(((ways > MAX_STEP) | left) & (steps > 0))
        if (
            len(crossings := crossed[np.diff(time[crossed], prepend=-np.inf) > 1])
            > MAX_GAP_CROSSINGS
        ):
            pairs = np.sort(np.column_stack([edge[crossings], edge[crossings + 1]]))
            _, first, count = np.unique(pairs, axis=0, return_index=True, return_counts=True)
            at = crossings[first[count.argmax()]]
            return (
                f"the path goes {len(crossings):,} times where no edge leads, as near "
                f"{np.rint(points[at]).tolist()}; check arena.nodes, edges and loop, and that the "
                "positions' y points the same way"
            )
        beyond = (
            np.vecdot(
                points - self.edges.start[edge, : self.axes], self.edges.heading[edge, : self.axes]
            )
            - along
        )
        dead_end = (self.edges.follows.sum(axis=1) == 0)[2 * edge + (beyond < 0)]
        past = dead_end & (np.abs(beyond) > OVERSHOOT)
        if steps[past[1:]].sum() > MAX_OVERSHOOT * steps.sum():
            at = np.where(past, np.abs(beyond), 0).argmax()
            return (
                f"the path runs on past an end of the track, by up to {abs(beyond[at]):.0f} cm, to "
                f"{np.rint(points[at]).tolist()}; make the track reach there, or set "
                f"arena.margin = {OVERSHOOT:g} to drop those frames"
            )
        return None

    def bins_under(self, points: Floats) -> Ints:
        edge, along, away = self._nearest(points)
        forward = self.bin_of(np.stack([edge, along, 0 * along], axis=-1))
        return np.where(away[..., None] > self.margin, -1, forward[..., None] + np.arange(2))

    def unfit_site(self, point: Floats) -> str | None:
        away = float(self._nearest(point)[2])
        return f"lies {away:.0f} cm from the track" if away > self.margin else None

    def bin_of(self, places: Floats) -> Ints:
        edge, along, direction = np.moveaxis(np.nan_to_num(places), -1, 0)
        edge = edge.astype(np.intp)
        within = np.minimum(along / self._sizes[edge], self._counts[edge] - 1).astype(np.intp)
        bins = 2 * (self._first[edge] + within) + direction.astype(np.intp)
        return np.where(np.isnan(places[..., 1]), -1, bins)

    def bin_at(self, columns: Mapping[str, Any]) -> Ints:
        forward = self.bins_under(np.column_stack([columns["x"], columns["y"]]))[:, 0]
        return np.asarray(forward + (np.asarray(columns["direction"]) == DIRECTIONS[1]))

    def locate(self, time: Floats, points: Floats, usable: Bools) -> Floats:
        """A frame's direction is the one that leads to the path's next advance."""
        places, points = np.full((len(time), 3), np.nan), points[usable]
        if not len(points):
            return places
        edge = edges_taken(self.edges, time[usable], points)
        found = np.column_stack([edge, self.edges.projected(points, edge)[0], 0 * edge])
        fine = self._fine
        bins = fine.bin_of(found) // 2
        for piece, frames, behind in fine._advances(bins):
            if len(frames):
                here = bins[piece]
                ahead = np.searchsorted(frames, np.arange(len(here))).clip(max=len(frames) - 1)
                goal = here[frames[ahead]]
                leaving = fine._facing(here, fine._routes.toward[here, goal])
                arriving = 1 - fine._facing(here, behind[ahead])
                found[piece, 2] = np.where(here == goal, arriving, leaving)
        places[usable] = found
        return places

    def places_at(self, times: Floats, time: Floats, places: Floats) -> Floats:
        """Between two edges, or the two ends of one, it takes the nearer frame's place."""
        frame = np.interp(times, time, np.arange(len(time)))
        before, after = (places[at.astype(np.intp)] for at in (np.floor(frame), np.ceil(frame)))
        found, way = places[np.rint(frame).astype(np.intp)], after[:, 1] - before[:, 1]
        unbroken = (before[:, 0] == after[:, 0]) & (np.abs(way) < self.edges.length.sum() / 2)
        found[unbroken, 1] = (before[:, 1] + frame % 1 * way)[unbroken]
        return found

    # Moves

    @cached_property
    def _ahead(self) -> Ints:
        """[bin, choice]: the bins that follow it in its direction, padded with -1."""
        follows, bins = self.edges.follows, np.arange(len(self.centres))
        ahead = np.full((len(bins), max(1, follows.sum(axis=1).max())), -1)
        ahead[:, 0] = bins + np.where(bins % 2, -2, 2)
        ends = 2 * np.column_stack([self._first, self._first + self._counts - 1])
        entries, exits = ((each + np.arange(2)).ravel() for each in (ends, ends[:, ::-1]))
        for last, row in zip(exits, follows, strict=True):
            ahead[last] = -1
            ahead[last, : row.sum()] = entries[row]
        return ahead

    @cached_property
    def _behind(self) -> Ints:
        """[bin, choice]: the bins that it follows."""
        facing_back = self._ahead[np.arange(len(self.centres)) ^ 1]
        return np.where(facing_back < 0, -1, facing_back ^ 1)

    def neighbours(self, bins: Ints) -> Ints:
        """Where none of `bins` lies ahead, as at a dead end, to go on is to come back."""
        ahead = self._ahead[bins]
        onward = np.isin(ahead, bins).any(axis=1, keepdims=True)
        ahead = np.where(onward, ahead, bins[:, None] ^ 1)
        return np.column_stack([bins ^ 1, ahead, self._behind[bins]])

    def move_prior(self, bins: Ints) -> Floats:
        ways = self._ahead[bins] >= 0
        ways[:, 0] = True  # at a dead end too
        onward = ways / ways.sum(axis=1, keepdims=True)
        return np.column_stack([np.full(len(bins), TURN_PRIOR), onward, 0 * onward])

    def random_moves(self, bins: Ints) -> Floats:
        weights = self.move_prior(bins)
        weights[:, TURN] = 1
        return weights

    @cached_property
    def adjacency(self) -> Sparse:
        """The two directions do not touch."""
        source, choice = np.nonzero(self._ahead >= 0)
        entries = np.ones(len(source), bool), (source, self._ahead[source, choice])
        onward = sparse.csr_array(entries, shape=(len(self.centres),) * 2)
        return onward + onward.T + sparse.eye_array(len(self.centres), dtype=bool)

    @cached_property
    def _routes(self) -> Routes:
        links = self.adjacency.tocoo()
        graph = sparse.csr_array((links.data, (links.row // 2, links.col // 2)))
        steps, previous = shortest_path(graph, unweighted=True, return_predecessors=True)
        return Routes(steps.astype(np.int16), previous.T.clip(0).astype(np.int16))

    @cached_property
    def _fine(self) -> "Track":
        """In bins such that the leash of `advances` lets the animal come back by `turn`."""
        return self.rebinned(self.turn / (2 * LEASH + 1))

    def _facing(self, here: Ints, there: Ints) -> Ints:
        """The direction that leads from each stretch to its neighbour `there`."""
        return np.asarray((self._ahead[2 * here + 1] // 2 == there[:, None]).any(axis=1), np.intp)

    def _advances(self, stretches: Ints) -> Iterator[tuple[slice, Ints, Ints]]:
        """The `advances` of each piece of a path, which is cut where it leaps."""
        leaps = self._routes.steps[stretches[:-1], stretches[1:]] > min(
            self.shape[0] / 2, MAX_STEP / self.bin
        )
        for first, last in pairwise([0, *np.flatnonzero(leaps) + 1, len(stretches)]):
            yield slice(first, last), *advances(self._routes, stretches[first:last])

    def count_moves(self, places: Floats, linked: Bools, running: Bools, subset: Bools) -> Floats:
        """Moves ahead and turns count at any speed, since an animal slows down to turn."""
        counts = np.zeros(self.move_prior(np.arange(len(self.centres))).shape)
        frames, seen, leg, leaving, arriving = self._walk(places, linked)
        counted = (seen & subset[frames[1:]])[leg]
        np.add.at(counts, (leaving, self._move_ahead(leaving, arriving)), counted)
        np.add.at(counts[:, TURN], arriving[:-1], (arriving[:-1] != leaving[1:]) & counted[1:])
        # A step back that is no turn is made good later, with no advance.
        steps = np.flatnonzero(subset & linked & running & np.roll(running, -1))
        here, there = self.bin_of(places[steps]), self.bin_of(places[steps + 1])
        step, choice = np.nonzero(self._behind[here] == there[:, None])
        here, there = here[step], there[step]
        np.add.at(counts, (here, 1 + self._ahead.shape[1] + choice), 1)
        np.add.at(counts, (there, self._move_ahead(there, here)), 1)
        return counts

    def _move_ahead(self, here: Ints, there: Ints) -> Ints:
        return np.asarray(1 + (self._ahead[here] == there[:, None]).argmax(axis=1))

    def leaps(self, places: Floats, linked: Bools, subset: Bools) -> Ints:
        """A way that is mostly run in view, and now and then missed, is no leap."""
        frames, seen, leg, leaving, _ = self._walk(places, linked)
        made, missed = (
            np.bincount(leaving, each[leg], len(self.centres)) for each in (seen, ~seen)
        )
        unseen_ground = (missed > np.maximum(made, 1))[leaving]
        regular = 2 * np.bincount(leg, unseen_ground, len(seen)) > np.bincount(leg, None, len(seen))
        legs = np.flatnonzero(regular & ~seen & subset[frames[1:]])
        return self.bin_of(places[frames[np.array([legs, legs + 1])]])

    def _walk(self, places: Floats, linked: Bools) -> _Walk:
        usable = np.flatnonzero(~np.isnan(places[:, 1]))
        places = places[usable]
        edge, along = places[:, 0].astype(np.intp), places[:, 1]
        steps = self.edges.apart(edge[:-1], along[:-1], edge[1:], along[1:])
        # Where the path is lost and found at one spot, as in a long rest, no move was missed.
        broken = np.r_[False, steps > np.where(linked[usable[:-1]], MAX_STEP, self.turn / 2)]
        stops = []
        for piece, frames, _ in self._fine._advances(self._fine.bin_of(places) // 2):
            broken[piece.start] = True
            stops.append(piece.start + np.r_[0, frames])
        frames = np.concatenate(stops)
        here, there, leg = self._hops(self.bin_of(places[frames]) // 2)
        leaving = 2 * here + self._facing(here, there)
        arriving = 2 * there + 1 - self._facing(there, here)
        return _Walk(
            usable[frames], np.diff(np.cumsum(broken)[frames]) == 0, leg, leaving, arriving
        )

    def _hops(self, stops: Ints) -> Ints:
        """[from, to, leg; hop]: the moves of the shortest way through the stretches `stops`."""
        hops, toward = [], self._routes.toward
        for leg, (here, goal) in enumerate(pairwise(stops.tolist())):
            while here != goal:
                hops.append((here, here := int(toward[here, goal]), leg))
        return np.array(hops, np.intp).reshape(-1, 3).T

    def smooth_moves(self, counts: Floats, sigma: float) -> Floats:
        """Every lap crosses every bin, and smoothing would move the turns away from the ends."""
        return counts

    # Distances and smoothing

    def distance(self, points: Floats, others: Floats) -> Floats:
        edge, along, _ = self._nearest(points[..., None, :])
        return np.asarray(self.edges.apart(edge, along, *self._nearest(others)[:2]))

    def ruler(self, bins: Ints) -> TrackRuler:
        edge, along, direction = self.places[bins].T[..., None]
        return TrackRuler(self.edges, (2 * edge + direction).astype(np.int32), along)

    def _offsets(self, places: Floats, reach: float) -> tuple[Ints, Floats]:
        """[place, k]: the bins about within `reach` in its own direction, and how far ahead."""
        if reach not in self._nearby:
            _, arc, along = self.ruler(np.arange(len(self.centres)))
            rows = []
            for here in zip(arc, along, strict=True):
                ahead = self.edges.travel(*here, arc[:, 0], along[:, 0])
                behind = self.edges.travel(arc[:, 0], along[:, 0], *here)
                offsets = np.where(ahead <= behind, ahead, -behind)
                near = np.flatnonzero(np.abs(offsets) < reach + self._sizes.max() / 2)
                rows.append((near, offsets[near]))
            width = max(len(near) for near, _ in rows)
            bins, table = np.zeros((len(rows), width), np.intp), np.full((len(rows), width), np.inf)
            for row, (near, offsets) in enumerate(rows):
                bins[row, : len(near)], table[row, : len(near)] = near, offsets
            self._nearby[reach] = bins, table
        (nearby, ways), own = self._nearby[reach], self.bin_of(places)
        past_centre = (places[:, 1] - self.places[own, 1]) * (1 - 2 * places[:, 2])
        return nearby[own], ways[own] - past_centre[:, None]

    def _weights(self, bins: Ints, weights: Floats) -> Sparse:
        rows = (
            weights.astype(np.float32).ravel(),
            bins.ravel(),
            np.arange(0, bins.size + 1, bins.shape[1]),
        )
        return sparse.csr_array(rows, shape=(len(bins), len(self.centres)))

    def smooth(
        self, places: Floats, values: Callable[[Ints], Floats], width: int, sigma: float
    ) -> Floats:
        total, reach = np.zeros((len(self.centres), width)), kernel.REACH * sigma
        samples = np.arange(len(places))
        for part in blocks(len(places), 8 * max(width, 64)):
            bins, offsets = self._offsets(places[part], reach)
            weights = self._weights(bins, kernel.triweight(1 - (offsets / reach) ** 2))
            total += weights.T @ values(samples[part])
        return total

    def interpolation(self, places: Floats) -> Sparse:
        size = self._sizes.max()
        bins, offsets = self._offsets(places, size)
        return self._weights(bins, (1 - np.abs(offsets) / size).clip(0))

    def blur(self, maps: Floats) -> Floats:
        return self.smooth(self.places, maps.__getitem__, maps.shape[1], self.bin)

    # Drawing

    @cached_property
    def _pixels(self) -> Ints:
        """[row, column]: the bin that is shown there, or -1. Each keeps to its left."""
        size = max(min(self.bin / 2, self._lane / 6), (self.high - self.low).max() / MAX_PIXELS)
        counts = np.rint((self.high - self.low) / size).astype(int)
        shares = (np.indices(counts.tolist()).T + 0.5) / counts
        points = self.low + shares * (self.high - self.low)
        edge, along, away = self._nearest(points)
        heading, offset = self.edges.heading[edge], points - self.edges.start[edge]
        left = heading[..., 0] * offset[..., 1] - heading[..., 1] * offset[..., 0]
        bins = self.bin_of(np.stack([edge, along, left < 0], axis=-1))
        beside = (away < np.abs(left) + size / 4) & (away > 0.6 * size) & (away <= self._lane)
        return np.where(beside, bins, -1)

    def draw(self, values: Floats) -> Floats:
        return np.where(self._pixels < 0, np.nan, values[..., self._pixels])
