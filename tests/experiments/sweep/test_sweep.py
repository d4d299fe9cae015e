import tracemalloc

import numpy as np
import pytest

import tdray
from tdray.analysis.scaling import Fit
from tdray.experiments import runner
from tdray.experiments.sweep import work
from tdray.experiments.sweep.scaling import _too_flat
from tdray.results.store import Store
from tdray.tasks.user_chain import UserChain
from tdray.td import plan
from tests.cards import pretend_a_card
from tests.oracles import algorithm_1

RANDOM = np.random.default_rng(0)
CHAIN = {"transitions": RANDOM.dirichlet(np.ones(6), 6), "rewards": RANDOM.normal(size=6)}
MATRIX = RANDOM.normal(size=(6, 3)) / 2


@pytest.fixture(autouse=True)
def without_report(monkeypatch):
    monkeypatch.setattr("tdray.report.page.write_report", lambda results: "")


def job(seeds=2, features=None, chain=CHAIN, **td):
    return {
        "kind": "sweep",
        "seeds": seeds,
        "task": {"type": "chain", "file": chain},
        "features": features or {"type": "tabular"},
        "td": {"learning_rate": [0.2, 0.4], "episode_length": 10, "updates": 60} | td,
    }


def run(job, out):
    return tdray.run(job, out=out, workers=0, quiet=True)


def rows(results):
    return [
        results.sql(
            f"select columns(lambda c: c != 'seconds') from \"{name}\" order by all"
        ).to_pylist()
        for name in ("learners", "curves", "values", "scaling")
    ]


@pytest.mark.parametrize("on_card", [False, True])
def test_every_learner_of_a_grid_is_algorithm_1(tmp_path, monkeypatch, on_card):
    if on_card:
        pretend_a_card(monkeypatch)
    sets = [{"type": "tabular"}, {"type": "matrix", "file": MATRIX, "name": "mine"}]
    grid = job([5, 2, 9], sets, batch_size=[1, 3], discount=[0.5, 0.9], decay=[0, 0.5])
    results = run(grid, tmp_path)
    process = UserChain(file=CHAIN).build(None).process(10)
    learners = results.sql(
        """
        from learners
        join (select learner_id, list(update order by update) as at,
                list(value_error order by update) as errors
            from curves group by all) using (learner_id)
        join (select learner_id, list(learned order by state) as learned,
                list(true_value order by state) as truth
            from "values" group by all) using (learner_id)
        """
    ).to_pylist()
    assert len(learners) == 3 * 2 * 2**4
    episodes = {seed: process.sample(seed, 0, 180) for seed in (5, 2, 9)}
    for row in learners:
        features = MATRIX if row["feature_set"] == "mine" else np.eye(6)
        settings = (row[name] for name in ("learning_rate", "discount", "batch_size", "decay"))
        values = algorithm_1(episodes[row["seed"]], features, *settings)[:61]
        errors = (values - process.true_value(row["discount"])) ** 2 @ process.visits
        assert (row["at"][0], row["at"][-1]) == (0, 60)
        np.testing.assert_allclose(row["errors"], errors[row["at"]], rtol=1e-4)
        np.testing.assert_allclose(row["learned"], values[-1], atol=1e-4)
        np.testing.assert_allclose(row["truth"], process.true_value(row["discount"]))
        assert row["final_error"] == pytest.approx(errors[-1], rel=1e-4)
        assert row["plateau_error"] == pytest.approx(errors[55:].mean(), rel=1e-4)


def test_equal_values_of_an_axis_are_one_learner_and_fractions_survive(tmp_path):
    results = run(job(1, learning_rate=[1, 0.4, 0.1, 1e-1]), tmp_path)
    assert sorted(results.table("learners")["learning_rate"].to_pylist()) == [0.1, 0.4, 1]


