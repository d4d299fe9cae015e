import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import tdray
from tdray.td import plan
from tests.oracles import algorithm_1

RANDOM = np.random.default_rng(0)
TRANSITIONS, REWARDS = RANDOM.dirichlet(np.ones(12), 12), RANDOM.normal(size=12)
CHAIN = tdray.Chain(TRANSITIONS, REWARDS)
DENSE = RANDOM.random((12, 4))
FEATURES = {
    "dense": DENSE,
    "sparse": sparse.eye_array(12, 200) + sparse.eye_array(12, 200, k=1),
    "orthogonal rows": np.linalg.qr(RANDOM.normal(size=(15, 12))).Q.T * np.arange(12)[:, None] / 6,
}
KEYS = {"learning_rate": [0.1, 0.2, 0.3], "updates": 30, "episode_length": 7}


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("kind", FEATURES)
def test_every_learner_follows_a_plain_loop(kind, warm, monkeypatch):
    features, record, process = FEATURES[kind], [30, 0, 7, 7], CHAIN.process(7)
    start = warm * np.random.default_rng(1).normal(size=(2, 6, features.shape[1]))
    if warm:  # and in several segments
        monkeypatch.setattr(plan, "SEGMENT_SECONDS", 1e-5)
    keys = KEYS | {"batch_size": 2, "discount": [0.5, 0.9], "decay": 0.1}
    learned = tdray.learn(CHAIN, features, seeds=[5, 2], record=record, weights=start, **keys)
    assert learned.updates.tolist() == record
    for at in np.ndindex(2, 6):
        rate, discount = learned.settings[at[1]].learning_rate, learned.settings.discount[at[1]]
        episodes = process.sample([5, 2][at[0]], 0, 60)
        values = algorithm_1(episodes, features, rate, discount, 2, 0.1, start[at])
        truth = np.linalg.solve(np.eye(12) - discount * TRANSITIONS, REWARDS)
        errors = np.square(values[record] - truth)
        np.testing.assert_allclose(learned.true_values[at[1]], truth)
        np.testing.assert_allclose(learned.value_error[at], errors @ process.visits, rtol=1e-4)
        np.testing.assert_allclose(learned.summed_error[at], errors.sum(axis=1), rtol=1e-4)
        np.testing.assert_allclose(learned.values[at], values[-1], atol=1e-4)
        # TD moves the weights only along the features, so this is the one way to those values.
        moved = np.linalg.pinv(sparse.csr_array(features).toarray()) @ (values[-1] - values[0])
        np.testing.assert_allclose(learned.weights[at], start[at] + moved, atol=1e-3)


def test_sections_give_the_curves_of_their_job(tmp_path):
    sections = {
        "task": {"type": "gridworld", "rewards": [[10, 20]]},
        "features": {"type": "place", "count": 5, "width": 10},
        "arena": {"x": [0, 30], "y": [0, 30], "bin": 6},
    }
    job = {"kind": "sweep", "seeds": 2, "td": KEYS, "theory": {"models": ["exact"]}, **sections}
    results = tdray.run(job, tmp_path, workers=0, quiet=True, report=False)
    assert not (tmp_path / "report.html").exists()
    learned = "from curves join learners using (learner_id) order by seed, learning_rate, update"
    predicted = "from predictions order by learning_rate, update"
    for found, query in (
        (tdray.learn(**sections, **KEYS, seeds=2), learned),
        (tdray.predict(**sections, **KEYS), predicted),
    ):
        assert found.value_error.ravel().tolist() == results.sql(query)["value_error"].to_pylist()


@pytest.mark.slow
def test_many_seeds_average_to_the_prediction():
    keys = KEYS | {"learning_rate": 0.5, "updates": [10, 200], "record": [200, 10]}
    learned, predicted = (
        tdray.learn(CHAIN, DENSE, seeds=400, **keys),
        tdray.predict(CHAIN, DENSE, **keys),
    )
    assert np.isnan(predicted.value_error).tolist() == [[True, False], [False, False]]
    assert predicted.noise_error[1, 0] > 0.15 * predicted.value_error[1, 0]
    np.testing.assert_allclose(learned.value_error.mean(axis=0), predicted.value_error, rtol=0.05)


@pytest.mark.parametrize("kind", FEATURES)
def test_a_learner_that_diverges_is_blank_and_spoils_no_other(kind):
    learned = tdray.learn(CHAIN, FEATURES[kind], **KEYS | {"learning_rate": [0.1, 1e6]})
    assert (learned.diverged_at[0] > 0).tolist() == [False, True]
    for part in (learned.weights, learned.values, learned.value_error[..., -1:]):
        assert np.isnan(part[0]).all(axis=1).tolist() == [False, True]
        assert np.isfinite(part[0, 0]).all()
    keys = KEYS | {"learning_rate": [0.1, 1e6], "weights": learned.weights}
    assert tdray.learn(CHAIN, FEATURES[kind], **keys).diverged_at.tolist() == [[-1, 0]]


