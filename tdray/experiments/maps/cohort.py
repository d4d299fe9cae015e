"""`tdray simulate`: a synthetic cohort as ordinary input files, its true fields, and a job."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pydantic import Field, ValidationError

from tdray.core.errors import InputError, WorkError
from tdray.core.settings import Settings
from tdray.recordings.recording import Recording
from tdray.recordings.simulator.path import FRAME
from tdray.recordings.simulator.rat import (
    CHEESEBOARD,
    NO_NUISANCES,
    Duration,
    Rat,
    Simulated,
    simulate,
)
from tdray.tasks.arena import Arena

S = TypeVar("S", bound=Settings)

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

BY_RECORDING = ("cells", "pre_duration", "post_duration")  # the settings that COHORT gives


class Cohort(Rat):
    """A synthetic cohort. Unless given, cells and durations are as in the thesis's Table 3.1."""

    seed: int = Field(default=0, ge=0)
    """Another seed gives another cohort."""
    recordings: int = Field(default=len(DAYS), ge=1, le=len(DAYS))
    """How many of the recordings to write."""
    duration: Duration | None = None
    """Seconds of every epoch."""
    nuisances: bool = True
    """What real cells do besides firing in their fields. Off, only those that you name remain."""

    unregistered: float = Field(default=0.1, ge=0, le=1)
    """The share of imaged cells that are not found in an epoch."""

    def rat(self, animal: int, day: int) -> Rat:
        """The settings of one recording."""
        cells, *frames = COHORT[animal][day]
        durations = (self.duration or count * FRAME for count in frames)
        usual = dict(zip(BY_RECORDING, (cells, *durations), strict=True))
        given = self.model_dump(include=set(Rat.model_fields), exclude_unset=True)
        return Rat.model_validate(usual | ({} if self.nuisances else NO_NUISANCES) | given)


class Member(NamedTuple):
    """One recording of a cohort."""

    name: str
    animal: str
    simulated: Simulated
    found: Mapping[str, list[int]] | None = None  # of imaged cells: see `_found_cells`


def checked_options(model: type[S], options: Mapping[str, Any]) -> S:
    """Return the `options` as a `model`, where None stands for the default."""
    try:
        return model.model_validate({k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        key = "".join(map(str, fault["loc"][:1])) or "options"
        raise InputError(f"{key}: {fault['msg'].lower()}") from error


def write_cohort(folder: Path, **options: Any) -> Path:
    """Write the cohort into a new or empty folder, and return its job file.

    The options are the fields of `Cohort`, where None stands for the default.
    """
    cohort = checked_options(Cohort, options)

    def members() -> Iterator[Member]:
        for animal, day in DAYS[: cohort.recordings]:
            simulated = simulate(cohort.rat(animal, day), [cohort.seed, animal, day])
            # Each day's segmentation finds most of the cells, and numbers them afresh.
            found = _found_cells(simulated, cohort.unregistered, [cohort.seed, animal, day, 1])
            rat = f"synthetic{animal + 1}"
            yield Member(f"{rat}-day{day + 1}", rat, simulated, found if cohort.calcium else None)

    shown = "".join(f", {k} {v}" for k, v in cohort.model_dump(exclude_unset=True).items())
    title = f"Synthetic rats on a {cohort.track or 'cheeseboard'}, from tdray simulate{shown}"
    arena = cohort.track_arena if cohort.track else CHEESEBOARD
    return write_members(folder, title, arena, members())


def write_members(folder: Path, title: str, arena: Arena, members: Iterable[Member]) -> Path:
    """Write recordings into a new or empty folder, and return the job file that compares them."""
    folder = Path(folder)
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; choose a new folder")
    job = [
        f'# {title}.\nkind = "compare"  # or "maps"\nsynthetic = true\n\n[arena]',
        *(f"{key} = {json.dumps(value)}" for key, value in arena.model_dump().items()),
    ]
    try:
        for name, animal, simulated, found in members:
            job.append(f'\n[[recording]]\nname = "{name}"\nanimal = "{animal}"')
            job.append(f"rewards = {[list(site) for site in simulated.rewards]}")
            for epoch, recording in simulated.epochs.items():
                keys = _write_epoch(
                    folder, f"{name}/{epoch}", recording, found[epoch] if found else []
                )
                moved = simulated.earlier_rewards if epoch == "pre" else []
                given = keys | ({"rewards": moved} if moved else {})
                pairs = ", ".join(f"{key} = {json.dumps(value)}" for key, value in given.items())
                job.append(f"{epoch} = {{ {pairs} }}")
            if found:
                job.append(f'registration = "{name}/registered_cells.csv"')
                _write(folder / name / "registered_cells.csv", _registered_cells(simulated, found))
            _write(folder / name / "true_fields.csv", _true_fields(simulated))
        (folder / "job.toml").write_text("\n".join(job) + "\n")
    except OSError as error:
        raise WorkError(f"could not write to {folder}: {error}") from error
    return folder / "job.toml"


def _found_cells(simulated: Simulated, lost: float, seed: list[int]) -> dict[str, list[int]]:
    """By epoch, the cells in its file of activity, by number. The first is always found."""
    rng, found = np.random.default_rng(seed), {}
    for epoch, recording in simulated.epochs.items():
        order = rng.permutation(len(recording.cells))
        found[epoch] = order[(rng.random(len(order)) >= lost) | (order == 0)].tolist()
    return found


def _registered_cells(simulated: Simulated, found: Mapping[str, list[int]]) -> dict[str, Any]:
    names = next(iter(simulated.epochs.values())).cells
    rows = {epoch: {cell: row for row, cell in enumerate(own)} for epoch, own in found.items()}
    return {"cell": names} | {e: [*map(own.get, range(len(names)))] for e, own in rows.items()}


def _write_epoch(root: Path, name: str, recording: Recording, found: list[int]) -> dict[str, str]:
    """Write an epoch's files, and return its keys in the job."""
    folder, keys = root / name, {"position": f"{name}/position.csv"}
    folder.mkdir(parents=True)
    axes = dict(zip("xy", recording.position.round(2).T, strict=False))
    _write(folder / "position.csv", {"time": recording.time.round(4), **axes})
    if activity := recording.activity:
        np.savez(folder / "activity.npz", time=activity.time, activity=activity.values[:, found])
        return keys | {"activity": f"{name}/activity.npz", "activity_unit": activity.unit}
    time = np.concatenate(list(recording.spikes.values())).round(5)
    cell = np.repeat(list(map(int, recording.spikes)), list(map(len, recording.spikes.values())))
    order = np.argsort(time, kind="stable")
    _write(folder / "spikes.csv", {"time": time[order], "cell": cell[order]})
    return keys | {"spikes": f"{name}/spikes.csv"}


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
