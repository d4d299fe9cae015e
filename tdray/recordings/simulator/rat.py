"""One synthetic recording: foraging before learning, goal runs after."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.spatial.distance import pdist

from tdray.core.arrays import Floats
from tdray.recordings.recording import Recording
from tdray.recordings.simulator import cells, laps, path
from tdray.recordings.simulator.calcium import Imaging, cell_decays, imaged
from tdray.recordings.simulator.cells import Cell
from tdray.recordings.simulator.spikes import Firing, MovementTuning, fire
from tdray.tasks.arena import Arena, Point

CHEESEBOARD = Arena(x=(0, 2 * path.RADIUS), y=(0, 2 * path.RADIUS), bin=3, shape="circle")
REWARDS, NOWHERE = 3, np.zeros((0, 2))
MIN_REWARD_DISTANCE = 35.0  # cm

# With these settings of `Rat`, a cell's mean rate depends on the place alone.
NO_NUISANCES = dict.fromkeys(
    (
        "speed_tuning",
        "heading_tuning",
        "drift",
        "turnover",
        "interneurons",
        "ripples",
        "sway",
        "theta",
    ),
    0,
)

Duration = Annotated[float, Field(ge=30, le=86_400)]
Coverage = Annotated[float, Field(ge=0.05, le=1)]


class Rat(Firing, Imaging, laps.Laps):
    """The settings of one synthetic recording. `Firing` and `Imaging` have those of the signals."""

    cells: int = Field(default=20, ge=1, le=10_000)
    """The number of cells."""
    interneurons: int = Field(default=1, ge=0)
    """How many of the cells are interneurons: the last ones, but never the first."""
    interneuron_rate: float = Field(default=30.0, gt=0, le=500)
    """Each interneuron's rate, in Hz."""
    grid_share: float = Field(default=0.5, ge=0, le=1)
    """The share of the other cells that are grid cells. The rest are place cells."""
    pre_duration: Duration = 1300.0
    """Seconds of foraging before learning."""
    post_duration: Duration = 1500.0
    """Seconds of goal runs after learning."""
    pre_coverage: Coverage = 1.0
    """The share of the arena to which the rat wanders before learning."""
    post_coverage: Coverage = 1.0
    """The share of the arena to which it wanders after learning."""
    pull: float = Field(default=0.3, ge=0, le=1)
    """The share of the way to a reward that fields move, at most."""
    gain: float = Field(default=1.0, gt=0, le=100)
    """The rates after learning over those before."""
    drift: float = Field(default=4.0, ge=0, le=150)
    """How far fields move at random between the epochs: the root mean square, in cm."""
    turnover: float = Field(default=0.1, ge=0, le=1)
    """The share of cells with fields in one epoch only."""
    remapping: float = Field(default=0.0, ge=0, le=1)
    """The share of cells with new, unrelated fields."""
    sway: float = Field(default=1.0, ge=0, le=5)
    """The standard deviation of the head's place at rest, in cm."""
    lost_tracking: float = Field(default=0.02, ge=0, le=0.9)
    """The share of frames without a position."""
    lost_at_wells: float = Field(default=0.0, ge=0, le=1)
    """The share of visits to a reward that are not tracked."""


class Simulated(NamedTuple):
    """A synthetic recording, with its truth."""

    rewards: list[Point]
    epochs: dict[str, Recording]  # "pre" and "post"
    truth: dict[str, dict[str, Cell]]  # by epoch and cell id
    arena: Arena
    earlier_rewards: list[Point]  # pre's, where the reward moved


def _rewards(rng: np.random.Generator) -> Floats:
    while True:
        sites = np.rint(rng.uniform(-55, 55, (REWARDS, 2)))
        if np.linalg.norm(sites, axis=1).max() <= 55 and pdist(sites).min() >= MIN_REWARD_DISTANCE:
            return np.asarray(path.RADIUS + sites)


