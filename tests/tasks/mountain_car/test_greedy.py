import gymnasium
import jax
import numpy as np
import pytest
from scipy import stats

from tdray.features.fourier import Fourier
from tdray.tasks.mountain_car import greedy as mountain_car
from tdray.tasks.mountain_car.greedy import list_episodes, state_of, step
from tdray.tasks.mountain_car.q_learning import QLearning
from tdray.tasks.mountain_car.settings import MountainCar
from tdray.td import learners
from tdray.td.learners import SharedEpisodes
from tests.oracles import algorithm_1


@pytest.fixture(scope="module")
def table():
    return mountain_car.train(QLearning())


@pytest.fixture(scope="module")
def trained(table):
    return MountainCar(policy=table).build(None).process(350)


@pytest.fixture(scope="module")
def published(shared_data):
    return MountainCar(policy=shared_data / "mountain-car/q_table.npy").build(None).process(350)


def test_steps_are_gymnasiums():
    environment, random = gymnasium.make("MountainCar-v0").unwrapped, np.random.default_rng(0)
    at_the_wall = arrivals = 0
    for _ in range(3000):
        before = environment.state = random.uniform(-1.2, 0.6), random.uniform(-0.07, 0.07)
        action = int(random.integers(3))
        arrived = environment.step(action)[2]
        for arithmetic in (mountain_car.ARRAYS, mountain_car.FLOATS):
            *after, ours = step(*before, action, arithmetic)
            np.testing.assert_allclose(after, environment.state, rtol=0, atol=1e-15)
            assert ours == arrived
        at_the_wall, arrivals = at_the_wall + (after[0] == -1.2), arrivals + arrived
    assert min(at_the_wall, arrivals) > 10


def test_the_bounds_fall_in_the_outer_bins():
    corners = state_of(np.array([-1.2, 0.6, -1.2]), np.array([-0.07, 0.07, 0.07]))
    assert corners.tolist() == [0, 42 * 28 - 1, 27]


def test_episodes_are_gymnasiums_in_their_steps_and_their_lengths(table, trained):
    environment = gymnasium.make("MountainCar-v0").unwrapped
    edges = np.linspace(-1.2, 0.6, 43)[1:-1], np.linspace(-0.07, 0.07, 29)[1:-1]
    listed = {states.tobytes(): n for n, states in enumerate(trained.episodes.states)}
    shares, lengths = np.append(0, np.cumsum(trained.probability)), []
    for seed in range(150):
        environment.reset(seed=seed)
        start, states, arrived = (environment.state[0] + 0.6) / 0.2, [], False
        while True:
            states.append(np.digitize(environment.state[0], edges[0]) * 28)
            # At rest the velocity is on an edge, and belongs to the bin above.
            states[-1] += np.digitize(environment.state[1] + 1e-15, edges[1])
            if arrived or len(states) > 350:
                break
            arrived = environment.step(int(table[states[-1]].argmax()))[2]
        lengths.append(len(states) - 1)
        number = listed[
            np.pad(np.array(states, np.int16), (0, 351 - len(states)), "edge").tobytes()
        ]
        assert -trained.episodes.rewards[number].sum() == lengths[-1]
        assert shares[number] - 1e-3 <= start <= shares[number + 1] + 1e-3
    sampled = -trained.sample(0, 0, 5000).rewards.sum(axis=1)
    assert stats.ks_2samp(sampled, lengths).pvalue > 0.01


def test_the_default_policy_reaches_the_goal(trained):
    assert trained.probability @ (trained.episodes.rewards[:, -1] == 0) > 0.999
    assert trained.remark is None


def test_a_policy_that_never_arrives_is_remarked_on():
    process = MountainCar(policy=np.zeros((42, 28, 3))).build(None).process(20)
    assert "100% of episodes" in process.remark


def test_the_list_of_episodes_is_bounded(table, monkeypatch):
    monkeypatch.setattr(mountain_car, "MAX_STEPS_LISTED", 350 * 300)
    _, probability = list_episodes(table.argmax(axis=1), 350)
    assert len(probability) <= 300
    assert probability.sum() == pytest.approx(1)


def test_the_true_value_is_that_of_counts_over_independent_episodes(trained):
    counts, rewards = np.zeros((1176, 1176)), np.zeros(1176)
    for chunk in range(4):
        states, paid, _ = trained.sample(99, 5000 * chunk, 5000)
        moves = (states[:, :-1] * 1176 + states[:, 1:]).ravel()
        counts += np.bincount(moves, minlength=1176**2).reshape(1176, 1176)
        rewards += np.bincount(states[:, :-1].ravel(), paid.ravel(), 1176)
    visits = np.maximum(counts.sum(axis=1), 1)
    estimate = np.linalg.solve(np.diag(visits) - 0.99 * counts, rewards)
    assert trained.visits @ (estimate - trained.true_value(0.99)) ** 2 < 0.05


def test_the_published_policy_has_its_known_episodes(published):
    lengths = -published.episodes.rewards.sum(axis=1)
    assert (lengths.min(), published.valid.sum()) == (154, 689)
    assert lengths @ published.probability == pytest.approx(251, abs=1)
    assert published.true_value(0.99).min() == pytest.approx(-92.2, abs=0.05)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_the_tabular_shortcut_is_algorithm_1_on_the_whole_fourier_basis(trained, batch_size):
    trial = SharedEpisodes(trained, seed=0, discount=0.99, batch_size=batch_size, updates=20)
    [learned] = trial.run(Fourier().factor(trained.states), [0.1]).values
    episodes, basis = trained.sample(0, 0, 20 * batch_size), Fourier().matrix(trained.states)
    assert basis.shape == (1176, 2352)
    expected = algorithm_1(episodes, basis, 0.1, 0.99, batch_size)[-1]
    np.testing.assert_allclose(learned, expected, atol=1e-4)


def test_float32_does_not_bend_the_lowest_plateau(published, monkeypatch):
    def plateau(double):
        monkeypatch.setattr(learners, "needs_float64", lambda *_: np.array([double]))
        record = np.arange(900_000, 1_000_001, 1000)
        trial = SharedEpisodes(
            published, seed=0, discount=0.99, batch_size=1, updates=10**6, record=record
        )
        curves = trial.run(Fourier().factor(published.states), [0.01])
        assert curves.values.dtype == (np.float64 if double else np.float32)
        return curves.value_error.mean()

    assert plateau(False) == pytest.approx(plateau(True), rel=1e-3)
    assert not jax.config.jax_enable_x64
