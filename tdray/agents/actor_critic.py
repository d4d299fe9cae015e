"""The actor-critic of Kumar et al. (2025), whose TD error also trains its place fields.

`init` and `step` are pure, and take NumPy or JAX arrays. docs/agents.md has the equations.
"""

from typing import Any, NamedTuple

import numpy as np

from tdray.agents.fields import Fields, activity, clipped, gradient
from tdray.agents.world import MOVES, World, move, reward

VECTOR = 64  # silent fields make up a multiple of this, since shorter loops are not vectorised


class Agent(NamedTuple):
    """All that an agent has learned."""

    first: Fields
    change: Fields  # kept apart, since float32 would lose a small step beside the field itself
    critic: Any  # [field]: w
    actor: Any  # [action, field]: W

    @property
    def fields(self) -> Fields:
        """Return the fields as they are now."""
        return Fields(*(a + b for a, b in zip(self.first, self.change, strict=True)))


class Body(NamedTuple):
    """Where an agent is, and how it moves."""

    position: Any  # [axis]
    velocity: Any  # [axis]


class AgentRates(NamedTuple):
    """How an agent learns."""

    discount: float
    learning_rate: float
    field_rates: Fields  # a number for each part, which is 0 if it does not adapt
    noise: float | None  # None saves the draws


class Draws(NamedTuple):
    """The random numbers of one step."""

    action: Any  # uniform between 0 and 1
    noise: Fields | None  # standard Gaussians


class Feedback(NamedTuple):
    """What came of one step."""

    reward: Any
    td_error: Any


def init(fields: Fields) -> Agent:
    """Return an agent with these `fields`, in float32, whose weights are 0."""
    silent = -len(fields.amplitudes) % VECTOR
    centres, widths = (np.pad(part, ((0, 0), (0, silent)), "edge") for part in fields[:2])
    parts = centres, widths, np.pad(fields.amplitudes, (0, silent))
    first = Fields(*(part.astype(np.float32) for part in parts))
    actor = np.zeros((len(MOVES[len(centres)]), centres.shape[1]), np.float32)
    return Agent(first, Fields(*map(np.zeros_like, first)), np.zeros_like(actor[0]), actor)


def _dot(weights: Any, phi: Any) -> Any:
    """In four parts side by side, which shortens the chain of additions that a step waits for."""
    products, part = weights * phi, len(phi) // 4
    a, b, c, d = (products[n * part : (n + 1) * part] for n in range(4))
    return ((a + b) + (c + d)).sum()


def _choose(actor: Any, phi: Any, draw: Any) -> tuple[Any, list[Any]]:
    """The first action whose cumulative probability is above `draw`, and g - p by action."""
    xp = phi.__array_namespace__()
    if len(actor) == 2:  # on the scale of the logits, so that the move need not wait for p
        logit = _dot(actor[1] - actor[0], phi)
        action = xp.log((1 - draw) / draw) <= logit
        surprise = action - 1 / (1 + xp.exp(-logit))
        return action, [-surprise, surprise]
    logits = xp.stack([_dot(weights, phi) for weights in actor])
    odds = list(xp.exp(logits - logits.max()))
    total = sum(odds)
    action = sum(1 * (sum(odds[:n]) <= draw * total) for n in range(1, len(odds)))
    return action, [(action == n) - own / total for n, own in enumerate(odds)]


def step(
    agent: Agent, body: Body, world: World, rates: AgentRates, draws: Draws
) -> tuple[Agent, Body, Feedback]:
    """Return the agent and its body after one action, and the reward and TD error of that."""
    xp, fields = agent.critic.__array_namespace__(), agent.fields
    phi = activity(fields, body.position, world.period)
    action, surprises = _choose(agent.actor, phi, draws.action)
    moves = MOVES[len(body.position)].astype(phi.dtype)
    direction = sum(xp.where(action == n, own, 0) for n, own in enumerate(moves))
    moved = Body(*move(world, *body, direction))

    paid = reward(world, moved.position)
    next_value = _dot(agent.critic, activity(fields, moved.position, world.period))
    delta = paid + rates.discount * next_value - _dot(agent.critic, phi)

    back = sum((row * own for row, own in zip(agent.actor, surprises, strict=True)), agent.critic)
    slopes = gradient(fields, body.position, world.period, back)
    parts = zip(agent.change, rates.field_rates, slopes, strict=True)
    change = Fields(*(part + rate * delta * slope for part, rate, slope in parts))
    if rates.noise is not None and draws.noise is not None:
        spread = xp.where(agent.first.amplitudes == 0, 0, rates.noise)
        change = Fields(*(a + spread * b for a, b in zip(change, draws.noise, strict=True)))
    if fields.elliptic:
        wanted = agent.first.widths + change.widths
        allowed = clipped(wanted)
        widths = xp.where(allowed == wanted, change.widths, allowed - agent.first.widths)
        change = change._replace(widths=widths)

    credit = rates.learning_rate * delta * phi
    actor = agent.actor + xp.stack(surprises)[:, None] * credit
    return Agent(agent.first, change, agent.critic + credit, actor), moved, Feedback(paid, delta)