def _population(rat: Rat, rng: np.random.Generator, orientations: Floats) -> list[Cell]:
    principal = max(1, rat.cells - rat.interneurons)
    grids = 0 if rat.track else round(rat.grid_share * principal)
    place_cell = partial(laps.track_cell, laps=rat) if rat.track else cells.place_cell
    return [
        *(cells.grid_cell(rng, orientations) for _ in range(grids)),
        *(place_cell(rng) for _ in range(principal - grids)),
        *(cells.interneuron(rat.interneuron_rate) for _ in range(rat.cells - principal)),
    ]


def _before_and_after(
    rat: Rat,
    rng: np.random.Generator,
    population: list[Cell],
    rewards: Floats,
    orientations: Floats,
) -> tuple[list[Cell], list[Cell]]:
    """All but the pull treats the two epochs alike, so that on average neither gains by it."""
    drifting, turning, remapping = rng.spawn(3)
    others = iter(_population(rat, remapping, orientations))
    before, after = [], []
    for cell, drift in zip(population, cells.drifts(drifting, population, rat.drift), strict=True):
        early = cell.shifted(-drift / 2)
        other = next(others)
        late = other if remapping.random() < rat.remapping else cell.shifted(drift / 2)
        late = late.after_learning(rewards, rat.pull, rat.gain)
        fate = turning.random()
        before.append(early.without_fields() if fate < rat.turnover / 2 else early)
        after.append(late.without_fields() if fate > 1 - rat.turnover / 2 else late)
    return before, after


def simulate(rat: Rat, seed: int | Sequence[int]) -> Simulated:
    """Return the two epochs, with their rewards and their true fields.

    Rewards, cells and each epoch have their own random streams, so `pull` changes nothing else.
    """
    layout, anatomy, *streams, changes, habits, indicator = np.random.default_rng(seed).spawn(7)
    earlier, rewards = laps.reward_sites(layout, rat) if rat.track else (NOWHERE, _rewards(layout))
    wells = [complex(*site) for site in rewards - path.RADIUS]
    orientations = layout.uniform(0, np.pi / 3, len(cells.SPACINGS))
    population = _population(rat, anatomy, orientations)
    before, after = _before_and_after(rat, changes, population, rewards, orientations)
    if rat.moved_reward:  # the first epoch's fields had been drawn to its own reward
        before = [cell.after_learning(earlier, rat.pull, 1) for cell in before]
    tunings = [MovementTuning.drawn(habits, rat) for _ in population]
    decays = cell_decays(indicator, rat.cells, rat)
    ids = [str(number + 1) for number in range(rat.cells)]

    now, then = ([(x, y) for x, y in sites.tolist()] for sites in (rewards, earlier))
    result = Simulated(now, {}, {}, rat.track_arena if rat.track else CHEESEBOARD, then)
    plans = (
        ("pre", path.foraging, rat.pre_coverage, rat.pre_duration, before),
        ("post", path.goal_runs, rat.post_coverage, rat.post_duration, after),
    )
    for (epoch, behaviour, coverage, duration, own), stream in zip(plans, streams, strict=True):
        moving, camera, firing, microscope = stream.spawn(4)
        baited = rewards if epoch == "post" else earlier
        if rat.track:
            run = laps.run_laps(moving, rat, baited, duration, rat.sway)
        else:
            run = path.run(moving, behaviour(moving, wells, coverage), duration, rat.sway)
        feeding = run.near(baited)
        spikes = fire(firing, own, tunings, run, feeding, rat)
        seen = path.tracked(camera, run.position, rat.lost_tracking, feeding, rat.lost_at_wells)
        seen = laps.along_track(seen, rat) if rat.track else seen
        trains = dict(zip(ids, spikes, strict=True))
        recording = Recording(f"simulated {epoch}", run.time, seen, trains)
        if rat.calcium:
            noise = rat.imaging_noise * (rat.post_noise if epoch == "post" else 1)
            recording = imaged(microscope, recording, run, decays, noise, rat)
        result.epochs[epoch] = recording
        result.truth[epoch] = dict(zip(ids, own, strict=True))
    return result
