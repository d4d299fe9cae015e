"""`tdray simulate`: a synthetic cohort as ordinary input files, its true fields, and a job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pydantic import ValidationError

from tdray.core.errors import InputError, WorkError
from tdray.recordings.recording import Recording
from tdray.recordings.simulator.path import FRAME
from tdray.recordings.simulator.rat import CHEESEBOARD, NO_NUISANCES, Rat, Simulated, simulate

# The shape of the thesis's Table 3.1: for each animal and day, cells and frames before and after.
COHORT = (
    ((5, 45_184, 65_722), (3, 50_903, 59_402), (3, 44_378, 46_648)),
    (
        (17, 70_224, 46_564),
        (42, 63_657, 36_267),
        (33, 60_708, 72_877),
        (45, 49_145, 47_851),
        (33, 46_566, 50_843),
    ),
    ((15, 53_128, 54_429), (17, 46_015, 93_303), (20, 63_851, 68_497)),
    ((12, 34_788, 46_090), (17, 38_186, 115_889)),
)
DAYS = [(animal, day) for animal, days in enumerate(COHORT) for day in range(len(days))]


def write_cohort(folder: Path, **options: Any) -> Path:
    """Write the cohort into a new or empty folder, and return its job file.

    The options are `seed`, `recordings` (the first so many), `duration` (of every epoch),
    `nuisances` (False turns off those that are not given) and the settings of `Rat`.
    None stands for the default.
    """
    options = {key: value for key, value in options.items() if value is not None}
    seed, count = options.pop("seed", 0), options.pop("recordings", len(DAYS))
    if not options.pop("nuisances", True):
        options = NO_NUISANCES | options
    if seed < 0:
        raise InputError(f"seed: should be 0 or more, not {seed}")
    if not 1 <= count <= len(DAYS):
        raise InputError(f"recordings: should be from 1 to {len(DAYS)}, not {count}")
    rats = {day: _rat(*COHORT[day[0]][day[1]], options) for day in DAYS[:count]}
    folder = Path(folder)
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; choose a new folder")

    shown = "".join(f", {key} {value:g}" for key, value in options.items())
    job = [
        f"# Synthetic rats on a cheeseboard, from tdray simulate: seed {seed}{shown}.",
        'kind = "compare"  # or "maps"\nsynthetic = true\n\n[arena]',
        f"x = {list(CHEESEBOARD.x)}\ny = {list(CHEESEBOARD.y)}\nbin = {CHEESEBOARD.bin}",
        f'shape = "{CHEESEBOARD.shape}"',
    ]
    try:
        for (animal, day), rat in rats.items():
            name = f"synthetic{animal + 1}-day{day + 1}"
            simulated = simulate(rat, [seed, animal, day])
            job.append(f'\n[[recording]]\nname = "{name}"\nanimal = "synthetic{animal + 1}"')
            job.append(f"rewards = {[list(site) for site in simulated.rewards]}")
            for epoch, recording in simulated.epochs.items():
                _write_epoch(folder / name / epoch, recording)
                files = [f'{kind} = "{name}/{epoch}/{kind}.csv"' for kind in ("position", "spikes")]
                job.append(f"{epoch} = {{ {', '.join(files)} }}")
            _write(folder / name / "true_fields.csv", _true_fields(simulated))
        (folder / "job.toml").write_text("\n".join(job) + "\n")
    except OSError as error:
        raise WorkError(f"could not write to {folder}: {error}") from error
    return folder / "job.toml"


def _rat(cells: int, before: int, after: int, options: Mapping[str, Any]) -> Rat:
    own = {key: value for key, value in options.items() if key != "duration"}
    durations = {
        f"{epoch}_duration": options.get("duration", frames * FRAME)
        for epoch, frames in (("pre", before), ("post", after))
    }
    try:
        return Rat.model_validate({"cells": cells} | durations | own)
    except ValidationError as error:
        fault = error.errors()[0]
        key = "".join(map(str, fault["loc"])).removeprefix("pre_") or "options"
        raise InputError(f"{key}: {fault['msg'].lower()}") from error


def _write_epoch(folder: Path, recording: Recording) -> None:
    folder.mkdir(parents=True)
    x, y = recording.position.round(2).T
    _write(folder / "position.csv", {"time": recording.time.round(4), "x": x, "y": y})
    time = np.concatenate(list(recording.spikes.values())).round(5)
    cell = np.repeat(list(map(int, recording.spikes)), list(map(len, recording.spikes.values())))
    order = np.argsort(time, kind="stable")
    _write(folder / "spikes.csv", {"time": time[order], "cell": cell[order]})


def _true_fields(simulated: Simulated) -> dict[str, Any]:
    rows = [
        (epoch, name, cell.kind, field, x, y, cell.width, peak, cell.background)
        for epoch, cells in simulated.truth.items()
        for name, cell in cells.items()
        for field, ((x, y), peak) in enumerate(zip(cell.centres, cell.peaks, strict=True))
    ]
    names = ("epoch", "cell", "kind", "field", "x", "y", "width", "peak", "background")
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def _write(path: Path, columns: Mapping[str, Any]) -> None:
    table = pa.table({name: pa.array(column, from_pandas=True) for name, column in columns.items()})
    unquoted = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(table, path, unquoted)