def test_a_chain_keeps_its_own_arrays_and_cannot_be_changed():
    rewards, transitions = REWARDS.copy(), sparse.csr_array(TRANSITIONS)
    chain = tdray.Chain(transitions, rewards)
    rewards[:], transitions.data[:] = 0, 0
    np.testing.assert_allclose(chain.values(0.9), CHAIN.values(0.9))
    with pytest.raises(AttributeError, match="cannot be changed"):
        chain.rewards = rewards
    for array in (chain.rewards, chain.start, chain.transitions.data):
        with pytest.raises(ValueError, match="read-only"):
            array *= 10


def test_columns_of_unlike_types_are_numbers():
    mixed = np.array([[0.5, True], [1, np.False_]] * 6, object)
    found, expected = (tdray.predict(CHAIN, each, **KEYS) for each in (mixed, mixed.astype(float)))
    np.testing.assert_array_equal(found.value_error, expected.value_error)


def test_a_large_start_is_no_divergence_and_is_forgotten_precisely():
    keys = {"learning_rate": 1, "updates": 20_000, "episode_length": 7, "discount": 0.5}
    near, far = (tdray.learn(CHAIN, DENSE, weights=each, **keys).values for each in (0, 1e9))
    np.testing.assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"record": [0, 31]}, "record: 31 is past the last update, 30"),
        ({"record": [-1]}, "record: should be greater than or equal to 0"),
        ({"learning_rate": -1}, "learn: learning_rate: should be greater than 0"),
        ({"batchsize": 2}, "did you mean 'batch_size'"),
        ({"rule": "tdd"}, "unknown rule 'tdd'"),
        ({"learning_rate": [0.1, 0.1, 0.2]}, "learning_rate: a value is given twice"),
        ({"seeds": [1, 1]}, "seeds: a value is given twice"),
        ({"weights": [[1, 2], [3]]}, "rows of equal length"),
        ({"weights": 1e200}, "weights: entries go beyond"),
        ({"weights": [[1, 2, 3, np.nan]]}, "only some of a learner's are NaN"),
        ({"features": np.ma.masked_less(DENSE, 0.5)}, "features: has masked entries"),
        ({"seeds": 0}, "seeds: should be a count"),
        ({"weights": np.zeros(5)}, r"\(1, 3, 4\), and \(5,\) does not"),
        ({"weights": np.nan}, "weights"),
        ({"features": DENSE.T}, "features: should be states x features.*transposing"),
        ({"features": {"type": "plac"}}, "did you mean 'place'"),
        ({"task": TRANSITIONS}, "task should be a tdray.Chain"),
        ({"arena": {"x": [0, 1], "y": [0, 1]}}, "takes no arena"),
        ({"seeds": 1_000_000, "learning_rate": np.arange(1, 200)}, "run them as a job"),
    ],
)
def test_a_wrong_argument_is_named(changes, message):
    with pytest.raises(tdray.InputError, match=message):
        tdray.learn(**{"task": CHAIN, "features": DENSE} | KEYS | changes)


def test_a_wrong_chain_or_model_is_named():
    with pytest.raises(tdray.InputError, match=r"Chain: transitions: row 0 sums to 0\.9"):
        tdray.Chain([[0.5, 0.4], [0, 1]], [0, 1])
    with pytest.raises(tdray.InputError, match="did you mean 'exact'"):
        tdray.predict(CHAIN, DENSE, model="exakt", **KEYS)
    with pytest.raises(tdray.InputError, match="takes no seeds"):
        tdray.predict(CHAIN, DENSE, seeds=3, **KEYS)
    large = tdray.Chain(sparse.eye_array(5000), np.ones(5000))
    with pytest.raises(tdray.InputError, match="too large for the exact model"):
        tdray.predict(large, {"type": "tabular"}, **KEYS)


def test_no_file_is_written_and_ray_is_not_imported(tmp_path, repository):
    script = f"""
import sys
sys.path.insert(0, {str(repository)!r})
import tdray
problem = tdray.Chain([[0.5, 0.5], [1, 0]], [0, 1]), [[1], [2]]
for call in (tdray.learn, tdray.predict):
    call(*problem, learning_rate=0.1, updates=5)
tdray.compare, tdray.rate_maps
assert "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert list(tmp_path.iterdir()) == []
