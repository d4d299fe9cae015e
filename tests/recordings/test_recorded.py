import pickle

import numpy as np
import pytest

import tdray
from tdray.core.errors import InputError
from tdray.core.settings import fingerprint
from tdray.recordings.recorded import RecordedFeatures, RecordingTask
from tdray.tasks.gridworld import Gridworld
from tdray.tasks.states import States
from tests.recordings.builders import BOX, bump, field, rates, recording, sweep

TIME = np.arange(10_000) * 0.04
WHOLE = sweep(TIME)
HOLED = np.where(np.linalg.norm(WHOLE - 75, axis=1, keepdims=True) < 25, np.nan, WHOLE)
SPIKES = {"a": field(TIME, WHOLE, (30, 40)), "b": field(TIME, WHOLE, (120, 90)), "c": np.empty(0)}
REWARDS = [[31, 40]]


def files(position):
    return {"position": np.column_stack([TIME, position]), "spikes": SPIKES}


def task(position=HOLED, **settings):
    return RecordingTask.model_validate(files(position) | {"rewards": REWARDS} | settings).build(
        BOX
    )


def features(states, **settings):
    return RecordedFeatures.model_validate(settings).matrix(states)


def test_the_states_are_the_valid_bins_and_the_features_their_rates():
    chain, expected = task(), rates(recording(TIME, HOLED, **SPIKES))
    np.testing.assert_array_equal(chain.states.bins, np.flatnonzero(np.isfinite(expected[:, 0])))
    assert chain.states.coordinates[chain.rewards == 1].tolist() == [[31.5, 40.5]]
    expected = expected[chain.states.bins]
    np.testing.assert_allclose(features(chain.states, normalise="raw"), expected)
    np.testing.assert_allclose(
        features(chain.states, normalise="raw", cells="b"), expected[:, 1:2], 1e-5
    )
    assert features(chain.states, normalise="peak").max(axis=0).tolist() == [1, 1, 0]
    power = chain.process(350).visits @ np.square(features(chain.states)).sum(axis=1)
    assert power == pytest.approx(1)
    assert type(pickle.loads(pickle.dumps(chain)).states) is States


def test_the_valid_bins_can_carry_another_policy():
    random, seeking = (task(policy=policy) for policy in ("random", "goal_seeking"))
    assert np.diff(random.transitions.indptr).max() == 4
    assert seeking.process(100).flow.reward.sum() > 10 * random.process(100).flow.reward.sum()


def test_recorded_cells_serve_a_gridworld_only_where_their_rates_are_known():
    states = Gridworld(rewards=REWARDS).build(BOX).states
    found, expected = (
        features(states, **files(WHOLE), normalise="raw"),
        rates(recording(TIME, WHOLE, **SPIKES)),
    )
    np.testing.assert_allclose(found[np.isfinite(expected)], expected[np.isfinite(expected)], 1e-5)
    with pytest.raises(InputError, match=r"unknown in \d+ of the task's 2,500 states"):
        features(states, **files(HOLED))
    with pytest.raises(InputError, match="set `position`"):
        features(states)
    with pytest.raises(InputError, match=r"need a task in an \[arena\]"):
        features(States.numbered(5), **files(WHOLE))


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    for kind in ("sweep", "evolve"):
        monkeypatch.setattr(f"tdray.experiments.{kind}.report.sections", lambda _: [])


def sweep_job(arena, task):
    td = {"learning_rate": 0.3, "updates": 200, "episode_length": 50}
    common = {"seeds": 1, "arena": arena, "task": {"type": "recording"} | task, "td": td}
    return {"kind": "sweep", "features": {"type": "recorded"}} | common


def test_every_curve_is_finite_round_a_hole(tmp_path):
    job = sweep_job(BOX.model_dump(), files(HOLED) | {"rewards": REWARDS})
    results = tdray.run(job, out=tmp_path, workers=0, quiet=True)
    assert np.isfinite(results.table("curves")["summed_error"]).all()
    assert len(results.table("states")) == len(task().states) < 2400


@pytest.fixture
def stensola(shared_data):
    path = {"position": shared_data / "stensola2012-mec", "position_scale": 0.45}
    arena = {"x": [-75, 75], "y": [-75, 75], "bin": 6}
    return sweep_job(arena, path | {"rewards": [[-29, -20], [25, -14], [-2, 34]]})


