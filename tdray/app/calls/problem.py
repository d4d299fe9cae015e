"""The arguments that `learn` and `predict` share, checked as a job's keys are."""

import warnings
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, InstanceOf
from scipy import sparse

from tdray.app.validation import validate_arguments
from tdray.core.arrays import Floats, Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import Input, finite
from tdray.core.settings import Settings
from tdray.experiments.sections import AnyFeatures, AnyTask, Record, recorded
from tdray.experiments.task.phases import PhaseSettings, filled_in, over_phases
from tdray.features.base import check_weights
from tdray.tasks import chain
from tdray.tasks.arena import Arena
from tdray.tasks.base import Process, Task, TaskSettings
from tdray.tasks.user_chain import checked_chain
from tdray.td.grid import MAX_UPDATES, TD_TYPES, Seeds, TDGrid, TDSetting
from tdray.td.schedule import recorded_updates
from tdray.theory.span import dense

Section: TypeAlias = Mapping[str, Any]
MAX_NUMBERS = 1_000_000_000  # in the arrays of an answer


class Chain(chain.Chain):
    """A Markov chain with rewards, as a task for `learn` and `predict`. It cannot be changed.

    Args:
        transitions: [state, next state], dense or sparse. Each row sums to 1.
        rewards: [state]: the reward of a step from that state; or [state, next state].
        start: [state]: where episodes start. By default, in any live state with equal chance.
        terminal: [state]: where episodes end. An absorbing state without reward is terminal too.
        reward_sd: Of Gaussian noise on each reward: one number, or one for each state or move.

    Raises:
        InputError: An array has the wrong shape, or holds no probabilities.
    """

    def __init__(
        self,
        transitions: Matrix,
        rewards: Matrix,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        reward_sd: ArrayLike | None = None,
    ) -> None:
        given = {"transitions": transitions, "rewards": rewards, "start": start}
        given |= {"terminal": terminal, "reward_sd": reward_sd}
        arrays = {name: array for name, array in given.items() if array is not None}
        super().__init__(**vars(checked_chain(_named(arrays, "Chain").arrays(), "Chain")))
        self._latest: chain.ChainProcess | None = None
        for part in (*vars(self).values(), *vars(self.transitions).values()):
            if isinstance(part, np.ndarray):  # each is a copy
                part.flags.writeable = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) and not name.startswith("_"):
            raise AttributeError(f"a Chain cannot be changed; make a new one with other {name}")
        super().__setattr__(name, value)

    def process(self, episode_length: int) -> chain.ChainProcess:
        """Return the chain at this length, and keep it: it costs more than small learners do."""
        if self._latest is None or self._latest.episode_length != episode_length:
            self._latest = super().process(episode_length)
        return self._latest


def _named(arrays: Any, name: str) -> Input:
    given = Input(arrays, Path(), name)
    given.name = name
    return given


class _Arguments(TDGrid):
    task: AnyTask | None = None
    features: AnyFeatures
    arena: Arena | None = None
    seeds: Seeds = [0]
    record: Record | None = None
    phases: list[PhaseSettings] = []


class _ChainPhase(Settings):
    updates: int = Field(ge=1, le=MAX_UPDATES)
    task: InstanceOf[chain.Chain]


class _ChainArguments(_Arguments):
    phases: list[_ChainPhase] = []  # type: ignore[assignment]


