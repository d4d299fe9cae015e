"""Whether a shortcut, a transition table or stepping in lockstep, gives what `env.step` gives."""

import pickle
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from scipy import special

from tdray.core.arrays import Floats, Ints
from tdray.tasks.base import Episodes
from tdray.tasks.gymnasium.recipe import layers_of
from tdray.tasks.gymnasium.table import TransitionTable, read_start, read_table

# By exact type, since a subclass may do anything.
HARMLESS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)
TOY_TEXT = (FrozenLakeEnv, TaxiEnv, CliffWalkingEnv)
MAX_TRIAL_STEPS = 200_000
TRIAL_RESETS = 8
FALSE_ALARM = 1e-6  # the chance that the episodes of a true table contradict it
_GYMNASIUM = Path(gymnasium.__file__).parent


def _is_stock(member: Any) -> bool:
    code = getattr(member, "__code__", None)
    return code is not None and Path(code.co_filename).is_relative_to(_GYMNASIUM)


def _is_bare(env: Any) -> bool:
    return all(type(layer) in HARMLESS for layer in layers_of(env)[:-1])


def is_unchanged(env: Any) -> bool:
    """Whether every method is Gymnasium's own, and no wrapper can change a step."""
    inner = env.unwrapped
    kinds = [kind for kind in type(inner).__mro__ if issubclass(kind, gymnasium.Env)]
    members = [member for owner in (inner, *kinds) for member in vars(owner).values()]
    methods = [member for member in members if isinstance(member, FunctionType)]
    return _is_bare(env) and all(map(_is_stock, [inner.step, inner.reset, *methods]))


def _overrides(inner: Any, name: str) -> bool:
    """Whether this method has taken the place of another, for which the table was written."""
    kinds = type(inner).__mro__
    owners = [kind for kind in kinds if kind is not gymnasium.Env and name in vars(kind)]
    patched = any(kind in TOY_TEXT and not _is_stock(vars(kind)[name]) for kind in owners)
    return patched or name in vars(inner) or len(owners) > 1


def table_of(env: Any) -> tuple[TransitionTable | None, Floats | None]:
    """The transition table and the distribution of first states, as far as they can hold."""
    inner = env.unwrapped
    if (
        not _is_bare(env)
        or not isinstance(env.observation_space, spaces.Discrete)
        or getattr(inner, "fickle_passenger", False)  # this Taxi departs from its table
    ):
        return None, None
    table, own_reset = read_table(env, getattr(inner, "P", None)), _overrides(inner, "reset")
    if table is None:
        return None, None
    if not is_unchanged(env):
        for seed in range(TRIAL_RESETS):
            env.reset(seed=seed)
            if not same_tables(table, read_table(env, inner.P)):
                return None, None
    if _overrides(inner, "step"):
        # A reset of its own could draw something that the steps depend on.
        measurable = isinstance(inner, TOY_TEXT) and not own_reset
        measured = read_table(env, _measure(inner)) if measurable else None
        table = measured if measured and same_tables(table, read_table(env, inner.P)) else None
    return table, None if table is None or own_reset else read_start(env)


def same_tables(one: TransitionTable | None, other: TransitionTable | None) -> bool:
    """Whether two tables are equal, or both absent."""
    if one is None or other is None:
        return one is other
    return all(map(np.array_equal, one, other))


class _OneDraw:
    """In place of a generator, for a step that may ask for one uniform number."""

    def __init__(self, number: float) -> None:
        self.random = [number].pop


def _measure(inner: Any) -> dict[int, dict[int, list[Any]]] | None:
    """The table of a toy text subclass's own `step`, from every state, action and draw.

    None unless `step` depends on those three alone, and changes nothing but the state.
    """

    def memory() -> bytes:
        changing = ("s", "lastaction", "_np_random", "P", "spec")
        return pickle.dumps({k: value for k, value in vars(inner).items() if k not in changing})

    def outcome(state: int, action: int, draw: float) -> tuple[int, float, bool]:
        inner.s, inner._np_random = state, _OneDraw(draw)
        vars(inner).pop("lastaction", None)  # a step that reads it then fails
        seen, reward, terminated, truncated, _ = inner.step(action)
        if truncated or not (terminated or seen == inner.s) or memory() != before:
            raise ValueError("the step depends on more than the state")
        return seen, reward, terminated

    table: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    trials = 0
    try:
        before = memory()
        for state, actions in inner.P.items():
            # The draws at which any action's outcome changes, since `step` may swap actions.
            edges = [np.cumsum([chance for chance, *_ in each]) for each in actions.values()]
            spans = [(a, b) for a, b in pairwise(np.unique(np.r_[0, *edges])) if b - a > 1e-12]
            if (trials := trials + 3 * len(spans) * len(actions)) > MAX_TRIAL_STEPS:
                return None
            for action in actions:
                for low, high in spans:
                    draws = (low + 1e-13, (low + high) / 2, high - 1e-13)
                    (only,) = {outcome(state, action, draw) for draw in draws}
                    table[state][action].append((high - low, *only))
    except Exception:  # also whatever `step` raises on missing its generator or its last action
        return None
    return table


def _unlikely(counts: Ints, trials: Ints, chances: Floats) -> bool:
    """Whether any of these binomial counts lies too far out, on either side."""
    chances = np.minimum(chances, 1)
    below, above = special.bdtr(counts, trials, chances), special.bdtrc(counts - 1, trials, chances)
    return bool(2 * len(counts) * np.minimum(below, above).min() < FALSE_ALARM)


class Audit:
    """Counts of real episodes, which may contradict a table or a distribution of first states."""

    def __init__(self, state_count: int, steps: int) -> None:
        """An episode that does not terminate should have `steps` steps."""
        self._steps, self._cut_short = steps, False
        self._taken: Counter[tuple[int, int, float]] = Counter()
        self._visits, self._starts = np.zeros((2, state_count), int)

    def add(self, episodes: Episodes) -> None:
        """Count the steps and the starts of these episodes."""
        states, rewards, live = episodes
        count, lengths = len(self._visits), live.sum(axis=1)
        parts = (states[:, :-1], states[:, 1:], rewards)
        self._taken.update(zip(*(part[live].tolist() for part in parts), strict=True))
        self._visits += np.bincount(states[:, :-1][live], minlength=count)
        self._starts += np.bincount(states[:, 0], minlength=count)
        last = states[np.arange(len(states)), lengths]
        self._cut_short |= bool(((lengths < self._steps) & (last < count)).any())

    def allows_table(self, table: TransitionTable) -> bool:
        """Whether each step is in `table`, `under` the policy, and about as often as it says."""
        listed: dict[tuple[int, int, float], float] = defaultdict(float)
        rows = zip(table.state, table.target, table.reward, table.chance, strict=True)
        for state, target, reward, chance in rows:
            listed[state, target, reward] += chance
        counts = np.array([self._taken[step] for step in listed])
        trials = self._visits[[state for state, _, _ in listed]]
        chances = np.array(list(listed.values()))
        return self._taken.keys() <= listed.keys() and not _unlikely(counts, trials, chances)

    def allows_start(self, start: Floats) -> bool:
        """Whether episodes begin as `start` says, and are truncated by the time limit alone."""
        trials = np.full(len(start), self._starts.sum())
        return not self._cut_short and not _unlikely(self._starts, trials, start)
