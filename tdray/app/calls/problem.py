"""The arguments that `learn` and `predict` share, checked as a job's keys are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field
from scipy import sparse

from tdray.app.validation import validate_arguments
from tdray.core.arrays import Ints, Matrix
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import as_list
from tdray.experiments.sections import AnyFeatures, AnyTask
from tdray.tasks import chain
from tdray.tasks.arena import Arena
from tdray.tasks.base import Process, Task, TaskSettings
from tdray.tasks.user_chain import checked_chain
from tdray.td.grid import TD_TYPES, Seeds, TDGrid, TDSetting
from tdray.td.schedule import recorded_updates

Section: TypeAlias = Mapping[str, Any]
MAX_NUMBERS = 1_000_000_000  # in the arrays of an answer


class Chain(chain.Chain):
    """A Markov chain with a reward in each state, as a task for `learn` and `predict`.

    Args:
        transitions: [state, next state], dense or sparse. Each row sums to 1.
        rewards: [state]: the reward of a step from that state.
        start: [state]: where episodes start. By default, anywhere with equal chance.

    Raises:
        InputError: An array has the wrong shape, or holds no probabilities.
    """

    def __init__(
        self, transitions: Matrix, rewards: ArrayLike, start: ArrayLike | None = None
    ) -> None:
        given = {"transitions": transitions, "rewards": rewards, "start": start}
        arrays = {name: array for name, array in given.items() if array is not None}
        super().__init__(**vars(checked_chain(_named(arrays, "Chain").arrays(), "Chain")))
        self._latest: chain.ChainProcess | None = None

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
    record: (
        Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1), BeforeValidator(as_list)]
        | None
    ) = None


class Problem(NamedTuple):
    """The checked arguments of a call."""

    task: Task
    features: Matrix  # [state, feature]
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
        given = keywords | {"features": features, "task": None if isinstance(task, Task) else task}
        checked = validate_arguments(_Arguments, given, caller)
        if checked.task is None and checked.arena is not None:
            raise InputError(f"{caller}: a Chain has states of its own, and takes no arena")
        built = task if isinstance(task, Task) else checked.task.build(checked.arena)  # type: ignore[union-attr]
        matrix = checked.features.matrix(built.states)

        last = max(dict(checked)["updates"])
        record = recorded_updates(last) if checked.record is None else checked.record
        if max(record) > last:
            raise InputError(f"{caller}: record: {max(record):,} is past the last update, {last:,}")
        learners = checked.size() * len(checked.seeds)
        if learners * (2 * len(record) + sum(matrix.shape)) > MAX_NUMBERS:
            raise InputError(
                f"{caller}: the answer for {learners:,} learners would hold over {MAX_NUMBERS:,} "
                "numbers; run them as a job"
            )
        points = checked.points(checked.task or TaskSettings)
        built.check(max(point.episode_length for point in points))
        return cls(built, matrix, points, checked.seeds, np.array(record))

    @property
    def settings(self) -> np.recarray[Any, Any]:
        """Return a row for each learner, with a column for each `[td]` key."""
        columns = [(name, object if kind is str else kind) for name, kind in TD_TYPES.items()]
        return np.array(self.points, columns).view(np.recarray)

    def processes(self) -> list[Process]:
        """Return the task at each episode length."""
        lengths = sorted({point.episode_length for point in self.points})
        return [self.task.process(length) for length in lengths]