class Problem(NamedTuple):
    """The checked arguments of a call."""

    task: Task
    features: Matrix  # [state, feature]
    start: Floats  # [feature]: the section's initial weights
    points: list[TDSetting]  # one for each learner
    seeds: list[int]
    record: Ints  # in the order given

    @classmethod
    def of(
        cls, caller: str, task: Chain | Section, features: Matrix | Section, **keywords: Any
    ) -> Self:
        """Return the problem, or raise an InputError that names the `caller` and the argument."""
        if not isinstance(task, Task | Mapping):
            raise InputError(f"{caller}: task should be a tdray.Chain, or a dict like [task]")
        if not isinstance(features, Mapping):
            matrix = features if sparse.issparse(features) else {"matrix": features}
            features = {"type": "matrix", "file": _named(matrix, "features")}
        given, own = keywords | {"features": features}, isinstance(task, Task)
        if not own:
            given |= {"task": task, "phases": filled_in(task, keywords.get("phases"))}
        checked = validate_arguments(_ChainArguments if own else _Arguments, given, caller)
        for key in {*TD_TYPES, "seeds"} & keywords.keys():
            if np.ndim(keywords[key]) and len(getattr(checked, key)) < np.size(keywords[key]):
                raise InputError(f"{caller}: {key}: a value is given twice")
        if own and checked.arena is not None:
            raise InputError(f"{caller}: a Chain has states of its own, and takes no arena")
        if len(checked.features.variants()) > 1:
            raise InputError(
                f"{caller}: features: only a job takes lists; give one value of each key"
            )
        tasks: list[Any] = [checked.task or task, *(phase.task for phase in checked.phases)]
        first, *others = tasks if own else (each.build(checked.arena) for each in tasks)
        learners = checked.size() * len(checked.seeds)
        _check_answer(caller, learners, 2 * len(first.states))
        later = [(each, phase.updates) for each, phase in zip(others, checked.phases, strict=True)]
        whole, points = over_phases(first, later, checked.points(checked.task or TaskSettings))
        matrix = checked.features.build(whole)
        last = max(point.updates for point in points)
        if checked.record is None:
            ends = last - np.cumsum([0, *(updates for _, updates in reversed(later))])
            spans = pairwise([0, *ends[::-1].tolist()])
            record = np.unique(np.concatenate([a + recorded_updates(b - a) for a, b in spans]))
        else:
            record = np.array(recorded(checked.record, last))
        _check_answer(caller, learners, 2 * len(record) + sum(matrix.shape))
        start = checked.features.start(matrix.shape[1])
        return cls(whole, matrix, start, points, checked.seeds, record)

    @property
    def settings(self) -> np.recarray[Any, Any]:
        """Return a row for each learner, with a column for each `[td]` key."""
        columns = [(name, object if kind is str else kind) for name, kind in TD_TYPES.items()]
        return np.array(self.points, columns).view(np.recarray)

    def processes(self) -> list[Process]:
        """Return the task at each episode length."""
        lengths = sorted({point.episode_length for point in self.points})
        processes = [self.task.process(length) for length in lengths]
        for remark in filter(None, (process.remark for process in processes)):
            warnings.warn(remark, stacklevel=3)
        return processes

    def starts(self, caller: str, weights: ArrayLike | None, shape: tuple[int, ...]) -> Floats:
        """Return the first weights, whose axes before that of the features have the `shape`."""
        given = self.start
        if weights is not None:
            given = _named({"weights": weights}, f"{caller}: weights").arrays()["weights"]
            # A learner whose weights are all NaN has diverged in an earlier call, and stays so.
            diverged = np.ndim(given) > 1 and bool(shape)
            given = finite(dense(given), f"{caller}: weights", allow_nan=diverged)
            if diverged and (np.isnan(given).any(axis=-1) != np.isnan(given).all(axis=-1)).any():
                raise InputError(f"{caller}: weights: only some of a learner's are NaN")
            check_weights(given, f"{caller}: weights")
        shape = (*shape, len(self.start))
        try:
            return np.broadcast_to(given, shape)
        except ValueError as error:
            axes = ", ".join(["seed", "learner", "feature"][-len(shape) :])
            raise InputError(
                f"{caller}: weights should broadcast to [{axes}], {shape}, "
                f"and {given.shape} does not"
            ) from error


def _check_answer(caller: str, learners: int, numbers: int) -> None:
    if learners * numbers > MAX_NUMBERS:
        raise InputError(
            f"{caller}: the answer for {learners:,} learners would hold over {MAX_NUMBERS:,} "
            "numbers; run them as a job"
        )
