"""Tracks and walls in whole jobs."""

import numpy as np
import pytest

import tdray
from tdray.core.errors import InputError
from tdray.recordings.simulator.rat import NO_NUISANCES, Rat, simulate
from tests.geometry.shapes import BELT, DIVIDED, LINE, W_MAZE, W_NODES, through

TRACK = {"shape": "track", "nodes": [[0, 0], [50, 0], [50, 50]]}
BOX = {"x": [0, 90], "y": [0, 90]}
ARENAS = {"belt": (BELT, [150]), "maze": (W_MAZE, [[109, 120]]), "walls": (DIVIDED, [[20, 20]])}


def run(job, out, report=False):
    return tdray.run(job, out, workers=0, quiet=True, report=report)


def gridworld(arena, rewards=((1, 1),), kind="sweep", **features):
    return {
        "kind": kind,
        "arena": arena,
        "task": {"type": "gridworld", "rewards": list(rewards), "policy": "goal_seeking"},
        "features": {"type": "place", "count": 8} | features,
        "td": {"learning_rate": 0.5, "updates": 20, "episode_length": 20},
    }


def epoch_of(recording):
    return {
        "position": np.column_stack([recording.time, recording.position]),
        "spikes": recording.spikes,
    }


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (gridworld(TRACK | {"edges": [[0, 1], [1, 3]]}), r"edge \[1, 3\] leads to no node"),
        (gridworld(TRACK | {"edges": [[0, 1], [-1, 1]]}), "leads to no node"),
        (gridworld(TRACK | {"edges": [[0, 1]]}), r"in 2 pieces.* nodes \[2\]"),
        (gridworld(TRACK | {"edges": [[0, 1], [1, 0], [1, 2]]}), "given twice"),
        (gridworld(TRACK | {"edges": [[0, 1], [1, 1], [1, 2]]}), "has no length"),
        (gridworld(TRACK | {"nodes": [[0, 0], [9, 0], [9, 9], [0, 0]]}), "with loop = true"),
        (gridworld(TRACK | {"length": 100}), "either `length`"),
        (gridworld({"shape": "track"}), "either `length`"),
        (gridworld({"shape": "track", "length": 1e9}), "more than 4,000 bins"),
        (gridworld({"shape": "track", "length": 1.8}), "at least 3 bins"),
        (gridworld({"length": 100}), "takes no 'length'; set shape = \"track\""),
        (gridworld({"shape": "trak", "length": 100}), "did you mean 'track'"),
        (gridworld(TRACK | BOX), "a track takes no 'x'"),
        (gridworld({"x": [0, 9]}), "'y' is missing"),
        (gridworld(TRACK | {"walls": [[[0, 0], [1, 1]]]}), "takes no 'walls'"),
        (gridworld(BOX | {"walls": [[[5, 5], [5, 5]]]}), "has no length"),
        (gridworld(BOX | {"walls": [[[100, 5], [200, 5]]]}), "lies outside the arena"),
        (gridworld(BOX | {"walls": [[[0, 0], [9, 9]]]}), r"rewards: \[1, 1\] lies inside a wall"),
        (gridworld(TRACK, [[10, 40]]), r"\[10, 40\] lies 40 cm from the track"),
        (gridworld(BELT.model_dump(), [200]), "200 lies beyond the track"),
        (gridworld(BOX, [46, 55]), r"should be points, as in \[\[x, y\]\]"),
        (gridworld(TRACK, type="grid"), "a grid needs an open field"),
        (gridworld(TRACK, stretch=[1, 2]), "features.stretch"),
        (gridworld(TRACK, centres=[[0, 50]], count=1), "features.centres: .* 50 cm from the track"),
        (gridworld(BOX, directional=True), "only the states of a track"),
    ],
)
def test_bad_geometry_is_refused_before_work_starts(job, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(job, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name",
    [pytest.param("belt"), *(pytest.param(n, marks=pytest.mark.slow) for n in ("maze", "walls"))],
)
def test_fields_evolve_and_stay_in_the_arena(name, tmp_path):
    arena, rewards = ARENAS[name]
    job = gridworld(arena.model_dump(), rewards, "evolve", directional=name == "maze")
    job["search"] = {
        "generations": 2,
        "population": 8,
        "elites": 2,
        "controls": ["shifted_rewards"],
    }
    results = run(job, tmp_path, report=name != "belt")
    assert set(results.table("evolutions")["status"].to_pylist()) == {"ok"}
    fields = results.sql("select x, coalesce(y, 0) y, reward_distance, inside from fields")
    centres, geometry = np.column_stack([fields["x"], fields["y"]]), arena.geometry
    np.testing.assert_allclose(geometry.snapped(centres), centres, atol=1e-4)
    states = arena.states(rewards=[np.r_[site, 0][:2] for site in rewards])
    np.testing.assert_allclose(
        fields["reward_distance"], states.reward_distance(centres), atol=1e-4
    )
    assert all(fields["inside"].to_pylist())


def test_a_track_in_an_open_arena_is_refused_until_one_of_them_is_declared(tmp_path):
    time, points = through(np.array(W_NODES)[[0, 1, 2, 3, 2, 4, 5, 4, 2, 3, 2, 1] * 4])
    epoch = {"position": np.c_[time, points], "spikes": {"a": time[::9]}}
    box = {"x": [50, 170], "y": [30, 130]}
    job = {"kind": "maps", "arena": box, "recording": {"name": "w", "pre": epoch}}
    task = {"type": "recording", "rewards": [[109, 110]], **epoch}
    for refused in (job, gridworld(box) | {"task": task}):
        with pytest.raises(InputError, match=r'shape = "track" with nodes .* open = true'):
            run(refused, tmp_path / "refused")
    assert tdray.rate_maps(epoch, arena=box).rates.shape == (1, 40, 34)
    for arena, directions in (
        (box | {"open": True}, {None}),
        (W_MAZE.model_dump(), {"forward", "backward"}),
    ):
        results = run(job | {"arena": arena}, tmp_path / str(len(directions)))
        assert set(results.table("rate_maps")["direction"].to_pylist()) == directions


def test_the_calls_recover_simulated_laps():
    settings = {"track": "line", "cells": 6, "pre_duration": 600, "post_duration": 600}
    rat = simulate(Rat(**NO_NUISANCES | settings | {"directional": 1, "pull": 0}), 0)
    pre, post = map(epoch_of, rat.epochs.values())
    maps = tdray.rate_maps(post, arena=LINE.model_dump())
    for rates, cell in zip(maps.rates, rat.truth["post"].values(), strict=True):
        ways = (maps.x[:, None] - cell.centres[:, 0]) / cell.width
        assert (
            np.corrcoef(rates[:, cell.direction], np.exp(-(ways**2) / 2) @ cell.peaks)[0, 1] > 0.9
        )
        assert np.median(rates[:, 1 - cell.direction]) < 0.5
    few = {"compare": {"draws": 19, "shams": 2}, "td": {"episode_length": 30, "updates": 20}}
    found = tdray.compare(pre, post, rewards=[rat.rewards[0][0]], arena=LINE.model_dump(), **few)
    assert abs(found.map_change) < 0.03 < 0.8 < found.correlation_between
    assert found.reward_shift == 0


def real(shared_data, name, window):
    """The scale of 0.3 cm a pixel is a guess."""
    files = {kind: shared_data / name / f"{kind}.parquet" for kind in ("position", "spikes")}
    return {"name": name, "pre": files | {"position_scale": 0.3, "window": window}}


def test_the_real_linear_tracks_chain_runs_from_end_to_end_as_the_rat_did(shared_data, tmp_path):
    ends = np.array([[41, 42], [142, 120]])
    recording = real(shared_data, "nelpy-linear-track", [4430, 5370])
    job = {"kind": "maps", "arena": {"shape": "track", "nodes": ends.tolist()}}
    results = run(job | {"recording": recording}, tmp_path / "track")
    length, rates = np.linalg.norm(ends[1] - ends[0]), {}
    for source in ("recorded", "sampled"):
        rows = results.sql("from paths where source = ? order by piece, step", [source])
        along = (np.column_stack([rows["x"], rows["y"]]) - ends[0]) @ (ends[1] - ends[0]) / length
        runs = metres = 0
        for piece in np.split(along.clip(0, length), np.flatnonzero(np.diff(rows["piece"])) + 1):
            zone = np.digitize(piece, [15, length - 15])
            runs += np.count_nonzero(np.diff(zone[zone != 1]))
            metres += np.abs(np.diff(piece)).sum() / 100
        rates[source] = runs / metres
    assert rates["sampled"] == pytest.approx(rates["recorded"], rel=0.25), rates
    with pytest.raises(InputError, match="narrow corridors"):
        run(
            job | {"recording": recording, "arena": {"x": [0, 180], "y": [0, 150]}},
            tmp_path / "box",
        )


def test_the_real_w_mazes_chain_jumps_no_gap(shared_data, tmp_path):
    job = {"kind": "maps", "recording": real(shared_data, "nelpy-w-maze", [2220, 3410])}
    results = run(job | {"arena": W_MAZE.model_dump()}, tmp_path / "track")
    longest = "select max(sqrt((next_x - x) ** 2 + (next_y - y) ** 2)) from transitions"
    assert results.sql(longest)[0][0].as_py() < 3.2
    assert results.table("epochs")["strong_components"].to_pylist() == [1]
    arms = results.sql(
        "select distinct round(x / 34) from paths where source = 'sampled' and y > 110"
    )
    assert len(arms) == 3
    with pytest.raises(InputError, match="narrow corridors"):
        run(job | {"arena": {"x": [0, 180], "y": [0, 150]}}, tmp_path / "box")
