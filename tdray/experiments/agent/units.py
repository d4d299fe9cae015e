"""An agent as a unit: its trials, some seconds' worth at a time, and then its rows."""

from typing import Any

import numpy as np

from tdray.agents.actor_critic import Agent, init
from tdray.agents.course import MEANS, Course, TrialHistory, unpacked
from tdray.agents.fields import Fields
from tdray.agents.frame import Frame, in_plane
from tdray.core.arrays import Floats
from tdray.core.settings import fingerprint
from tdray.experiments.agent.settings import AgentCondition
from tdray.experiments.agent.tables import LEDGER
from tdray.experiments.runner import CallError, Checkpoint, NamedArrays, Rounds, Unit
from tdray.tasks.arena import Arena

SEGMENT = 1e9  # steps x fields in one call if every trial ran out of time: about two seconds


def agent_unit(arena: Arena, condition: AgentCondition, seed: int) -> Unit:
    """Return the unit of one agent."""
    _, features, setting, course = condition
    key, total = fingerprint(condition.condition_id, seed), course.trials

    def rounds(checkpoint: Checkpoint) -> Rounds:
        fields = features.fields(arena, seed)
        agent, diverged_at = _restored(init(fields), checkpoint.state), 0
        longest = max(world.time_limit for world in course.worlds)
        segment = max(1, int(SEGMENT / (longest * len(agent.critic))))
        try:
            while (done := checkpoint.step) < total:
                last = min(done + segment, total)
                call = Course.run, course, agent, setting.rates, seed, done, last
                [(agent, history, diverged_at)] = yield [call]
                if diverged_at:  # not saved, so that a resumed run finds it again
                    break
                checkpoint.save(last, _learned(agent), **history._asdict())
            parts = [checkpoint.history()] * bool(checkpoint.step) + (
                [history._asdict()] if diverged_at else []
            )
            whole = TrialHistory(
                *(np.concatenate([p[k] for p in parts]) for k in TrialHistory._fields)
            )
            rows = _rows(Frame.of(arena), course, fields, whole, diverged_at)
        except CallError as error:
            rows = {"agents": {"status": "failed", "reason": str(error)}}
        rows["agents"] |= condition.columns() | {"seconds": checkpoint.seconds}
        return LEDGER.build(rows, agent_id=key, condition_id=condition.condition_id, seed=seed)

    return Unit(key, f"agent {key} (seed {seed})", rounds, total, total)


def _learned(agent: Agent) -> NamedArrays:
    return agent.change._asdict() | {"critic": agent.critic, "actor": agent.actor}


def _restored(agent: Agent, state: NamedArrays) -> Agent:
    if not state:
        return agent
    change = Fields(*(state[part] for part in Fields._fields))
    return Agent(agent.first, change, state["critic"], state["actor"])


def _xy(points: Floats) -> dict[str, Floats]:
    return dict(zip("xy", np.moveaxis(in_plane(points), -1, 0), strict=True))


def _rows(
    frame: Frame, course: Course, first: Fields, history: TrialHistory, diverged_at: int
) -> dict[str, dict[str, Any]]:
    """The columns of each table, as arrays that broadcast."""
    means, stored = course.means(history), course.stored[: len(history.snapshots), None]
    ends = course.block_ends[: len(means)]
    fields, critic, actor = unpacked(history.snapshots, first)
    population = frame.population(fields)
    trial, step = history.paths[:, :2].T.astype(int)
    return {
        "agents": {
            "status": "diverged" if diverged_at else "ok",
            "steps": int(history.sums[:, 2].sum()),
            "diverged_at": diverged_at or None,
        },
        "trials": {
            "phase": course.phase_of(ends),
            "trial": ends,
            "block": np.diff(ends, prepend=0),
            **dict(zip(MEANS, means.T, strict=True)),
        },
        "agent_fields": {
            "phase": course.phase_of(stored),
            "trial": stored,
            "feature": np.arange(critic.shape[1]),
            **_xy(population.centres),
            "width": population.widths,
            "peak": population.peaks,
            "elongation": population.elongations,
            "angle": population.angles,
            "critic_weight": critic.astype(float),
            "actor_weights": np.moveaxis(actor, 0, -1),
        },
        "agent_paths": {"trial": trial, "step": step, **_xy(frame.outward(history.paths[:, 2:]))},
    }
