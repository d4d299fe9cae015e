"""The theory against the simulator, through whole sweeps."""

import numpy as np
import pytest

import tdray
from jobs.studies.theory_models import REWARDS, agreement, gaussian_features, real_cells


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr("tdray.report.page.write_report", lambda results: "")

    def run(job, seeds, **theory):
        job |= {"kind": "sweep", "seeds": seeds, "theory": {"spectrum": False} | theory}
        return tdray.run(job, out=tmp_path, workers=0, quiet=True)

    return run


def assert_agrees(results, model):
    """At every recorded update, and in the noise alone, which the floor could otherwise hide."""
    ratio, margin, worst = agreement(results, model)
    assert worst < 4
    assert abs(ratio - 1) < 2 * margin < 0.4


@pytest.mark.parametrize(
    ("count", "policy", "td"),
    [
        (3, "goal_seeking", {"learning_rate": 2, "decay": 0.3}),
        (20, "random", {"learning_rate": 3, "batch_size": 2}),
        (50, "goal_seeking", {"learning_rate": 0.5}),
    ],
)
def test_exact_on_gridworlds(sweep, count, policy, td):
    job = {
        "arena": {"x": [0, 150], "y": [0, 150], "bin": 15},
        "task": {"type": "gridworld", "rewards": REWARDS, "policy": policy},
        "features": {"type": "place", "count": count, "width": 20},
        "td": {"episode_length": 40, "updates": 100} | td,
    }
    assert_agrees(sweep(job, 500, models=["exact"], plateau="floor"), "exact")


def test_exact_on_real_cells(sweep, shared_data):
    job = real_cells(shared_data)
    job["arena"]["bin"] = 10
    job["td"] = {"learning_rate": 2, "episode_length": 40, "updates": 100}
    assert_agrees(sweep(job, 500, models=["exact"], plateau="floor"), "exact")


@pytest.mark.slow
def test_gaussian_on_many_gaussian_features(sweep):
    job = gaussian_features(120, paths=1000, length=3)
    assert_agrees(sweep(job, 50, models=["gaussian"], plateau="floor"), "gaussian")


@pytest.mark.slow
def test_mountain_car_plateau(sweep, shared_data):
    job = {
        "task": {"type": "mountain_car", "policy": shared_data / "mountain-car/q_table.npy"},
        "features": {"type": "fourier"},
        "td": {"learning_rate": [0.01, 0.02], "updates": 1_000_000},
    }
    plateaus = sweep(job, 4, models=[], plateau="exact").sql("""
        select avg(plateau_error), predicted_error, small_rate_error
        from learners join plateaus using (learning_rate) group by all
    """)
    simulated, exact, small_rate = map(np.asarray, plateaus.columns)
    assert len(simulated) == 2
    np.testing.assert_allclose([exact, small_rate], [simulated] * 2, rtol=0.1)
