"""The control whose rewards lie elsewhere, while the animal moves as before."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from tdray.core.arrays import Ints
from tdray.experiments.evolve.evolution import Evolution
from tdray.features.fields import bounds
from tdray.tasks.base import Process
from tdray.tasks.chain import Chain, ChainProcess
from tdray.tasks.phases import following
from tdray.tasks.states import States

DRAWS = 64


def shifted_states(states: States, seed: int) -> States:
    """Return the states with all rewards moved by one random offset, wrapping at the edges.

    The offset is one of the quarter that keep them furthest from every real reward.
    """
    assert states.reward_sites is not None
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
    if states.in_arena.dimensions == 1:  # along the track, with its edges laid end to end
        chosen: Ints = states.nearest(states.reward_sites) + rng.integers(
            len(states), size=(DRAWS, 1)
        )
    else:
        low, high = bounds(states)
        offsets = rng.random((DRAWS, 1, len(low))) * (high - low)
        moved = low + (states.reward_sites - low + offsets) % (high - low)
        chosen = states.nearest(moved.reshape(-1, 2)).reshape(DRAWS, -1)
    sites = states.coordinates[chosen % len(states)]
    clearance = states.reward_distance(sites).min(axis=1)
    return replace(states, reward_sites=sites[np.argmax(clearance >= np.quantile(clearance, 0.75))])


@lru_cache(maxsize=4)
def _shifted(process: Process, seed: int) -> Process:
    assert isinstance(process, ChainProcess)
    chain = Chain.in_arena(shifted_states(process.states, seed), process.chain.transitions)
    shifted = replace(chain, start=process.chain.start).process(process.episode_length)
    if process.follows is None:
        return shifted
    earlier, updates = process.follows
    return following(_shifted(earlier, seed), shifted, updates)


def process_of(evolution: Evolution, process: Process) -> Process:
    """Return the task that an evolution learns."""
    return _shifted(process, evolution.seed) if evolution.control == "shifted_rewards" else process