def test_a_huge_rate_diverges_once_and_stays_out_of_the_fit(tmp_path):
    grid = job(8, learning_rate=[0.05, 0.1, 0.2, 1e6], discount=0.5, updates=20_000)
    results = run(grid, tmp_path)
    diverged = results.sql("from learners where learning_rate = 1e6").to_pylist()
    assert {(r["status"], r["diverged_at"], r["plateau_error"]) for r in diverged} == {
        ("diverged", 1, None)
    }
    assert results.sql("select bool_and(isfinite(value_error)) from curves")[0][0].as_py()
    [fit] = results.table("scaling").to_pylist()
    assert (fit["points"], fit["note"]) == (3, "left out: 1e+06 diverged")
    assert fit["exponent"] == pytest.approx(1, abs=0.2)
    assert "0 of them run now" in run(grid, tmp_path).summary


def test_learners_that_are_still_descending_are_marked_and_not_fitted(tmp_path):
    results = run(job(learning_rate=[0.001, 0.002], updates=500), tmp_path)
    assert not any(results.table("learners")["converged"].to_pylist())
    assert "no fit: 0.001, 0.002 had not reached a plateau" in results.summary


def test_an_unstable_rate_that_has_not_yet_diverged_is_not_fitted(tmp_path):
    results = run(job(6, learning_rate=7.1, batch_size=[1, 2], updates=200), tmp_path)
    assert results.sql("select min(stable_rate) from plateaus")[0][0].as_py() < 7.1
    assert results.table("scaling")["exponent"].to_pylist() == [None]


@pytest.mark.parametrize(
    ("theory", "reason"),
    [
        (None, "0.05, 0.1 had not reached a plateau"),
        ({"models": ["exact"]}, "0.05, 0.1 had not reached a plateau"),
        ({"models": []}, "the error falls as the rate"),
    ],
)
def test_a_slow_tail_hidden_in_the_noise_is_not_fitted(tmp_path, theory, reason):
    """A state that 1 episode in 3,000 starts in is learned long after the others look steady."""
    transitions = np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])
    chain = {
        "transitions": transitions,
        "rewards": np.array([1, -1, 4 if theory == {"models": []} else 2]),
        "start": np.array([1500, 1499, 1]) / 3000,
    }
    grid = job(8, chain=chain, learning_rate=[0.05, 0.1], discount=0.5, updates=4000)
    results = run(grid | {"theory": theory}, tmp_path)
    assert np.mean(results.table("learners")["converged"].to_pylist()) > 0.75
    assert f"no fit: {reason}" in results.summary


def slow_job(theory, **td):
    """Wide fields overlap so much that their differences take millions of updates to learn."""
    return {
        "kind": "sweep",
        "seeds": 5,
        "arena": {"x": [0, 100], "y": [0, 100], "bin": 10},
        "task": {"type": "gridworld", "rewards": [[25, 25]], "policy": "random"},
        "features": {"type": "place", "count": 12, "width": 40},
        "td": td | {"updates": 5000, "episode_length": 20},
        "theory": theory,
    }


def test_an_online_rules_slow_transient_gets_no_exponent(tmp_path):
    grid = slow_job(None, learning_rate=[0.0025, 0.005, 0.01], online=True)
    [fit] = run(grid, tmp_path).table("scaling").to_pylist()
    assert (fit["exponent"], fit["points"]) == (None, 3)
    assert "where noise at small rates gives 1, so either learning has not ended" in fit["note"]


def test_a_slow_transient_that_was_not_predicted_is_named_as_a_cause(tmp_path):
    results = run(slow_job({"models": []}, learning_rate=0.2, batch_size=[1, 2, 4]), tmp_path)
    [fit] = results.table("scaling").to_pylist()
    assert (fit["exponent"], fit["points"]) == (None, 3)
    assert "where noise at small rates gives -1" in fit["note"]
    assert "agree in none" in results.summary
    assert "learning that is too slow to see" in results.summary


def test_an_exact_curve_accounts_for_a_slow_transient(tmp_path):
    grid = slow_job({"models": ["exact"]}, learning_rate=0.2, batch_size=[1, 2, 4])
    summary = run(grid, tmp_path).summary
    assert "agree in all 3" in summary
    assert "too slow to see" not in summary


@pytest.mark.parametrize(
    ("power", "low", "high", "withheld"),
    [
        (0.31, -0.34, 0.97, True),
        (0.5, None, None, True),
        (0.8, 0.5, 1.1, False),
        (0.95, 0.93, 0.97, False),
    ],
)
def test_a_flat_power_is_withheld_unless_its_interval_holds_that_of_noise(
    power, low, high, withheld
):
    fit = Fit(power, low, high, 1)
    assert bool(_too_flat(fit, "learning_rate", unchecked=True)) == withheld
    assert not _too_flat(fit, "learning_rate", unchecked=False)


