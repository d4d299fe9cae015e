"""Cells chosen by their mean rate and their reliability, with no favour to a compared epoch.

A rule that treats both epochs alike can still favour one. On runs past the rewards, the cells that
fire most, and most reliably, are those with a field near the rewards *in that epoch*. And the epoch
with more data or brighter cells admits more of the cells that have a field in it alone. So in a
comparison the epochs are measured on the same time in each place, and admit equally many cells.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.core.errors import InputError
from tdray.recordings.frames import SLOW, Frames
from tdray.recordings.imaging.traces import Traces
from tdray.recordings.rate_maps import in_first_half, map_sums, reliability, totals
from tdray.recordings.recording import EmptyEpochError
from tdray.recordings.selection.roster import Roster

SQUARE = 10.0  # cm, in which the compared epochs get the same time
LEAST_IMAGED = 0.8  # of the running time: a compared cell with less is missing


def chosen_frames(
    roster: Roster, frames_of: Callable[[str], Frames], compared: Sequence[str] = ()
) -> dict[str, Frames]:
    """Return each epoch's frames, with the cells that pass the rules. The `roster` notes the rest.

    `frames_of` gives an epoch's frames with the roster's cells as they then are. The epochs that
    are `compared` end with the same cells, and they alone decide.
    """
    for epoch in compared:
        roster.leave_out([n for n in roster.names if n not in roster.ids[epoch]], "missing")
    epochs = {epoch: frames_of(epoch) for epoch in roster.ids}
    for step in (_leave_out_unimaged, _apply_rules):
        step(roster, epochs, compared)
        for epoch, cells in roster.ids.items():
            if epochs[epoch].cells != tuple(cells):
                epochs[epoch] = None  # type: ignore[assignment]  # first, to free its memory
                epochs[epoch] = frames_of(epoch)
    return epochs


def _leave_out_unimaged(
    roster: Roster, epochs: Mapping[str, Frames], compared: Sequence[str]
) -> None:
    for epoch, frames in epochs.items():
        if isinstance(frames.counts, Traces) and frames.counts.incomplete.any():
            share = np.nan_to_num(totals(frames)[1]) / frames.tally["kept_time"]
            lacking = share < LEAST_IMAGED if epoch in compared else share == 0
            for name in np.array(frames.cells)[lacking].tolist():
                if epoch in compared or sum(name in own for own in roster.ids.values()) == 1:
                    roster.leave_out([name], "missing")
                roster.ids[epoch].pop(name, None)


def _apply_rules(roster: Roster, epochs: Mapping[str, Frames], compared: Sequence[str]) -> None:
    judges = [epochs[epoch] for epoch in compared or epochs]
    rules, names = judges[0].settings, np.array(roster.names)
    if rules.min_rate is rules.max_rate is rules.min_reliability is None:
        return
    units = sorted({frames.unit or "Hz" for frames in judges})
    if len(units) > 1 and (rules.min_rate, rules.max_rate) != (None, None):
        raise InputError(f"maps.min_rate and max_rate need one unit, but the epochs have {units}")
    splits = [in_first_half(frames) for frames in judges]
    if compared:
        judges = evenly_sampled(judges, splits)
    reaching = evenly_reaching if compared else _ever_reaching

    def by_name(values: Sequence[Floats]) -> Floats:
        own = (dict(zip(f.cells, v, strict=True)) for f, v in zip(judges, values, strict=True))
        return np.array([[each.get(name, np.nan) for name in names] for each in own])

    rates = by_name([np.divide(*totals(frames)) for frames in judges])
    if rules.max_rate is not None:
        too_fast = reaching(rates, np.nextafter(rules.max_rate, np.inf))
        roster.leave_out(names[too_fast].tolist(), "rate")
    if rules.min_rate is not None:
        roster.leave_out(names[~reaching(rates, rules.min_rate)].tolist(), "rate")
    if rules.min_reliability is not None:
        pairs = zip(judges, splits, strict=True)
        found = [reliability(f, map_sums(f, early), map_sums(f, ~early)) for f, early in pairs]
        passed = reaching(by_name(found), rules.min_reliability)
        roster.leave_out(names[~passed].tolist(), "reliability")


def _ever_reaching(values: Floats, least: float) -> Bools:
    return np.asarray((values >= least).any(axis=0))


def evenly_reaching(values: Floats, least: float) -> Bools:
    """Return [cell]: whether it is among the highest of some epoch, by `values` [epoch, cell].

    Each epoch names as many as reach `least` in the epoch where fewest do. So a cell that reaches
    it in every epoch is among them, and one that reaches it in none is not.
    """
    count = (values >= least).sum(axis=1).min()
    best_first = -np.sort(-values, axis=1)  # NaN comes last
    bar = best_first[:, count - 1, None] if count else np.inf
    return np.asarray((values >= bar).any(axis=0))


def evenly_sampled(epochs: Sequence[Frames], splits: Sequence[Bools]) -> list[Frames]:
    """Return the epochs with only so many kept frames that all spent equal times in each place.

    That holds within each half, which `splits` give. The first passes through a square are kept.
    """
    squares = epochs[0].geometry.rebinned(max(SQUARE, epochs[0].geometry.bin))
    count = 2 * len(squares.centres)
    groups = [
        2 * squares.bin_of(frames.place[frames.kept]).clip(0) + early[frames.kept]
        for frames, early in zip(epochs, splits, strict=True)
    ]
    times = [np.bincount(g, f.duration[f.kept], count) for f, g in zip(epochs, groups, strict=True)]
    allowed, result = np.min(times, axis=0), []
    if not allowed.any():
        raise EmptyEpochError("the epochs have no ground in common")
    for frames, group, time in zip(epochs, groups, times, strict=True):
        order = np.argsort(group, kind="stable")
        numbers, group = np.flatnonzero(frames.kept)[order], group[order]
        seconds = frames.duration[numbers]
        elapsed = np.cumsum(seconds) - seconds / 2 - (np.cumsum(time) - time)[group]
        fate = frames.fate.copy()
        fate[numbers[elapsed > allowed[group]]] = SLOW
        result.append(replace(frames, fate=fate))
    return result
