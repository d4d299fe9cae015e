"""Many episodes of Acrobot at once, through the environment's own equations of motion."""

from typing import Any

import numpy as np

from tdray.arrays import Floats
from tdray.tasks.base import Episodes
from tdray.tasks.gymnasium_bins import Binning
from tdray.tasks.gymnasium_episodes import Policy, reset_seeds


def _advance(env: Any, state: Floats, torque: Floats) -> Floats:
    """One Runge-Kutta step of `state` [angles and velocities, episode], rounded as Gymnasium's."""

    def slope(point: Floats) -> Floats:
        return np.array(env._dsdt([*point, torque])[:4])

    first = slope(state)
    second = slope(state + env.dt / 2 * first)
    third = slope(state + env.dt / 2 * second)
    fourth = slope(state + env.dt * third)
    ahead: Floats = state + env.dt / 6 * (first + 2 * second + 2 * third + fourth)
    angles = ahead[:2]
    while (outside := np.abs(angles) > np.pi).any():
        angles[outside] -= np.copysign(2 * np.pi, angles[outside])
    fastest = np.array([[env.MAX_VEL_1], [env.MAX_VEL_2]])
    ahead[2:] = np.clip(ahead[2:], -fastest, fastest)
    return ahead


def swing(env: Any, binning: Binning, policy: Policy, draws: Floats, episodes: Episodes) -> None:
    """Fill in `episodes` as stepping the unwrapped `env` would."""
    starts = [(env.reset(seed=seed)[0], env.state) for seed in reset_seeds(draws)]
    episodes.states[:, 0] = here = binning.states_of(np.array([seen for seen, _ in starts]))
    state = np.array([hidden for _, hidden in starts], float).T
    running, torques = np.arange(len(draws)), np.array(env.AVAIL_TORQUE, float)
    for step, explored in enumerate(policy.explore(draws[:, 1:].T)):
        random = explored[running]
        state = _advance(env, state, torques[np.where(random < 0, policy.greedy[here], random)])
        cosines, sines = np.cos(state[:2]), np.sin(state[:2])
        seen = np.array([cosines[0], sines[0], cosines[1], sines[1], *state[2:]], np.float32)
        going = -cosines[0] - np.cos(state[1] + state[0]) <= 1
        episodes.live[running, step] = True
        running, state, here = running[going], state[:, going], binning.states_of(seen.T[going])
        if not len(running):
            break
        episodes.states[running, step + 1] = here
        episodes.rewards[running, step] = -1
