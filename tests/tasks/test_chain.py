import numpy as np
import pytest
from scipy import sparse, stats

from tdray.core.errors import InputError
from tdray.tasks.arena import Arena
from tdray.tasks.base import solve_values
from tdray.tasks.gridworld import Gridworld
from tdray.tasks.user_chain import UserChain

TWO_STATES = {"transitions": np.array([[0.5, 0.5], [0, 1]]), "rewards": np.array([1, 0])}


def random_chain(count=40):
    random = np.random.default_rng(0)
    weights = random.random((count, count)) * (
        random.random((count, count)) < np.linspace(0, 1, count)[:, None]
    )
    weights[np.arange(count), random.integers(count, size=count)] += 0.3
    transitions = weights / weights.sum(axis=1, keepdims=True)
    start = random.dirichlet(np.ones(count))
    return {"transitions": transitions, "rewards": random.normal(size=count), "start": start}


def test_values_and_visits_worked_by_hand():
    process = UserChain(file=TWO_STATES | {"start": np.array([1, 0])}).build(None).process(2)
    np.testing.assert_allclose(process.true_value(0.8), [1 / 0.6, 0])
    np.testing.assert_allclose(process.visits, [1, 0])  # the other state is absorbing
    np.testing.assert_allclose(process.flow.occupancy, [0.75, 0])


def test_samples_follow_the_chain():
    arrays = random_chain()
    states, rewards, _ = UserChain(file=arrays).build(None).process(50).sample(0, 0, 20_000)
    assert (rewards == arrays["rewards"][states[:, :-1]]).all()
    counts = np.bincount((states[:, :-1] * 40 + states[:, 1:]).ravel(), minlength=1600)
    expected = (counts.reshape(40, 40).sum(axis=1, keepdims=True) * arrays["transitions"]).ravel()
    possible = expected > 0
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], expected[possible], ddof=39).pvalue > 0.001
    starts = np.bincount(states[:, 0], minlength=40)
    assert stats.chisquare(starts, 20_000 * arrays["start"]).pvalue > 0.001


@pytest.mark.parametrize("first", [0, 2**32 - 4])
def test_an_episode_depends_on_its_seed_stream_and_number_alone(first):
    process = UserChain(file=random_chain()).build(None).process(20)
    whole = process.sample(1, first, 9).states
    assert len(np.unique(whole, axis=0)) == 9
    assert (process.sample(1, first + 5, 3).states == whole[5:8]).all()
    assert (np.asarray(process.walk([7, 1], 0, first, (3, 3))[0][1]).reshape(9, -1) == whole).all()
    for other in (
        process.sample(2, first, 9),
        process.sample(1, first, 9, stream=1),
        process.sample(1, first + 2**32, 9),
    ):
        assert (other.states != whole).mean() > 0.5


def test_a_sparse_file_gives_the_dense_chain(tmp_path):
    arrays = random_chain()
    rows = sparse.csr_array(arrays.pop("transitions"))
    parts = {f"transitions_{n}": getattr(rows, n) for n in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "chain.npz", **arrays, **parts)
    chain = UserChain(file=tmp_path / "chain.npz").build(None)
    np.testing.assert_allclose(chain.transitions.toarray(), rows.toarray())


@pytest.mark.parametrize(("mixed", "discount"), [(True, 0.99), (False, 0.9999)])
def test_large_chains_satisfy_the_bellman_equation(mixed, discount):
    count, random = 30_000, np.random.default_rng(0)
    sources = np.repeat(np.arange(count), 4)
    targets = random.integers(count, size=4 * count) if mixed else (sources + 1) % count
    transitions = sparse.csr_array((np.full(4 * count, 0.25), (sources, targets)))
    rewards = random.normal(size=count)
    values = solve_values(transitions, rewards, discount)
    np.testing.assert_allclose(values, rewards + discount * transitions @ values, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.ones((2, 3)) / 3}, r"transitions should be states x states"),
        ({"transitions": np.array([[0.5, 0.5], [0.3, 0.6]])}, r"row 1 sums to 0.9, not 1"),
        ({"transitions": TWO_STATES["transitions"].T}, r"may need transposing"),
        ({"transitions": np.array([[1.5, -0.5], [0, 1]])}, r"entry \[0, 1\] is negative"),
        ({"rewards": np.array([0, np.nan])}, r"rewards: entry \[1\] is nan"),
        ({"rewards": np.zeros(3)}, r"rewards should have one entry for each of 2 states"),
        ({"rewards": np.array(["a", "b"])}, r"should hold real numbers"),
        ({"rewards": np.array([0, 1e-22])}, r"the largest of the rewards is 1e-22"),
        ({"start": np.array([1, 1])}, r"start: sums to 2, not 1"),
        ({"starts": np.array([1, 0])}, r"did you mean 'start'"),
        ({"rewards": np.array([{}, {}])}, r"not a whole NumPy .npy or .npz file of plain arrays"),
    ],
)
def test_a_wrong_array_is_named(tmp_path, change, message):
    np.savez(tmp_path / "chain.npz", **TWO_STATES | change)
    with pytest.raises(InputError, match=rf"chain\.npz.*{message}"):
        UserChain(file=tmp_path / "chain.npz").build(None)


def test_gridworld_policies_worked_by_hand():
    arena = Arena(x=(0, 9), y=(0, 9))
    walker = Gridworld(rewards=[(9, 9)]).build(arena)
    assert walker.rewards.tolist() == [0] * 8 + [1]
    assert walker.transitions.toarray()[0].tolist() == [0.5, 0.25, 0, 0.25, 0, 0, 0, 0, 0]

    seeker = Gridworld(rewards=[(9, 9)], policy="goal_seeking").build(arena)
    distances = np.hypot(*(2 - np.indices((3, 3)))).ravel()
    weights = np.exp(-0.5 * (distances - distances[4])) * (np.arange(9) != 4)
    np.testing.assert_allclose(seeker.transitions.toarray()[4], weights / weights.sum())


def test_a_reward_outside_a_circle_is_named():
    with pytest.raises(InputError, match=r"\[1, 1\] lies outside the arena"):
        Gridworld(rewards=[(1, 1)]).build(Arena(x=(0, 150), y=(0, 150), shape="circle"))
