import numpy as np
import pytest

import tdray
from tdray.experiments.maps.cohort import write_cohort
from tdray.recordings.frames import clean
from tdray.recordings.movement import speeds_by_rewards
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import NO_NUISANCES, Rat, simulate


def laps(**settings):
    return simulate(Rat(**NO_NUISANCES | {"pre_duration": 300, "post_duration": 300} | settings), 1)


@pytest.mark.parametrize("track", ["line", "belt", "corridor"])
def test_the_animal_slows_at_each_epochs_own_reward(track):
    rat = laps(track=track, cells=1, moved_reward=True)
    sites = rat.earlier_rewards, rat.rewards
    assert 59 < abs(sites[0][0][0] - sites[1][0][0]) < 91
    for recording, own, other in zip(rat.epochs.values(), sites, sites[::-1], strict=True):
        frames = clean(recording, rat.arena.geometry, MapSettings())
        assert frames.tally["frames_jump"] == 0
        assert (frames.place[frames.kept, 2].mean() > 0.3) == (track == "line")
        assert speeds_by_rewards(frames, own)[0] < 0.6 * speeds_by_rewards(frames, other)[0]


def test_a_belts_fields_are_pulled_the_shorter_way_round():
    rat = laps(track="belt", cells=60, pull=1)
    geometry, moved = rat.arena.geometry, []
    for early, late in zip(*(cells.values() for cells in rat.truth.values()), strict=True):
        before, after = (geometry.distance(c.centres, np.array(rat.rewards)) for c in (early, late))
        moved.append(after - before * (1 - np.exp(-0.5 * (before / 30) ** 2)))
    np.testing.assert_allclose(np.concatenate(moved), 0, atol=1e-9)


def test_the_settings_of_laps_need_a_track():
    with pytest.raises(ValueError, match="moved_reward is a setting of laps"):
        Rat(moved_reward=True)


def test_a_written_cohort_runs_with_each_epochs_own_reward(tmp_path):
    options = {"track": "corridor", "moved_reward": True, "cells": 2, "duration": 60}
    job = write_cohort(tmp_path / "laps", recordings=1, **options)
    job.write_text(job.read_text().replace('kind = "compare"', 'kind = "maps"'))
    results = tdray.run(job, tmp_path / "out", workers=0, quiet=True, report=False)
    assert len(set(results.table("rewards")["x"].to_pylist())) == 2
    assert set(results.table("rate_maps")["direction"].to_pylist()) == {"forward"}
    assert results.table("epochs")["coverage"].to_pylist() == [1, 1]
