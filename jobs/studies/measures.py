"""How often do the measures of cells say yes, when they should and when they should not?

    python jobs/studies/measures.py tuning       # the shift test, on cells with no tuning to place
    python jobs/studies/measures.py approach     # the test of whether fields approach the rewards

All recordings are synthetic. The method was developed on seeds below 1,000.
"""

import argparse
from dataclasses import replace

import numpy as np

from tdray.analysis.cells.approach import approach
from tdray.analysis.cells.information import shift_test
from tdray.analysis.cells.measures import Change, Measured
from tdray.analysis.cells.settings import MeasureSettings
from tdray.analysis.samples import ALPHA
from tdray.cluster.environment import one_thread
from tdray.recordings.frames import clean
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import NO_NUISANCES, Rat, simulate

STILL = NO_NUISANCES | {"pull": 0}
FALLING, RISING = ({"speed_tuning": 0.9, "falling_share": share} for share in (1, 0))
RATS = {
    "no change": STILL,
    "drift, by module": STILL | {"drift": 8},
    "half of the cells remap": STILL | {"remapping": 0.5},
    "less coverage": STILL | {"post_coverage": 0.4},
    "rate falls with speed": STILL | FALLING,
    "rate rises with speed": STILL | RISING,
    "track, rate falls with speed": STILL | FALLING | {"track": "line"},
    "belt, rate rises with speed": STILL | RISING | {"track": "belt"},
    "corridor, spikes 0.2 s late": STILL | {"track": "corridor", "lag": 0.2},
    "pull 0.3, every default nuisance": {},
    "pull 0.3 on a belt, every default nuisance": {"track": "belt"},
}


def bursty_trains(random, duration, cells):
    """Bursts at random times, at rates of 0.02 to 2 a second that wander over a minute or so."""
    for _ in range(cells):
        seconds = np.arange(duration)
        level = np.exp(np.interp(seconds, seconds[::30], random.normal(0, 0.7, len(seconds[::30]))))
        starts = np.repeat(seconds, random.poisson(level * 10 ** random.uniform(-1.7, 0.3)))
        sizes = random.geometric(0.25, len(starts))
        times = np.repeat(starts + random.random(len(starts)), sizes)
        yield np.sort(times + random.exponential(0.02, len(times)))


def false_tuning(seed, track=None, cells=200, duration=900):
    """Return the share of untuned bursty cells that the shift test flags, on goal runs or laps."""
    rat = simulate(Rat(cells=1, pre_duration=30, post_duration=duration, track=track), seed)
    trains = bursty_trains(np.random.default_rng(seed), duration, cells)
    epoch = replace(rat.epochs["post"], spikes={str(n): each for n, each in enumerate(trains)})
    frames = clean(epoch, rat.arena.geometry, MapSettings())
    return np.mean(shift_test(frames, MeasureSettings().shifts).p_value <= ALPHA)


def approaches(rat, seed):
    """Return the net approach and the two p-values, with time running forward and backward."""
    simulated = simulate(Rat(**rat | {"cells": 40}), seed)
    geometry, rewards = simulated.arena.geometry, np.array(simulated.rewards)
    epochs = (clean(each, geometry, MapSettings()) for each in simulated.epochs.values())
    change = Change(*(Measured(frames, MeasureSettings(shifts=100)) for frames in epochs))
    moves, sites = change.moves(), geometry.centres[change.well_sampled]
    backward = moves._replace(points=moves.points[::-1], bins=moves.bins[::-1])
    found = (approach(geometry, way, rewards, sites) for way in (moves, backward))
    return [(each.net, each.exchange_p_value, each.p_value) for each in found]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["tuning", "approach"])
    parser.add_argument("--count", type=int, default=40, help="recordings of each kind")
    parser.add_argument("--first-seed", type=int, default=1000)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.count)
    with one_thread():
        for track in (None, "line", "belt") if given.study == "tuning" else ():
            shares = [false_tuning(seed, track) for seed in seeds]
            print(f"{track or 'open field'}: {np.mean(shares):.1%} of {200 * len(shares):,} cells")
        for name, rat in RATS.items() if given.study == "approach" else ():
            found = np.array([approaches(rat, seed) for seed in seeds])
            exchange, both = (found[..., 1:] <= ALPHA).mean(axis=0).T
            print(
                f"{name}: {found[:, 0, 0].mean():+.2f} cm; p <= {ALPHA} in {both[0]:.0%}, and in "
                f"{both[1]:.0%} backward; exchanges alone: {exchange[0]:.0%} and {exchange[1]:.0%}",
                flush=True,
            )
