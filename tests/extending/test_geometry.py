"""A geometry from outside the package takes one module, torus.py, and one line."""

import numpy as np
import pytest

import tdray
from tdray.core.errors import InputError
from tdray.tasks.arena import SHAPES, Arena
from tests.recordings.builders import field, sweep

ARENA = {"shape": "torus", "side": 60, "bin": 6}
SQUARE = {"shape": "rectangle", "x": [0, 60], "y": [0, 60], "bin": 6}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(SHAPES, "torus", "tests.extending.torus:Torus")


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_gridworlds_walker_crosses_the_seam(workers, tmp_path):
    """An actor never runs the line that registers the shape."""
    job = {
        "kind": "sweep",
        "arena": ARENA,
        "task": {"type": "gridworld", "rewards": [[3, 3]], "policy": "goal_seeking"},
        "features": {"type": "tabular"},
        "td": {"learning_rate": 5, "updates": 100, "episode_length": 20},
    }
    results = tdray.run(job, tmp_path, workers=workers, quiet=True, report=False)
    values = results.table("true_values")["true_value"].to_numpy().reshape(10, 10)
    np.testing.assert_allclose(values[1:, 1:], values[:0:-1, :0:-1])
    errors = results.sql("select value_error from curves order by update")["value_error"].to_numpy()
    assert errors[-1] < errors[0] / 2


def test_a_rate_map_is_smoothed_across_the_seam(tmp_path):
    time = 0.04 * np.arange(4000)
    path = sweep(time, high=(60, 60))
    epoch = {"position": np.c_[time, path], "spikes": {"a": field(time, path, (0, 30), width=4)}}
    far_side = {}
    for shape, arena in {"torus": ARENA, "rectangle": SQUARE}.items():
        job = {"kind": "maps", "arena": arena}
        job["recording"] = {"name": "made up", "pre": epoch}
        results = tdray.run(job, tmp_path / shape, workers=0, quiet=True, report=False)
        far_side[shape] = results.sql("select max(rate) from rate_maps where x = 57")[0][0].as_py()
    assert far_side["torus"] > 2
    assert far_side["rectangle"] == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"side": -1}, "side: input should be greater"), ({"sied": 3}, "did you mean 'side'")],
)
def test_its_own_keys_are_checked(keys, message):
    task = {"type": "gridworld", "rewards": [[3, 3]]}
    with pytest.raises(InputError, match=message):
        tdray.learn(task, {"type": "tabular"}, arena=ARENA | keys, learning_rate=1, updates=1)


def test_it_keeps_its_shape_in_other_bins_and_its_keys_tell_arenas_apart():
    coarse = Arena(**ARENA).geometry.rebinned(10)
    assert coarse.blur(np.eye(36, 1))[-1] > 0
    assert Arena(**ARENA | {"side": 90}).geometry.shape == (15, 15)
