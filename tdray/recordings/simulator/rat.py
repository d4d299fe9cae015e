"""One synthetic recording: foraging before learning, goal runs after."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.spatial.distance import pdist

from tdray.arrays import Floats
from tdray.recordings.recording import Recording
from tdray.recordings.simulator import path
from tdray.recordings.simulator.cells import SPACINGS, Cell, fire, grid_cell, place_cell
from tdray.settings import Settings
from tdray.tasks.arena import Arena, Point

CHEESEBOARD = Arena(x=(0, 2 * path.RADIUS), y=(0, 2 * path.RADIUS), bin=3, shape="circle")
REWARDS = 3
MIN_REWARD_DISTANCE = 35.0  # cm

Duration = Annotated[float, Field(ge=30, le=86_400)]
Coverage = Annotated[float, Field(ge=0.05, le=1)]


class Rat(Settings):
    cells: int = Field(default=20, ge=1, le=10_000)
    grid_share: float = Field(default=0.5, ge=0, le=1)  # the other cells are place cells
    pre_duration: Duration = 1300.0
    post_duration: Duration = 1500.0
    pre_coverage: Coverage = 1.0  # the share of the board to which it wanders
    post_coverage: Coverage = 1.0
    pull: float = Field(default=0.3, ge=0, le=1)
    gain: float = Field(default=1.0, gt=0, le=100)  # post's rates over pre's
    burstiness: float = Field(default=0.3, ge=0, le=20)  # further spikes in a burst, on average
    variability: float = Field(default=0.3, ge=0, le=2)  # the s.d. of the log of excitability
    lost_tracking: float = Field(default=0.02, ge=0, le=0.9)  # the share of frames


class Simulated(NamedTuple):
    rewards: list[Point]
    epochs: dict[str, Recording]  # "pre" and "post"
    truth: dict[str, dict[str, Cell]]  # by epoch and cell id


def _rewards(rng: np.random.Generator) -> Floats:
    while True:
        sites = np.rint(rng.uniform(-55, 55, (REWARDS, 2)))
        if np.linalg.norm(sites, axis=1).max() <= 55 and pdist(sites).min() >= MIN_REWARD_DISTANCE:
            return np.asarray(path.RADIUS + sites)


def simulate(rat: Rat, seed: int | Sequence[int]) -> Simulated:
    """Rewards, cells and each epoch have their own streams, so `pull` changes nothing else."""
    layout, anatomy, *streams = np.random.default_rng(seed).spawn(4)
    rewards = _rewards(layout)
    wells = [complex(*site) for site in rewards - path.RADIUS]
    orientations = layout.uniform(0, np.pi / 3, len(SPACINGS))
    grids = round(rat.grid_share * rat.cells)
    before = [
        grid_cell(anatomy, orientations) if number < grids else place_cell(anatomy)
        for number in range(rat.cells)
    ]
    after = [cell.after_learning(rewards, rat.pull, rat.gain) for cell in before]
    ids = [str(number + 1) for number in range(rat.cells)]

    result = Simulated([(x, y) for x, y in rewards.tolist()], {}, {})
    plans = (
        ("pre", path.foraging, rat.pre_coverage, rat.pre_duration, before),
        ("post", path.goal_runs, rat.post_coverage, rat.post_duration, after),
    )
    for (epoch, behaviour, coverage, duration, cells), stream in zip(plans, streams, strict=True):
        moving, camera, firing = stream.spawn(3)
        time, position = path.run(moving, behaviour(moving, wells, coverage), duration)
        spikes = fire(firing, cells, position, rat.burstiness, rat.variability)
        seen = path.track(camera, position, rat.lost_tracking)
        trains = dict(zip(ids, spikes, strict=True))
        result.epochs[epoch] = Recording(f"simulated {epoch}", time, seen, trains)
        result.truth[epoch] = dict(zip(ids, cells, strict=True))
    return result
