"""`tdray.rate_maps`, `measure_cells` and `compare`: one recording, by a job's own steps."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from tdray.analysis.cells.settings import MeasureSettings
from tdray.analysis.epoch_maps import epoch_maps
from tdray.analysis.remapping.comparison import gathered
from tdray.analysis.remapping.controlled import Case
from tdray.analysis.remapping.settings import POLICIES, Controls, Learning
from tdray.app.calls.problem import Section
from tdray.app.validation import validate_arguments
from tdray.cluster.environment import one_thread
from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.settings import Settings
from tdray.experiments.compare.contrast import controlled_items, pair_of
from tdray.experiments.compare.repeats import refuse_repeats
from tdray.experiments.maps.rows import recording_rows
from tdray.experiments.maps.settings import Epoch, Loaded, RecordingSettings, load
from tdray.experiments.maps.summary import BY_ROW
from tdray.recordings.selection.registration import Registration
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena, Point


class RateMaps(NamedTuple):
    """What `rate_maps` returns.

    On a track `x` and `y` run over its bins, and the others' axes [x, y] are [bin, direction],
    forward first.
    """

    cells: tuple[str, ...]
    x: Floats  # [x]: the bins' centres, in cm
    y: Floats  # [y]
    rates: Floats  # [cell, x, y], in `unit`; NaN in a bin that is not valid
    peak_rate: Floats  # [cell]
    occupancy: Floats  # [x, y]: the seconds of running
    unit: str  # "Hz", or the activity's
    left_out: dict[str, str]  # by cell: why it has no map


class Compared(NamedTuple):
    """What `compare` returns: columns of the tables `effects` and `comparisons`."""

    net_effect: float
    net_effect_error: float
    p_value: float
    least_p_value: float
    unchanged_p_value: float
    effect: float
    null_mean: float
    net_floor_effect: float
    net_speed_effect: float
    sham_effect: float | None
    correlation_between: float
    correlation_within: float
    map_change: float
    map_change_error: float
    reward_shift: float
    pre_decay: float | None  # s, of the calcium indicator; None for spikes
    post_decay: float | None
    matched_by: str  # "id", "row number" or "table"
    left_out: dict[str, str]  # by cell: why it was not compared
    crossed: dict[str, dict[str, Any]]  # if the reward moved: rows of that table, by `site`


class _MapArguments(Settings):
    epoch: Epoch
    arena: Arena
    maps: MapSettings = MapSettings()


class _MeasureArguments(Settings):
    recording: RecordingSettings
    arena: Arena
    maps: MapSettings = MapSettings()
    measures: MeasureSettings = MeasureSettings()


class _CompareArguments(Settings):
    pre: Epoch
    post: Epoch
    rewards: list[Point]
    registration: Registration | None = None
    arena: Arena
    maps: MapSettings = MapSettings()
    td: Learning = Learning()
    compare: Controls = Controls()


@one_thread()
def rate_maps(epoch: Section, *, arena: Section, maps: Section | None = None) -> RateMaps:
    """Return each cell's rate map (eq. 2.5) in one epoch.

    Args:
        epoch: A dict like a recording's `pre`, whose `position` and `spikes` or `activity` are
            arrays or files.
        arena: A dict like `[arena]`.
        maps: A dict like `[maps]`.

    Raises:
        InputError: An argument or a file is wrong.
    """
    given = validate_arguments(_MapArguments, dict(locals()), "rate_maps")
    recording = RecordingSettings(name="rate_maps", pre=given.epoch)
    as_open = given.arena.model_copy(update={"open": True})  # these maps need no chain
    loaded = load(recording, as_open, given.maps, called="rate_maps")
    frames = loaded.epochs["pre"]
    found, geometry = epoch_maps(frames), frames.geometry
    rates = np.full((len(frames.cells), len(found.valid)), np.nan)
    rates[:, found.valid] = found.rates.T
    on_track = geometry.directions is not None
    x, y = geometry.centres[::2].T if on_track else map(np.unique, geometry.centres.T)
    rates, dwell = rates.reshape(-1, *geometry.shape), found.dwell.reshape(geometry.shape)
    return RateMaps(
        frames.cells,
        x,
        y,
        rates,
        found.peak_rate,
        dwell,
        frames.unit or "Hz",
        loaded.roster.left_out,
    )


@one_thread()
def measure_cells(
    recording: Section,
    *,
    arena: Section,
    maps: Section | None = None,
    measures: Section | None = None,
) -> dict[str, pa.Table]:
    """Return the tables of a maps job on one recording, by name.

    Among them are `cells`, with spatial information and grid scores, `cell_fields`, and for two
    epochs or more `epoch_changes` and `approaches`.

    Args:
        recording: A dict like a `[[recording]]`, with arrays or files. It needs no `name`.
        arena: A dict like `[arena]`. `maps` and `measures` are like their sections too.

    Raises:
        InputError: An argument or a file is wrong.
    """
    if isinstance(recording, Mapping):
        recording = {"name": "measure_cells", **recording}
    given = validate_arguments(_MeasureArguments, dict(locals()), "measure_cells")
    loaded = load(given.recording, given.arena, given.maps, called="measure_cells")
    _warn_of_rows(loaded)
    tables = recording_rows(loaded, given.measures, "")
    return {name: rows.drop_columns(["recording_id", "recording"]) for name, rows in tables.items()}


@one_thread()
def compare(
    pre: Section,
    post: Section,
    *,
    rewards: ArrayLike = (),
    arena: Section,
    registration: Section | str | os.PathLike[str] | None = None,
    maps: Section | None = None,
    td: Section | None = None,
    compare: Section | None = None,
) -> Compared:
    """Return how much better TD learns from a recording's later cells, with controls and a p-value.

    This is the declared endpoint of a comparison. A verdict takes several animals, and so a job.

    Args:
        pre: A dict like a recording's `pre`, as for `rate_maps`.
        post: The same, of the later epoch.
        rewards: [reward, xy], in cm. If they moved, give `pre` its own under the key "rewards".
        arena: A dict like `[arena]`. `maps`, `td` and `compare` are like their sections too.
        registration: The table of registered cells: a file, or `{"pre": ids, "post": ids}`.

    Raises:
        InputError: An argument or a file is wrong, or the epochs cannot be compared.
    """
    given = validate_arguments(_CompareArguments, dict(locals()), "compare")
    if not (given.rewards if given.post.rewards is None else given.post.rewards):
        raise InputError("compare: rewards: should list at least 1, not 0")
    keys = {"name": "compare", "rewards": given.rewards, "pre": given.pre, "post": given.post}
    recording = validate_arguments(
        RecordingSettings, keys | {"registration": given.registration}, "compare"
    )
    loaded = load(recording, given.arena, given.maps, for_comparison=True, called="compare")
    refuse_repeats([loaded])
    roster = loaded.roster
    _warn_of_rows(loaded)
    if isinstance(pair := pair_of(loaded, given.compare), str):
        raise InputError(f"compare: {pair}")
    case = Case(pair, given.td, given.compare)
    items = controlled_items(case, recording, POLICIES[:1])
    rows = gathered(case, (function(case, *arguments) for function, arguments in items))
    found = rows["effects"][0] | rows["comparisons"][0]
    found |= {"matched_by": roster.matched_by, "left_out": roster.left_out}
    found["crossed"] = {row["site"]: row for row in rows["crossed"]}
    return Compared(*(found[name] for name in Compared._fields))


def _warn_of_rows(loaded: Loaded) -> None:
    """A call has no summary in which to say so."""
    if loaded.roster.matched_by == "row number":
        warnings.warn(f"Imaged cells were matched by their row numbers. {BY_ROW}", stacklevel=4)
