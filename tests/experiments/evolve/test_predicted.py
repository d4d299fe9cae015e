from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import sparse

from tdray.experiments.evolve.generations import Scorer
from tdray.experiments.evolve.objective import Objective, objective
from tdray.experiments.evolve.predicted import MeanUpdate, PaddedRows, predicted_score, slope
from tdray.experiments.evolve.space import evaluate, power
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.solver import Solver
from tests.experiments.evolve.small import planned

EVERYTHING = {"search.method": "gradient", "search.evolve": ["centres", "widths", "amplitudes"]}


def stepped_score(process, matrix, td, goal):
    """The mean update, one at a time in float64."""
    flow, weights, errors = process.flow, np.zeros(matrix.shape[1]), []
    for update in range(1, td.updates + 2):
        value = matrix @ weights
        errors.append(((value - process.true_value(td.discount)) ** 2).sum())
        change = flow.reward + td.discount * (flow.moves @ value) - flow.occupancy * value
        weights = weights + td.learning_rate * update**-td.decay * (change @ matrix)
    return np.array(errors)[goal.updates] @ goal.weights


def test_padded_rows_multiply_like_the_matrix():
    rng = np.random.default_rng(0)
    matrix, dense = sparse.random_array((40, 40), density=0.5, rng=rng), rng.random((40, 3))
    np.testing.assert_allclose(
        jax.jit(PaddedRows.times)(PaddedRows.of(matrix), dense), matrix @ dense, 1e-5
    )


@pytest.mark.parametrize(("updates", "decay"), [(1, 0), (64, 0), (50, 0.5), (10**6 + 1, 0)])
def test_it_is_the_theorys_mean_curve(updates, decay):
    process, evolution = planned()
    code, rate = evolution.space.parametric, min(0.1, 50 / updates)
    matrix, record = code.formula(code.layout, code.values), np.array([0, updates // 3, updates])
    weights = np.array([0.2, 0.3, 0.5])
    model = MeanUpdate.of(process, 0.9)._replace(
        valid=process.visits
    )  # the theory weighs by visits
    score = jax.jit(predicted_score, static_argnums=(4, 5))(
        matrix, [model], Objective(record, weights), rate, decay, (updates,)
    )
    theory = predict_curves(Dynamics(process, matrix, 0.9), [rate], np.unique(record), decay)
    curve = theory.mean_error[0][np.searchsorted(np.unique(record), record)]
    assert score == pytest.approx(curve @ weights, rel=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {"search.score": "final"},
        {"search.score": "area", "td.decay": 0.3, "features.profile": "exponential"},
        {"search.score": "plateau", "features": {"type": "grid", "spacing": 80, "count": 3}},
    ],
)
def test_gradients_match_finite_differences(changes):
    process, evolution = planned(EVERYTHING | changes)
    space, scorer, rng = evolution.space, Scorer(process, evolution), np.random.default_rng(0)
    (point,) = space.box.draw(space.box.start, space.box.spread / 3, 1, rng)
    target = power(
        space.parametric.formula(space.parametric.layout, space.parametric.values), process.visits
    )

    def loss(vector):
        matrix = space.parametric.formula(space.parametric.layout, space.values(vector))
        matrix *= np.sqrt(target / power(matrix, process.visits))
        return np.log(stepped_score(process, matrix, evolution.td, scorer.goal))

    gradient = scorer.slope(rng)(point)
    directions = rng.normal(size=(8, len(point))) * space.box.spread
    differences = [(loss(point + 1e-5 * d) - loss(point - 1e-5 * d)) / 2e-5 for d in directions]
    np.testing.assert_allclose(directions @ gradient, differences, rtol=1e-3, atol=1e-6)
    assert np.isfinite(scorer.slope(rng)(space.box.start)).all()
    assert power(evaluate(scorer.function, point), process.visits) == pytest.approx(target, 1e-5)


def test_the_gradient_survives_a_large_constant_reward():
    """With a constant feature, the offset is learned and then changes no error."""
    process, evolution = planned()
    places = np.float32(process.states.coordinates / 150)
    goal, td = objective("final", 10**6), evolution.td._replace(updates=10**6)

    def features(vector):
        return jnp.column_stack([jnp.ones(len(places)), jnp.sin(places * vector)])

    gradients = []
    for shift in (0, 1e6):
        chain = replace(process.chain, rewards=process.chain.rewards + shift)
        gradients.append(slope(Partial(features), chain.process(30), goal, td, np.array([3.0, 4])))
    np.testing.assert_allclose(*gradients, rtol=0.01)


@pytest.mark.parametrize("decay", [0, 0.3])
def test_with_traces_and_phases_the_score_is_the_theorys_and_near_the_simulated_one(decay):
    later = [{"updates": 25, "rewards": [[30, 75]]}]
    changes = {"td.trace_decay": 0.7, "td.decay": decay, "phase": later, "search.score": "area"}
    process, evolution = planned(changes | {"td.batch_size": 64})
    scorer, td, start = Scorer(process, evolution), evolution.td, evolution.space.box.start
    matrix, goal = evaluate(scorer.function, start), scorer.goal
    processes, _, ends = zip(*process.phases(td.updates), strict=True)
    models = [MeanUpdate.of(each, td.discount, td.trace) for each in processes]

    def score(models):
        run = jax.jit(predicted_score, static_argnums=(4, 5))
        return float(run(matrix, models, goal, td.learning_rate, decay, ends))

    by_visits = [m._replace(valid=each.visits) for m, each in zip(models, processes, strict=True)]
    curve = Solver(process, matrix, td).curves("mean", [td], goal.updates).mean_error[0]
    assert score(by_visits) == pytest.approx(curve @ goal.weights, rel=1e-4)
    assert scorer.scores(0, start[None])[0] == pytest.approx(score(models), rel=0.03)
    assert goal.weights[goal.updates > ends[0]].sum() == pytest.approx(0.5)
