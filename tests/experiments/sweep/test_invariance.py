"""Plateaus, statuses and exponents change only as the mathematics says."""

import numpy as np
import pytest
from scipy import sparse

import tdray

RATES = np.array([0.1, 0.2, 0.4])
HUGE_RATE = 1e4


@pytest.fixture(autouse=True)
def without_report(monkeypatch):
    monkeypatch.setattr("tdray.report.page.write_report", lambda results: "")


def problem(seed):
    """A chain, and features that span the constant, so that a shift moves no plateau."""
    random = np.random.default_rng(seed)
    chain = {"transitions": random.dirichlet(np.ones(8), 8), "rewards": random.normal(size=8)}
    spanning = np.linalg.qr(np.column_stack([np.ones(8), random.normal(size=(8, 3))])).Q
    rotation = np.linalg.qr(random.normal(size=(4, 4))).Q
    tiles = np.hstack([np.eye(4)[np.arange(8) // 2], np.eye(4)[np.arange(8) % 4]])
    features = {
        "table": np.eye(8),
        "dense": spanning @ rotation,
        "tiles": sparse.csr_array(np.pad(tiles / 2, ((0, 0), (0, 40)))),
    }
    return chain, features


def sweep(out, chain, features, scale=1.0, shift=0.0, gain=1.0, others=False):
    """The rows of `RATES`, in the units of the plain problem."""
    rates = np.append(RATES, HUGE_RATE) / gain**2
    td = {"learning_rate": rates.tolist(), "discount": [0.5], "episode_length": 5}
    if others:
        td["learning_rate"] += [1e-9 / gain**2, 3e-5 / gain**2]
        td |= {"discount": [0.5, 0.999], "decay": [0, 1]}
    job = {
        "kind": "sweep",
        "seeds": 4,
        "task": {"type": "chain", "file": chain | {"rewards": scale * (chain["rewards"] + shift)}},
        "features": [{"type": "matrix", "file": gain * m, "name": n} for n, m in features.items()],
        "td": td | {"updates": 20_000},
        "theory": {"models": [] if others else ["exact"], "plateau": "exact", "spectrum": False},
    }
    results = tdray.run(job, out=out, workers=0, quiet=True)
    assert "contradicts" not in results.summary
    ours = "discount = 0.5 and decay = 0"
    keys = "feature_set, learning_rate, decay, discount"
    learners = results.sql(
        f"""
        select status, converged, plateau_error, predicted_error, floor_error, final_prediction
        from learners join plateaus using ({keys})
            left join (select {keys}, final_error as final_prediction from predicted_curves)
            using ({keys})
        where {ours} and learning_rate >= ? order by feature_set, learning_rate, seed
        """,
        [rates[0]],
    ).to_pydict()
    for name in list(learners)[2:]:
        learners[name] = np.array(learners[name], float) / scale**2
    fits = results.sql(f"select exponent from scaling where {ours} order by feature_set")
    return learners | {"exponent": np.array(fits[0].to_pylist(), float)}


def assert_same(found, plain, predicted_curves=True):
    assert (found["status"], found["converged"]) == (plain["status"], plain["converged"])
    np.testing.assert_allclose(found["floor_error"], plain["floor_error"], rtol=1e-6, atol=1e-9)
    for name in ["plateau_error", "predicted_error"] + ["final_prediction"] * predicted_curves:
        excess = [rows[name] - plain["floor_error"] for rows in (found, plain)]
        np.testing.assert_allclose(*excess, rtol=2e-3, err_msg=name)
    np.testing.assert_allclose(found["exponent"], plain["exponent"], atol=2e-3)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.slow
def test_units_offsets_and_neighbours_change_nothing(tmp_path, seed):
    chain, features = problem(seed)
    plain = sweep(tmp_path / "plain", chain, features)
    assert plain["status"] == (["ok"] * 12 + ["diverged"] * 4) * 3
    assert np.isfinite(plain["exponent"]).sum() >= 2
    assert np.mean(plain["converged"]) > 0.7

    random = np.random.default_rng(seed)
    changes = [{"scale": 1e6, "gain": 1e-6}, {"scale": 1e-6, "gain": 1e6, "shift": 1e6}]
    for shift in np.geomspace(3, 1e6, 12) if seed else (5, 300):
        scale, gain = 10 ** random.uniform(-6, 6, 2)
        changes.append({"scale": scale, "gain": gain, "shift": shift * random.choice([-1, 1])})
    for number, change in enumerate(changes):
        assert_same(sweep(tmp_path / str(number), chain, features, **change), plain)
    crowded = sweep(tmp_path / "crowded", chain, features, shift=1e4, others=True)
    assert_same(crowded, plain, predicted_curves=False)
