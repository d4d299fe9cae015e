"""The control whose rewards lie elsewhere, while the animal moves as before."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from tdray.experiments.evolve.evolution import Evolution
from tdray.features.fields import bounds
from tdray.tasks.base import Process
from tdray.tasks.chain import Chain, ChainProcess
from tdray.tasks.states import States

DRAWS = 64


def shifted_states(states: States, seed: int) -> States:
    """Return the states with all rewards moved by one random offset, wrapping at the walls.

    The offset is one of the quarter that keep them furthest from every real reward.
    """
    assert states.reward_sites is not None
    low, high = bounds(states)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
    offsets = rng.random((DRAWS, 1, len(low))) * (high - low)
    moved = low + (states.reward_sites - low + offsets) % (high - low)
    sites = states.coordinates[states.nearest(moved.reshape(-1, 2))].reshape(moved.shape)
    clearance = states.reward_distance(sites).min(axis=1)
    return replace(states, reward_sites=sites[np.argmax(clearance >= np.quantile(clearance, 0.75))])


@lru_cache(maxsize=4)
def _shifted(process: Process, seed: int) -> Process:
    assert isinstance(process, ChainProcess)
    chain = Chain.in_arena(shifted_states(process.states, seed), process.chain.transitions)
    return replace(chain, start=process.chain.start).process(process.episode_length)


def process_of(evolution: Evolution, process: Process) -> Process:
    """Return the task that an evolution learns."""
    return _shifted(process, evolution.seed) if evolution.control == "shifted_rewards" else process
