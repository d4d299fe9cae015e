"""The course over many epochs: the net effect of each one's cells against the contrast's first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tdray.analysis.remapping.controlled import BASELINE_DRAWS, Case, RowsByTable
from tdray.analysis.remapping.endpoint import EffectScorer
from tdray.analysis.remapping.pair import FOLDS, IncomparableError, Pair, rewarded_states
from tdray.analysis.remapping.settings import Controls, Learning
from tdray.recordings.frames import Frames
from tdray.recordings.imaging.traces import Traces
from tdray.recordings.rate_maps import totals
from tdray.recordings.selection.rules import LEAST_IMAGED
from tdray.tasks.arena import Point

DRAWS = 19  # the first of the test of no change


def course_rows(
    reference: Frames,
    frames: Frames,
    epoch: str,
    reward_sets: Mapping[str, Sequence[Point]],
    learning: Learning,
    controls: Controls,
) -> RowsByTable:
    """Return an epoch's rows of `course`, under its own policy. `reward_sets` are by epoch."""
    imaged = totals(frames)[1] >= LEAST_IMAGED * frames.tally["kept_time"]
    cells = set(reference.cells).intersection(np.array(frames.cells)[imaged].tolist())
    rows = [{"epoch": epoch, "rewards_of": name, "cells": len(cells)} for name in reward_sets]
    try:
        if not cells:
            raise IncomparableError("no cell is found in both epochs")
        epochs = {"pre": _only(reference, cells), "post": _only(frames, cells)}
        case = Case(Pair(epochs, [], controls), learning, controls)
    except IncomparableError as error:
        return {"course": [row | {"reason": str(error)} for row in rows]}
    pair = case.pair
    chains = [pair.transitions("post", fold) for fold in FOLDS]
    for row, rewards in zip(rows, reward_sets.values(), strict=True):
        try:
            states, _ = rewarded_states(rewards, pair.common, reference)
        except IncomparableError as error:
            row["reason"] = str(error)
            continue
        endpoint = EffectScorer(states, chains, learning, controls.seed)
        [effect] = endpoint.effects([case.cells.maps])
        unchanged = endpoint.effects(case.null.baseline_maps(range(BASELINE_DRAWS)))
        draws = endpoint.effects(case.null.maps(range(DRAWS)))
        row |= {
            "effect": effect,
            "null_mean": unchanged.mean(),
            "null_spread": draws.std(ddof=1),
        }
        row["net_effect"] = effect - unchanged.mean()
    return {"course": rows}


def _only(frames: Frames, cells: set[str]) -> Frames:
    if len(cells) == len(frames.cells):
        return frames
    kept, counts = np.isin(frames.cells, list(cells)), frames.counts
    if isinstance(counts, Traces):
        values = counts.values.compress(kept, axis=1)
        counts = replace(counts, values=values, incomplete=counts.incomplete[kept])
    else:
        counts = counts.compress(kept, axis=1)
    return replace(frames, cells=tuple(filter(cells.__contains__, frames.cells)), counts=counts)
