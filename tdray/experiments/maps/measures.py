"""The measures of cells, and of their change between two epochs, as the columns of tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tdray.analysis.cells.approach import Moves, approach, bands, common_shift
from tdray.analysis.cells.fields import reward_distances
from tdray.analysis.cells.measures import Change, Measured
from tdray.core.arrays import Floats
from tdray.tasks.arena import Point

Columns = dict[str, Any]  # a lone value stands for a whole column


def cell_columns(measured: Measured, rewards: Sequence[Point]) -> tuple[Columns, Columns]:
    """Return an epoch's measures in the table `cells`, and its `cell_fields`."""
    geometry, fields = measured.geometry, measured.fields()
    cells = {
        "information": measured.information,
        "tuning_p_value": measured.test.p_value,
        "tuning_z_score": measured.test.z_score,
        "fields": np.bincount(fields.cell, minlength=len(measured.cells)),
        "grid_score": measured.grid_scores(fields),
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
    by_cell, by_bin, scaled = change.correlations()
    moves = change.moves()
    yield "cell_changes", {"cell": change.cells.tolist(), "map_correlation": by_cell}
    whole = {"cells": len(change.cells), "common_bins": len(by_bin), "fields": len(moves.cell)}
    means = {"map_correlation": _mean(by_cell), "population_correlation": _mean(by_bin)}
    means |= {"scaled_population_correlation": _mean(scaled), "field_shift": _mean(moves.distance)}
    geometry = change.epochs[0].geometry
    if geometry.directions is not None and len(moves.cell):
        means["common_shift"] = common_shift(geometry, moves)
    yield "epoch_changes", whole | means
    if not len(moves.cell):
        return
    fields = dict(zip(("x", "y", "next_x", "next_y"), np.hstack(list(moves.points)).T, strict=True))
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
    found = approach(geometry, moves, rewards, geometry.centres[change.well_sampled])
    yield "field_moves", {"reward_distance": found.before, "approach": found.nearer}
    if not (near := ~np.isnan(found.before)).any():
        return
    cells, nearer = moves.cell[near], found.nearer[near]
    whole = {"cells": len(set(cells)), "fields": len(nearer), "approach": nearer.mean()}
    whole |= {"median_approach": np.median(nearer), "net_approach": found.net}
    yield (
        "approaches",
        whole | {"p_value": found.p_value, "exchange_p_value": found.exchange_p_value},
    )
    edges, fields, means, null = bands(cells, found.before[near], nearer)
    by_band = {"nearest": edges[:-1], "furthest": edges[1:], "fields": fields, "approach": means}
    yield (
        "approach_bands",
        by_band | dict(zip(("null_mean", "null_low", "null_high"), null, strict=True)),
    )