def test_an_online_rules_true_plateau_keeps_its_exponent(tmp_path):
    grid = job(8, learning_rate=[0.005, 0.01, 0.02], discount=0.5, updates=20_000, online=True)
    [fit] = run(grid, tmp_path).table("scaling").to_pylist()
    assert fit["exponent"] == pytest.approx(1, abs=0.1)


def test_a_plateau_within_the_error_of_a_counted_true_value_is_not_fitted(tmp_path):
    grid = job(learning_rate=[0.5, 1], episode_length=4, updates=20_000, discount=0.9)
    grid["task"] = {"type": "gymnasium", "id": "Blackjack-v1", "reference_episodes": 1000}
    assert "no fit: 0.5, 1 ended too near the true value's own error" in run(grid, tmp_path).summary


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": {"type": "mountain_car"}}, "MountainCar's is at most 4,000"),
        ({"arena": {"x": [0, 9], "y": [0, 9]}}, "a chain task has states of its own"),
        (
            {"task": {"type": "gymnasium", "id": "Blackjack-v1", "reference_episodes": 10**7}},
            "task.reference_episodes",
        ),
    ],
)
def test_a_task_past_its_limits_is_refused_before_any_work(change, message):
    with pytest.raises(tdray.InputError, match=message):
        tdray.load_job(job(episode_length=5000) | change).plan()


@pytest.mark.slow
def test_the_exponent_is_that_of_the_error_above_the_floor(tmp_path):
    features = {"type": "matrix", "file": MATRIX}
    grid = job(40, features, learning_rate=0.4, batch_size=[1, 2, 4], discount=0, updates=20_000)
    [fit] = run(grid, tmp_path).table("scaling").to_pylist()
    assert fit["floor_error"] > 5 * fit["prefactor"]
    assert fit["exponent"] == pytest.approx(-1, abs=0.15)


def test_extending_a_grid_runs_only_the_new_learners(tmp_path):
    first = run(job(), tmp_path / "grown").sql("select learner_id, seconds from learners")
    larger = job(3, learning_rate=[0.2, 0.4, 0.8])
    grown, fresh = run(larger, tmp_path / "grown"), run(larger, tmp_path / "fresh")
    assert "9 learners, 5 of them run now" in grown.summary
    kept = grown.sql("select learner_id, seconds from learners").to_pylist()
    assert all(row in kept for row in first.to_pylist())
    query = "select value_error from curves order by learner_id, update"
    np.testing.assert_allclose(grown.sql(query)[0], fresh.sql(query)[0], rtol=1e-4)


def test_conditions_of_earlier_runs_keep_their_states_and_true_values(tmp_path):
    run(job(), tmp_path)
    results = run(job(discount=0.5, episode_length=4), tmp_path)
    counts = (
        "select (select count(*) from states), count(*), count(distinct discount) from true_values"
    )
    assert [column[0].as_py() for column in results.sql(counts).columns] == [12, 12, 2]
    assert len(results.table("scaling")) == 2


def test_a_changed_input_is_refused_by_name(tmp_path):
    np.savez(tmp_path / "chain.npz", **CHAIN)
    before = rows(run(job(chain=str(tmp_path / "chain.npz")), tmp_path / "out"))
    np.savez(tmp_path / "chain.npz", **CHAIN | {"rewards": np.ones(6)})
    with pytest.raises(tdray.InputError, match=r"chain\.npz"):
        run(job(chain=str(tmp_path / "chain.npz")), tmp_path / "out")
    assert rows(tdray.open_results(tmp_path / "out")) == before


def test_an_interrupted_learner_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    grid = job(1, batch_size=3, decay=0.3, updates=1000)
    undisturbed = rows(run(grid, tmp_path / "whole"))
    monkeypatch.setattr(plan, "SEGMENT_SECONDS", 1e-4)
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    save, saved = Store.save_checkpoint, []

    def save_then_stop(store, key, arrays):
        save(store, key, arrays)
        saved.append(int(arrays["step"]))
        if saved == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Store, "save_checkpoint", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        run(grid, tmp_path / "cut")
    assert rows(run(grid, tmp_path / "cut")) == undisturbed
    assert saved[:3] == [1, 2, 3]