def test_a_sweep_learns_from_the_real_path_and_cells(stensola, tmp_path):
    results = tdray.run(stensola, out=tmp_path, workers=0, quiet=True)
    errors = results.sql("select value_error from curves order by update")["value_error"].to_numpy()
    assert errors[-1] < 0.95 * errors[0]


def test_an_evolution_runs_on_the_real_path(stensola, tmp_path):
    changes = {
        "kind": "evolve",
        "features": {"type": "place", "count": 8, "width": 10},
        "search": {"generations": 2, "population": 12, "elites": 3},
    }
    results = tdray.run(stensola | changes, out=tmp_path, workers=0, quiet=True)
    assert results.table("evolutions")["status"].to_pylist() == ["ok"]
    assert np.isfinite(results.table("solutions")["score"]).all()
    walls = np.abs([results.table("fields")[axis] for axis in "xy"])
    assert walls.shape == (2, 16)
    assert walls.max() <= 78


def test_a_key_with_its_default_value_overrides_the_tasks(tmp_path):
    keys = {"position_offset": [-4, 0], "window": [0, 300], "maps": {"sigma": 5, "min_speed": 1}}
    own = files(sweep(TIME, (10, 10), (140, 140)))
    states = RecordingTask.model_validate(own | keys | {"rewards": REWARDS}).build(BOX).states
    inherited = features(states)
    for change in ({"position_offset": [0, 0]}, {"window": None}, {"maps": {"min_speed": 3}}):
        whole = keys | change | {"maps": keys["maps"] | change.get("maps", {})}
        section = RecordedFeatures.model_validate(change | {"normalise": "raw"})
        expected = features(states, **own, **whole, normalise="raw")
        np.testing.assert_array_equal(section.matrix(states), expected)
        assert fingerprint(section) != fingerprint(RecordedFeatures(normalise="raw"))
        for dumped in (section.model_dump(mode="json"), section.model_dump(exclude_unset=True)):
            np.testing.assert_array_equal(features(states, **dumped), expected)
    # A stored job spells out every default, and still inherits.
    np.testing.assert_array_equal(features(states, **RecordedFeatures().model_dump()), inherited)


def imaged_files(offset=0):
    values = np.column_stack([bump(WHOLE, (30, 40)), bump(WHOLE, (120, 90)), TIME % 7, 0 * TIME])
    values[WHOLE[:, 0] < 60, 2] = np.nan
    activity = {"time": TIME, "activity": values + offset}
    return {"position": np.column_stack([TIME, WHOLE]), "activity": activity, "rewards": REWARDS}


@pytest.mark.parametrize("offset", [-3, 200])
def test_scaled_features_of_imaged_cells_have_no_offset(offset):
    plain, shifted = (
        RecordingTask.model_validate(imaged_files(o)).build(BOX).states for o in (0, offset)
    )
    np.testing.assert_allclose(
        features(shifted, normalise="raw"), features(plain, normalise="raw") + offset, atol=1e-3
    )
    for how in ("peak", "power"):
        np.testing.assert_allclose(
            features(shifted, normalise=how), features(plain, normalise=how), atol=2e-3
        )
    peaks = features(shifted, normalise="peak")
    assert (peaks.min(), peaks.max(axis=0).tolist()) == (0, [1, 1, 0])


def test_a_sweep_says_which_cells_its_features_leave_out(tmp_path):
    job = sweep_job(BOX.model_dump(), imaged_files())
    job["features"]["maps"] = {"min_reliability": 0.9}
    results = tdray.run(job, out=tmp_path, workers=0, quiet=True, report=False)
    assert "Cells of the features 'recorded' left out: 2 by reliability." in results.summary
    assert np.isfinite(results.table("curves")["summed_error"]).all()


def test_spikes_take_the_place_of_the_tasks_activity_and_its_keys():
    keys = imaged_files() | {"activity_unit": "dF/F"}
    states = RecordingTask.model_validate(keys).build(BOX).states
    np.testing.assert_allclose(features(states, spikes=SPIKES), features(task(WHOLE).states))


def test_an_evolution_runs_on_the_path_of_an_imaged_epoch(tmp_path):
    job = sweep_job(BOX.model_dump() | {"bin": 10}, imaged_files()) | {
        "kind": "evolve",
        "features": {"type": "place", "count": 4, "width": 20},
        "search": {"generations": 1, "population": 4, "elites": 2},
    }
    job["td"]["updates"] = 10
    results = tdray.run(job, out=tmp_path, workers=0, quiet=True, report=False)
    assert results.table("evolutions")["status"].to_pylist() == ["ok"]
    assert len(results.table("states")) == 15 * 15
