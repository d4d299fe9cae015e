"""Small versions of the studies behind docs/compare.md."""

import numpy as np

from jobs.studies import compare


def shares(study, count, tmp_path, data=None, only=None):
    chosen = compare.conditions(study, count, data)
    chosen = {name: chosen[name] for name in only or chosen}
    found = compare.run(chosen, tmp_path / "log", first_seed=0, workers=0)
    assert compare.run(chosen, tmp_path / "log", first_seed=0, workers=0) == found
    return np.array([row["p_value"] for rows in found.values() for row in rows])


def test_unchanged_cells_are_seldom_flagged(tmp_path):
    p = shares("calibration", 3, tmp_path)
    assert len(p) == 12
    assert (p <= 0.05).sum() <= 2
    assert 0.25 < p.mean() < 0.75


def test_a_strong_pull_is_found(tmp_path):
    assert (shares("power", 8, tmp_path, only=["20 cells, pull 0.5"]) <= 0.05).sum() >= 3


def test_real_spikes_dealt_at_random_are_seldom_flagged(tmp_path, shared_data):
    p = shares("real-spikes", 2, tmp_path, shared_data, ["Stensola, blocks dealt at random"])
    assert (p <= 0.05).sum() <= 1
