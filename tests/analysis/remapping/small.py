"""Small synthetic recordings, as pairs of epochs and as jobs."""

from dataclasses import replace
from functools import cache

import numpy as np

from tdray.analysis.remapping.controlled import Case
from tdray.analysis.remapping.pair import Pair
from tdray.analysis.remapping.settings import Controls, Learning
from tdray.recordings.frames import clean
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import NO_NUISANCES, Rat, simulate
from tdray.tasks.arena import Arena

ARENA = Arena(x=(0, 150), y=(0, 150), bin=7.5, shape="circle")
MAPS = MapSettings(sigma=5)
LEARNING = Learning(episode_length=60, updates=60)
CONTROLS = Controls(draws=19)


@cache
def rat(seed=0, **settings):
    small = {"cells": 6, "pre_duration": 400, "post_duration": 400}
    return simulate(Rat(**NO_NUISANCES | small | settings), seed)


def epochs(seed=0, **settings):
    return {
        name: clean(each, ARENA.geometry, MAPS)
        for name, each in rat(seed, **settings).epochs.items()
    }


def with_counts(frames, counts, unit=None):
    return replace(frames, counts=counts, unit=unit, cells=tuple(map(str, range(counts.shape[1]))))


def case(frames=None, seed=0, **settings):
    pair = Pair(frames or epochs(seed, **settings), rat(seed).rewards, CONTROLS)
    return Case(pair, LEARNING, CONTROLS)


def fired(epochs, rate, seed=None, burst=1):
    """Cells that fire at `rate(x, y)` [frame, cell] in both epochs, in bursts or without noise."""
    random, result = np.random.default_rng(seed), {}
    for name, frames in epochs.items():
        mean = rate(*frames.position_at(frames.time).T) * frames.duration[:, None]
        counts = mean if seed is None else burst * random.poisson(mean / burst)
        result[name] = with_counts(frames, counts)
    return result


def section(name, animal=None, seed=0, **changes):
    """A `[[recording]]` of arrays. `changes` map an epoch to a function of its `Recording`."""
    simulated, files = rat(seed), {}
    for epoch, recording in simulated.epochs.items():
        recording = changes.get(epoch, lambda same: same)(recording)
        x, y = recording.position.T
        spikes = {
            "time": np.concatenate(list(recording.spikes.values())),
            "cell": np.repeat(list(recording.spikes), list(map(len, recording.spikes.values()))),
        }
        files[epoch] = {"position": {"time": recording.time, "x": x, "y": y}, "spikes": spikes}
    return {"name": name, "animal": animal, "rewards": simulated.rewards, **files}


def job(*recordings, **keys):
    return {
        "kind": "compare",
        "arena": ARENA.model_dump(),
        "maps": {"sigma": MAPS.sigma},
        "recording": list(recordings),
        "td": {"episode_length": 30, "updates": 20},
        "compare": {"draws": 19, "secondary_draws": 19, "shams": 2},
        **keys,
    }
