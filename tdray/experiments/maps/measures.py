"""The measures of cells, and of their change between two epochs, as the columns of tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tdray.analysis.cells.approach import Moves, approach, sham_p_value
from tdray.analysis.cells.fields import reward_distances
from tdray.analysis.cells.measures import Change, Measured
from tdray.core.arrays import Floats
from tdray.tasks.arena import Point

Columns = dict[str, Any]  # a lone value stands for a whole column


def cell_columns(measured: Measured, rewards: Sequence[Point]) -> tuple[Columns, Columns]:
    """Return an epoch's measures in the table `cells`, and its `cell_fields`."""
    geometry, fields = measured.geometry, measured.fields()
    cells = {
        "information": measured.information(),
        "tuning_p_value": measured.test.p_value,
        "tuning_z_score": measured.test.z_score,
        "fields": np.bincount(fields.cell, minlength=len(measured.cells)),
        "grid_score": measured.grid_scores(),
    }
    return cells, geometry.columns(fields.bin) | {
        "cell": np.array(measured.cells, object)[fields.cell],
        "field": np.arange(len(fields.cell)) - fields.cell.searchsorted(fields.cell),
        "x": fields.centre[:, 0],
        "y": fields.centre[:, 1],
        "size": fields.size,
        "peak_rate": fields.peak_rate,
        "reward_distance": reward_distances(geometry, fields.centre, np.array(rewards, float)),
    }


def change_columns(
    change: Change, reward_sets: Mapping[str, Sequence[Point]]
) -> Iterator[tuple[str, Columns]]:
    """Yield the tables of two epochs, and their columns. `reward_sets` are by their epoch."""
    by_cell, by_bin = change.correlations()
    moves = change.moves()
    yield "cell_changes", {"cell": change.cells.tolist(), "map_correlation": by_cell}
    whole = {"cells": len(change.cells), "common_bins": len(by_bin), "fields": len(moves.cell)}
    means = {"map_correlation": _mean(by_cell), "population_correlation": _mean(by_bin)}
    yield "epoch_changes", whole | means | {"field_shift": _mean(moves.distance)}
    if not len(moves.cell):
        return
    fields = dict(zip(("x", "y", "next_x", "next_y"), [*moves.start.T, *moves.end.T], strict=True))
    fields |= {"cell": change.cells[moves.cell].tolist(), "shift": moves.distance}
    if not reward_sets:
        yield "field_moves", fields
    for epoch, rewards in reward_sets.items():
        for table, columns in _approaches(change, moves, np.array(rewards, float)):
            yield (
                table,
                columns | {"rewards_of": epoch} | (fields if table == "field_moves" else {}),
            )


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _approaches(change: Change, moves: Moves, rewards: Floats) -> Iterator[tuple[str, Columns]]:
    geometry = change.epochs[0].geometry
    before, after = (reward_distances(geometry, each, rewards) for each in (moves.start, moves.end))
    near = np.isfinite(before)  # walls may leave a field no way to any reward
    before[~near] = after[~near] = np.nan
    yield "field_moves", {"reward_distance": before, "approach": before - after}
    if not near.any():
        return
    found, nearer = approach(moves.cell[near], before[near], after[near]), (before - after)[near]
    sites = geometry.centres[change.well_sampled]
    sham = sham_p_value(geometry, moves, rewards, sites)
    whole = {"cells": len(set(moves.cell[near])), "fields": len(nearer), "approach": nearer.mean()}
    tests = {"p_value": max(found.p_value, sham), "exchange_p_value": found.p_value}
    yield "approaches", whole | tests | {"median_approach": np.median(nearer)}
    bands = {"nearest": found.edges[:-1], "furthest": found.edges[1:], "fields": found.fields}
    null = dict(zip(("null_mean", "null_low", "null_high"), found.null, strict=True))
    yield "approach_bands", bands | null | {"approach": found.mean}
