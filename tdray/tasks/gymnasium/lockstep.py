"""Many episodes of a classic control task at once, through Gymnasium's own equations."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from tdray.core.arrays import Bools, Floats, Ints
from tdray.tasks.base import Episodes
from tdray.tasks.gymnasium.bins import Binning
from tdray.tasks.gymnasium.episodes import Policy, reset_seeds
from tdray.tasks.gymnasium.trust import is_unchanged

# The next hidden states [variable, episode], observations [episode, axis], rewards, terminations.
Stepped: TypeAlias = tuple[Floats, Floats, Floats, Bools]
Step: TypeAlias = Callable[[Floats, Ints], Stepped]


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


def _acrobot(env: Any) -> Step:
    torques = np.array(env.AVAIL_TORQUE, float)

    def step(state: Floats, actions: Ints) -> Stepped:
        state = _advance(env, state, torques[actions])
        cosines, sines = np.cos(state[:2]), np.sin(state[:2])
        seen = np.array([cosines[0], sines[0], cosines[1], sines[1], *state[2:]], np.float32)
        terminated = -cosines[0] - np.cos(state[1] + state[0]) > 1
        return state, seen.T, terminated - 1.0, terminated

    return step


def _cart_pole(env: Any) -> Step:
    def step(state: Floats, actions: Ints) -> Stepped:
        carts: Any = CartPoleVectorEnv(len(actions), **env.spec.kwargs)
        carts.reset(seed=0)
        carts.state = state
        seen, rewards, terminated, _, _ = carts.step(actions)
        return carts.state, seen, rewards, terminated

    return step


LOCKSTEP: dict[object, Callable[[Any], Step]] = {  # by entry point
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": _acrobot,
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": _cart_pole,
}


def can_play_together(env: Any, entry_point: object) -> bool:
    """Whether `env` is one of these tasks as Gymnasium wrote it, without noise on the torque."""
    known = isinstance(entry_point, str) and entry_point in LOCKSTEP
    return known and is_unchanged(env) and not getattr(env.unwrapped, "torque_noise_max", 0)


def play_together(
    env: Any, binning: Binning, policy: Policy, draws: Floats, episodes: Episodes
) -> None:
    """Fill in `episodes` as stepping the unwrapped `env` would."""
    starts = [(env.reset(seed=seed)[0], env.state) for seed in reset_seeds(draws)]
    episodes.states[:, 0] = here = binning.states_of(np.array([seen for seen, _ in starts]))
    state: Floats = np.array([hidden for _, hidden in starts], float).T
    running, advance = np.arange(len(draws)), LOCKSTEP[env.spec.entry_point](env)
    for step in range(draws.shape[1] - 1):
        state, seen, rewards, over = advance(state, policy.choose(here, draws[running, step + 1]))
        episodes.live[running, step], episodes.rewards[running, step] = True, rewards
        running, state, here = running[~over], state[:, ~over], binning.states_of(seen[~over])
        if not len(running):
            break
        episodes.states[running, step + 1] = here
