"""Arenas that are not open fields, and made-up paths through them."""

import numpy as np

from tdray.recordings.behaviour import recorded_chain
from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import map_sums, valid_bins
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena
from tdray.tasks.states import States
from tests.recordings.builders import recording

LINE = Arena(shape="track", length=180)
BELT = Arena(shape="track", length=180, loop=True)
W_NODES = [[75, 120], [75, 47], [109, 47], [109, 120], [142, 47], [143, 120]]
W_MAZE = Arena(shape="track", nodes=W_NODES, edges=[[0, 1], [1, 2], [2, 3], [2, 4], [4, 5]])
DIVIDED = Arena(x=(0, 90), y=(0, 90), walls=[[[45, 0], [45, 60]]])
FRAME = 0.04


def through(corners, speed=25):
    """The times and points of a run in straight lines through the `corners`."""
    corners = np.array(corners, float).reshape(len(corners), -1)
    done = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]
    time = np.arange(0, done[-1] / speed, FRAME)
    return time, np.column_stack([np.interp(speed * time, done, axis) for axis in corners.T])


def cleaned(arena, time, points, **spikes):
    return clean(recording(time, points, **spikes), arena.geometry, MapSettings())


def maps_of(frames):
    """[bin, cell], NaN where not valid."""
    sums = map_sums(frames)
    rates, valid = np.full(sums.spikes.shape, np.nan), sums.valid(frames)
    rates[valid] = sums.rates(valid)
    return rates


def chain_of(frames):
    states = States.of(frames.geometry, valid_bins(frames))
    return states, recorded_chain(frames, states)
