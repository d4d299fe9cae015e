"""A recording's rows, for each table of a maps job."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tdray.analysis.epoch_maps import EpochMaps, epoch_maps
from tdray.core.arrays import Bools, Floats
from tdray.experiments.maps.settings import Loaded
from tdray.experiments.maps.tables import LEDGER
from tdray.geometry.base import Geometry
from tdray.recordings.behaviour import behaviour_chain, move_weights
from tdray.recordings.connectivity import connectivity
from tdray.recordings.frames import Frames
from tdray.recordings.movement import speeds_by_rewards
from tdray.recordings.rate_maps import floors, totals
from tdray.tasks.arena import Point
from tdray.tasks.chain import Chain, short_walks
from tdray.tasks.states import States

PATH_POINTS = 12_000
SAMPLED_PATHS, SAMPLED_STEPS = 3, 1000

Columns = dict[str, Any]  # a lone value stands for a whole column


def recording_rows(recording: Loaded) -> dict[str, pa.Table]:
    """Return the recording's rows, by table."""
    settings = recording.settings
    unit = {"recording_id": recording.identity, "recording": settings.name}
    roster = recording.roster
    whole = {
        "animal": settings.animal,
        "cells": len(roster.names),
        "matched_by": roster.matched_by,
        **{f"cells_{reason}": count for reason, count in roster.counts().items()},
        "left_out": list(roster.left_out),
        "left_out_for": list(roster.left_out.values()),
    }
    parts: dict[str, list[Any]] = defaultdict(list, recordings=[[whole]])
    number = {name: place for place, name in enumerate(roster.names)}
    for epoch, frames in recording.epochs.items():
        ids = roster.ids[epoch]
        more: dict[str, Columns] = {
            "epochs": {"missing_cells": len(number) - len(ids)},
            "cells": {"number": [number[name] for name in ids], "source_cell": list(ids.values())},
        }
        for table, columns in _epoch_columns(frames, settings.rewards, settings.animal):
            parts[table].append({"epoch": epoch} | columns | more.get(table, {}))
    return {table.name: table.build(*parts[table.name], **unit) for table in LEDGER.tables}


def _epoch_columns(
    frames: Frames, rewards: Sequence[Point], animal: str | None
) -> list[tuple[str, Columns]]:
    geometry, maps = frames.geometry, epoch_maps(frames)
    valid, dwell = maps.valid, maps.dwell[maps.valid]
    states = States.of(geometry, valid)
    chain = Chain.in_arena(states, behaviour_chain(move_weights(frames), states))

    sites = np.array(rewards, float).reshape(-1, 2)
    reward_bins = geometry.bin_at_site(sites, valid)
    visited, reach = valid[reward_bins], np.zeros(len(sites))
    graph = connectivity(
        chain.transitions, np.searchsorted(states.bins, reward_bins[visited]).tolist()
    )
    reach[visited] = graph.reach

    cells = _cell_columns(frames, maps, states)
    silent = np.isnan(cells["floor_rate"]) if frames.imaged else cells["spikes"] == 0
    near, elsewhere = speeds_by_rewards(frames, rewards)
    summary = {
        "animal": animal,
        "data_points": int(frames.usable.sum()),
        "filtered_data_points": int(frames.kept.sum()),
        "cells": len(frames.cells),
        "strong_components": graph.strong_components,
        "weak_components": graph.weak_components,
        "rewards_reachable": bool(visited.all()) if len(sites) else None,
        "closed_classes": graph.closed_classes,
        "silent_cells": int(silent.sum()),
        "valid_bins": len(states),
        "coverage": _places(geometry, valid) / _places(geometry, geometry.inside),
        "speed_near_rewards": near,
        "speed_elsewhere": elsewhere,
        "unit": cells["unit"],
    }
    names = np.array(frames.cells, object)[:, None]
    moves = chain.transitions.tocoo()
    ends = geometry.columns(states.bins[moves.row]) | geometry.columns(
        states.bins[moves.col], "next_"
    )
    return [
        ("epochs", summary | frames.tally),
        ("rate_maps", {"cell": names, **states.columns, "rate": maps.rates.T}),
        ("cells", cells),
        ("occupancy", {**states.columns, "seconds": dwell, "well_sampled": maps.well_sampled}),
        ("transitions", ends | {"probability": moves.data}),
        ("rewards", {"x": sites[:, 0], "y": sites[:, 1], "visited": visited, "reach": reach}),
        ("paths", _recorded_path(frames)),
        ("paths", _sampled_paths(chain, dwell)),
    ]


def _places(geometry: Geometry, bins: Bools) -> int:
    """On a track, a bin counts once, whether it is run one way or both."""
    return int((bins if geometry.directions is None else bins[::2] | bins[1::2]).sum())


def _cell_columns(frames: Frames, maps: EpochMaps, states: States) -> Columns:
    total, seconds = totals(frames)
    floor = floors(maps.rates, maps.well_sampled) if frames.imaged else None
    peaked = maps.peak_rate > (0 if floor is None else floor)
    peaks = frames.geometry.columns(states.bins[maps.peak_state], "peak_")
    return {
        "cell": list(frames.cells),
        "spikes": None if frames.imaged else total.astype(np.int64),
        "mean_rate": total / seconds,
        "peak_rate": maps.peak_rate,
        **{name: list(np.where(peaked, each, np.array(None))) for name, each in peaks.items()},
        "reliability": maps.reliability,
        "unit": frames.unit or "Hz",
        "floor_rate": floor,
    }


def _recorded_path(frames: Frames) -> Columns:
    shown = np.flatnonzero(frames.kept)
    shown = shown[:: len(shown) // PATH_POINTS + 1]
    piece = np.cumsum(np.r_[False, ~frames.linked[:-1]])[shown]
    geometry, place = frames.geometry, frames.place[shown]
    # Distances along a track are stored within its length; points in a plane, as they were seen.
    x, y = (geometry.points(place) if geometry.axes == 1 else frames.position[shown]).T
    pieces = np.unique(piece, return_inverse=True)[1]
    where = geometry.columns(geometry.bin_of(place)) | {"x": x, "y": y}
    return {"source": "recorded", "piece": pieces, "step": shown, **where}


def _sampled_paths(chain: Chain, dwell: Floats) -> Columns:
    """They start where the animal spent its time."""
    rng = np.random.default_rng(0)
    starts = np.searchsorted(np.cumsum(dwell), dwell.sum() * rng.random(SAMPLED_PATHS))
    states = short_walks(chain.transitions, starts, rng.random((SAMPLED_PATHS, SAMPLED_STEPS)).T)
    piece, step = np.indices(states.shape).reshape(2, -1)
    where = chain.states.in_arena.columns(chain.states.bins[states.ravel()])
    return {"source": "sampled", "piece": piece, "step": step, **where}