def test_failed_learners_have_their_reason_and_are_tried_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(work, "rows_of", lambda *_: 1 / 0)
        with pytest.raises(tdray.WorkError, match="4 failed"):
            run(job(), tmp_path)
    failed = tdray.open_results(tmp_path).table("learners").to_pylist()
    assert all(row["status"] == "failed" and "division" in row["reason"] for row in failed)
    assert run(job(), tmp_path).table("learners")["status"].to_pylist() == ["ok"] * 4


def test_an_environment_is_stepped_once_for_all_learners_of_a_seed(tmp_path, monkeypatch):
    grid = job(2, [{"type": "tabular"}, {"type": "fourier"}], batch_size=[1, 2], updates=20)
    grid["task"] = {"type": "gymnasium", "id": "FrozenLake-v1"}
    process = tdray.load_job(grid).task.build(None).process(10)
    sample, calls = type(process).sample, []

    def counted(self, seed, first, count, stream=0):
        calls.append((seed, first, count, stream))
        return sample(self, seed, first, count, stream)

    monkeypatch.setattr(type(process), "sample", counted)
    assert len(run(grid, tmp_path).table("learners")) == 16
    assert sorted(call[:3] for call in calls if call[3] == 0) == [(0, 0, 40), (1, 0, 40)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discount": 1}, "discount"),
        ({"learning_rate": []}, "learning_rate"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"batch_size": 1.5}, "batch_size"),
        ({"batch_size": True}, "batch_size"),
        ({"batch_size": 60_000, "episode_length": 1000}, "steps in one update"),
        ({"batch_size": range(1, 2000), "updates": range(1, 2000)}, "the limit is 1,000,000"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_work(tmp_path, change, message):
    with pytest.raises(tdray.InputError, match=message):
        run(job(**change), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_published_policy_gives_the_known_plateaus_on_ray(tmp_path, shared_data):
    task = {"type": "mountain_car", "policy": str(shared_data / "mountain-car/q_table.npy")}
    base = {"kind": "sweep", "seeds": 10, "task": task, "features": {"type": "fourier"}}
    for td in (
        {"learning_rate": [0.01, 0.02, 0.05, 0.1, 0.2]},
        {"learning_rate": 0.1, "batch_size": [1, 2, 4, 8]},
    ):
        results = tdray.run(base | {"td": td | {"updates": 1_000_000}}, out=tmp_path, quiet=True)
    plateaus = results.sql(
        "select avg(plateau_error) from learners where batch_size = 1 "
        "group by learning_rate order by learning_rate"
    )
    np.testing.assert_allclose(plateaus[0], [0.049, 0.101, 0.269, 0.62, 1.96], rtol=0.1)
    fits = {row["axis"]: row for row in results.table("scaling").to_pylist()}
    assert fits["learning_rate"]["small_step_exponent"] == pytest.approx(1.05, rel=0.1)
    assert fits["learning_rate"]["exponent"] > fits["learning_rate"]["small_step_exponent"]
    assert fits["batch_size"]["exponent"] == pytest.approx(-1.05, rel=0.1)


@pytest.mark.slow
def test_dense_features_cost_at_most_20_bytes_an_entry(tmp_path, monkeypatch):
    """Fields so wide that they are not independent, which makes the theory copy them."""
    monkeypatch.setattr("tdray.core.arrays.BLOCK_ENTRIES", 2**16)
    grid = job(1, {"type": "place", "count": 200, "width": 40}, updates=10) | {
        "arena": {"x": [0, 200], "y": [0, 200], "bin": 1},
        "task": {"type": "gridworld", "rewards": [[1, 1]]},
        "theory": {"models": ["mean"], "plateau": "floor", "spectrum": False},
    }
    run(job(), tmp_path / "imports")
    tracemalloc.start()
    try:
        run(grid, tmp_path / "out")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 8 < peak / (200 * 40_000) <= 20
