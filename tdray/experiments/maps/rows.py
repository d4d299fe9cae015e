"""A recording's rows, for each table of a maps job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tdray.analysis.cells.measures import Change, Measured
from tdray.analysis.cells.settings import MeasureSettings
from tdray.analysis.epoch_maps import EpochMaps
from tdray.core.arrays import Bools, Floats
from tdray.experiments.maps.measures import Columns, cell_columns, change_columns
from tdray.experiments.maps.settings import Loaded
from tdray.experiments.maps.tables import LEDGER, RATE_MAPS
from tdray.geometry.base import Geometry
from tdray.recordings.behaviour import recorded_chain
from tdray.recordings.connectivity import connectivity
from tdray.recordings.frames import Frames
from tdray.recordings.movement import speeds_by_rewards
from tdray.recordings.rate_maps import floors, totals
from tdray.tasks.arena import Point
from tdray.tasks.chain import Chain, short_walks
from tdray.tasks.states import States

PATH_POINTS = 12_000
SAMPLED_PATHS, SAMPLED_STEPS = 3, 1000


def recording_rows(recording: Loaded, measures: MeasureSettings, key: str) -> dict[str, pa.Table]:
    """Return the recording's rows, by table. `key` is its id."""
    unit = {"recording_id": key, "recording": recording.settings.name}
    tables, parts = {table.name: table for table in LEDGER.tables}, defaultdict(list)
    for name, part in _parts(recording, measures):
        parts[name].append(
            (_rate_rows if name == RATE_MAPS.name else tables[name].build)(part, **unit)
        )
    return {
        name: pa.concat_tables(parts[name] or [table.build()]) for name, table in tables.items()
    }


def _rate_rows(columns: Columns, **unit: str) -> pa.Table:
    """The cells' rows share all other columns in memory, or many days' maps would not fit."""
    cells, rates = columns.pop("cell"), columns.pop("rate")
    bins, index = RATE_MAPS.build(columns, **unit), RATE_MAPS.schema.names.index
    return pa.concat_tables(
        bins.set_column(index("cell"), "cell", pa.repeat(cell, len(bins))).set_column(
            index("rate"), "rate", pa.array(own, pa.float64(), from_pandas=True)
        )
        for cell, own in zip(cells, rates.T, strict=True)
    )


def _parts(recording: Loaded, measures: MeasureSettings) -> Iterator[tuple[str, Any]]:
    """Each epoch is set against the one before it and the contrast's first, so time is linear."""
    settings, roster = recording.settings, recording.roster
    whole = {
        "animal": settings.animal,
        "cells": len(roster.names),
        "matched_by": roster.matched_by,
        **{f"cells_{reason}": count for reason, count in roster.counts().items()},
        "left_out": list(roster.left_out),
        "left_out_for": list(roster.left_out.values()),
    }
    yield "recordings", [whole]
    number = {name: place for place, name in enumerate(roster.names)}
    first = settings.compared[0]
    references = {first: Measured(recording.epochs[first], measures)}
    for place, (epoch, frames) in enumerate(recording.epochs.items()):
        ids, rewards = roster.ids[epoch], settings.rewards_of(epoch)
        measured = references[first] if epoch == first else Measured(frames, measures)
        cells, fields = cell_columns(measured, rewards)
        more: dict[str, Columns] = {
            "epochs": {"missing_cells": len(number) - len(ids), "epoch_number": place},
            "cells": cells
            | {"number": [number[n] for n in ids], "source_cell": list(ids.values())},
        }
        own = _epoch_columns(frames, measured.maps, rewards, settings.animal)
        for table, columns in [*own, ("cell_fields", fields)]:
            yield table, {"epoch": epoch} | columns | more.get(table, {})
        for name, reference in references.items():
            if name in list(recording.epochs)[:place]:
                contrast = (name, epoch) == settings.compared
                pair = {"reference": name, "epoch": epoch, "contrast": contrast}
                change, sets = Change(reference, measured), settings.reward_sets(epoch, name)
                for table, columns in change_columns(change, sets):
                    yield table, pair | columns
        references = {first: references[first], epoch: measured}


def _epoch_columns(
    frames: Frames, maps: EpochMaps, rewards: Sequence[Point], animal: str | None
) -> list[tuple[str, Columns]]:
    geometry = frames.geometry
    valid, dwell = maps.valid, maps.dwell[maps.valid]
    states = States.of(geometry, valid)
    chain = Chain.in_arena(states, recorded_chain(frames, states))

    sites = np.array(rewards, float).reshape(-1, 2)
    reward_bins = geometry.bin_at_site(sites, valid)
    visited, reach = valid[reward_bins], np.zeros(len(sites))
    graph = connectivity(
        chain.transitions, np.searchsorted(states.bins, reward_bins[visited]).tolist()
    )
    reach[visited] = graph.reach

    cells = _rate_columns(frames, maps, states)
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
    moves = chain.transitions.tocoo()
    ends = geometry.columns(states.bins[moves.row]) | geometry.columns(
        states.bins[moves.col], "next_"
    )
    return [
        ("epochs", summary | frames.tally),
        ("rate_maps", {"cell": frames.cells, **states.columns, "rate": maps.rates}),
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


def _rate_columns(frames: Frames, maps: EpochMaps, states: States) -> Columns:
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
