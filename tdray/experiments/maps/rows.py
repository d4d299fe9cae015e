"""A recording's rows, for each table of `results.tables.maps`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tdray.core.arrays import Bools, Floats
from tdray.experiments.maps.settings import Loaded
from tdray.experiments.maps.tables import LEDGER
from tdray.recordings.behaviour import behaviour_chain, move_weights
from tdray.recordings.connectivity import connectivity
from tdray.recordings.frames import Frames
from tdray.recordings.movement import speeds_by_rewards
from tdray.recordings.rate_maps import MapSums, correlation, halves
from tdray.tasks.arena import Point
from tdray.tasks.chain import Chain, short_walks
from tdray.tasks.states import States

PATH_POINTS = 12_000
SAMPLED_PATHS, SAMPLED_STEPS = 3, 1000

Columns = dict[str, Any]  # a lone value stands for a whole column


def recording_rows(recording: Loaded) -> dict[str, pa.Table]:
    settings = recording.settings
    unit = {"recording_id": recording.identity, "recording": settings.name}
    cells = len(recording.epochs["pre"].cells)
    parts = defaultdict(list, recordings=[unit | {"animal": [settings.animal], "cells": cells}])
    for epoch, frames in recording.epochs.items():
        for table, columns in _epoch_columns(frames, settings.rewards, settings.animal):
            parts[table].append(unit | {"epoch": epoch} | columns)
    return {
        table.name: pa.concat_tables([_filled(table.schema, part) for part in parts[table.name]])
        for table in LEDGER.tables
    }


def _filled(schema: pa.Schema, columns: Columns) -> pa.Table:
    lone = {
        name
        for name, value in columns.items()
        if not isinstance(value, list | np.ndarray | pa.Array)
    }
    size = next(len(value) for name, value in columns.items() if name not in lone)
    arrays = [
        pa.repeat(pa.scalar(columns[field.name], field.type), size)
        if field.name in lone
        else pa.array(columns[field.name], field.type, from_pandas=True)  # NaN becomes null
        for field in schema
    ]
    return pa.table(arrays, schema=schema)


def _epoch_columns(
    frames: Frames, rewards: Sequence[Point], animal: str | None
) -> list[tuple[str, Columns]]:
    geometry = frames.geometry
    early, late = halves(frames)
    sums = early + late
    valid = sums.valid(frames)
    states = States.of(geometry, valid)
    chain = Chain.in_arena(states, behaviour_chain(move_weights(frames), states))
    x, y = states.coordinates.T

    sites = np.array(rewards, float).reshape(-1, 2)
    reward_bins = geometry.bin_of(sites)
    visited, reach = valid[reward_bins], np.zeros(len(sites))
    graph = connectivity(
        chain.transitions, np.searchsorted(states.bins, reward_bins[visited]).tolist()
    )
    reach[visited] = graph.reach

    rates = sums.rates(valid)
    firm = sums.well_sampled(valid)
    reliability = _reliability(frames, early, late)
    cells = _cell_columns(frames, rates[firm], states.coordinates[firm], reliability)
    near, elsewhere = speeds_by_rewards(frames, rewards)
    summary = {
        "animal": [animal],
        "data_points": int(frames.usable.sum()),
        "filtered_data_points": int(frames.kept.sum()),
        "cells": len(frames.cells),
        "strong_components": graph.strong_components,
        "weak_components": graph.weak_components,
        "rewards_reachable": bool(visited.all()) if len(sites) else None,
        "closed_classes": graph.closed_classes,
        "silent_cells": int((cells["spikes"] == 0).sum()),
        "valid_bins": len(states),
        "coverage": len(states) / int(geometry.inside.sum()),
        "speed_near_rewards": [near],
        "speed_elsewhere": [elsewhere],
    }
    cell, state = np.divmod(np.arange(rates.size), len(states))
    maps = {"cell": pa.array(frames.cells).take(cell), "x": x[state], "y": y[state]}
    moves = chain.transitions.tocoo()
    ends = {"x": x[moves.row], "y": y[moves.row], "next_x": x[moves.col], "next_y": y[moves.col]}
    return [
        ("epochs", summary | frames.tally),
        ("rate_maps", maps | {"rate": rates.T.ravel()}),
        ("cells", cells),
        ("occupancy", {"x": x, "y": y, "seconds": sums.dwell[valid], "well_sampled": firm}),
        ("transitions", ends | {"probability": moves.data}),
        ("rewards", {"x": sites[:, 0], "y": sites[:, 1], "visited": visited, "reach": reach}),
        ("paths", _recorded_path(frames)),
        ("paths", _sampled_paths(chain, sums.dwell[valid])),
    ]


def _reliability(frames: Frames, early: MapSums, late: MapSums) -> Floats:
    both: Bools = early.valid(frames)
    both &= late.valid(frames)
    return correlation(early.rates(both), late.rates(both))


def _cell_columns(frames: Frames, rates: Floats, centres: Floats, reliability: Floats) -> Columns:
    """`rates` and `centres` are those of the bins in which a peak may lie."""
    spikes = frames.counts.sum(axis=0, dtype=np.int64, where=frames.kept[:, None])
    peak = rates.max(axis=0)
    x, y = np.where(peak > 0, centres[rates.argmax(axis=0)].T, np.nan)
    return {
        "cell": list(frames.cells),
        "number": np.arange(len(frames.cells)),
        "spikes": spikes,
        "mean_rate": spikes / frames.tally["kept_time"],
        "peak_rate": peak,
        "peak_x": x,
        "peak_y": y,
        "reliability": reliability,
    }


def _recorded_path(frames: Frames) -> Columns:
    shown = np.flatnonzero(frames.kept)
    shown = shown[:: len(shown) // PATH_POINTS + 1]
    piece = np.cumsum(np.r_[False, ~frames.linked[:-1]])[shown]
    x, y = frames.position[shown].T
    pieces = np.unique(piece, return_inverse=True)[1]
    return {"source": "recorded", "piece": pieces, "step": shown, "x": x, "y": y}


def _sampled_paths(chain: Chain, dwell: Floats) -> Columns:
    """They start where the animal spent its time."""
    rng = np.random.default_rng(0)
    starts = np.searchsorted(np.cumsum(dwell), dwell.sum() * rng.random(SAMPLED_PATHS))
    states = short_walks(chain.transitions, starts, rng.random((SAMPLED_PATHS, SAMPLED_STEPS)).T)
    piece, step = np.indices(states.shape).reshape(2, -1)
    x, y = chain.states.coordinates[states.ravel()].T
    return {"source": "sampled", "piece": piece, "step": step, "x": x, "y": y}
