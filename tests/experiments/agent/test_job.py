from pathlib import Path

import numpy as np
import pytest

import tdray
from tdray import InputError, WorkError
from tdray.agents import kernel, wide
from tdray.agents.navigation import Navigation
from tdray.agents.world import move, reward
from tdray.cluster.pool import Card, Pool
from tdray.core.cards import no_card
from tdray.experiments import runner
from tdray.experiments.agent import packing
from tdray.tasks.arena import Arena
from tests.experiments.agent.small import ARENA, JOB, OPEN, column, contents, run

NOISY = {"agent.noise": 1e-3, "block": 7, "phase": [{"trials": 30, "rewards": [60]}]}


def test_the_shipped_job_gives_the_reference_run(tmp_path, repository):
    changes = {"seeds": 1, "agent.trials": 50_000, "record": [10_000]}
    results = run(tmp_path, changes, repository / "jobs/agent.toml")
    query = """
        select avg(steps), avg(width), avg(sqrt(peak)), avg(x) - 100
        from trials join agent_fields using (trial) group by trial order by trial
    """
    found = np.array(list(results.rows(query)[1]))
    np.testing.assert_allclose(found[:, :3], [[22.4, 14.7, 0.550], [22.1, 14.8, 0.567]], rtol=0.1)
    np.testing.assert_allclose(found[:, 3], [-1.8, -2.1], atol=0.5)


def test_the_tables_hold_what_the_python_call_returns(tmp_path):
    grid = {"trials": [50, 20], "adapt": [[], ["amplitudes"]]}
    phases = [{"trials": 10, "starts": [140]}]
    results = run(tmp_path, {"agent": grid, "block": 20, "record": [5], "phase": phases})
    acted = tdray.act(
        JOB["task"],
        JOB["features"],
        arena=ARENA,
        seeds=2,
        block=20,
        record=5,
        phases=phases,
        **grid,
    )
    assert acted.trials.tolist() == [20, 30, 40, 50, 60]
    assert acted.record.tolist() == [0, 5, 20, 30, 50, 60]
    assert acted.settings.trials.tolist() == [60, 60, 30, 30]
    assert acted.settings.adapt.tolist() == ["nothing", "amplitudes"] * 2
    for table, name, array in (
        ("trials", "t.steps", acted.steps),
        ("trials", "summed_return", acted.summed_return),
        ("agent_fields", "x", acted.centres),
        ("agent_fields", "t.peak", acted.peaks),
        ("agent_fields", "critic_weight", acted.critic),
        ("agent_fields", "actor_weights[2]", acted.actor[..., 1]),
    ):
        order = "seed, a.trials desc, adapt desc, trial" + ", feature" * (table != "trials")
        query = f"select {name} from {table} t join agents a using (agent_id) order by {order}"
        np.testing.assert_array_equal(column(results, query), array[~np.isnan(array)])

    np.testing.assert_allclose(acted.centres[0, 0, 0, :, 0], np.linspace(0, 200, 16), atol=1e-4)
    np.testing.assert_allclose(acted.widths[~np.isnan(acted.widths)], 15, rtol=1e-6)
    assert np.nanmax(abs(acted.peaks[:, 0] - 0.25)) == 0 < np.nanmax(abs(acted.peaks[:, 1] - 0.25))
    totals = "select round(sum(steps * block)) from trials group by agent_id order by agent_id"
    assert column(results, totals) == column(results, "select steps from agents order by agent_id")


def test_each_phase_has_its_own_start_and_walls(tmp_path):
    phases = [{"trials": 20}, {"trials": 20, "walls": []}, {"trials": 20, "starts": [[45, 10]]}]
    changes = OPEN | {"agent": {}, "phase": phases, "record": list(range(60)), "seeds": 1}
    query = """
        select (trial - 1) // 20 as phase, round(max(x) filter (step = 0)),
            bool_or((x < 50) != (last_x < 50) and greatest(y, last_y) < 60)
        from (select *, lag(x) over w as last_x, lag(y) over w as last_y from agent_paths
            window w as (partition by trial order by step))
        group by phase order by phase
    """
    found = list(run(tmp_path, changes).rows(query)[1])
    assert found == [(0, 25, False), (1, 25, True), (2, 45, True)]


@pytest.mark.parametrize("fault", [KeyboardInterrupt, RuntimeError])
def test_a_resumed_run_gives_the_rows_of_an_undisturbed_one(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(packing, "CALL_SECONDS", 7.5e-5)  # 11 trials
    monkeypatch.setattr(packing, "MOST_PACKED", 1)
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    undisturbed, real, begun = contents(run(tmp_path / "whole", NOISY)), kernel.run_trials, []

    def struck(*arguments):
        begun.append(arguments[-2])
        if begun.count(33) == 2 and begun[-1] == 33:
            raise fault("struck")
        return real(*arguments)

    monkeypatch.setattr(kernel, "run_trials", struck)
    with pytest.raises(WorkError if fault is RuntimeError else fault, match="struck"):
        run(tmp_path / "out", NOISY)
    before = len(begun)
    assert contents(run(tmp_path / "out", NOISY)) == undisturbed
    assert begun[before] == min(begun[before:]) == 33
    assert not list(Path(tmp_path, "out").glob("checkpoints/*"))


def test_an_agent_depends_neither_on_the_others_nor_on_what_is_stored(tmp_path):
    run(tmp_path / "grown", NOISY | {"seeds": [1]})
    grown = run(tmp_path / "grown", NOISY)
    assert contents(grown) == contents(run(tmp_path / "whole", NOISY))
    other = run(tmp_path / "other", NOISY | {"record": [13], "block": 1})
    last = "from agent_fields where trial = 80 order by all"
    assert other.sql(last) == grown.sql(last)
    with pytest.raises(InputError, match="block was 7"):
        run(tmp_path / "grown", NOISY | {"block": 1})


@pytest.mark.slow
def test_the_rows_are_the_same_on_actors(tmp_path):
    rows = [contents(run(tmp_path / str(n), NOISY, workers=n)) for n in (0, 2)]
    assert rows[0] == rows[1]


def test_agents_side_by_side_give_the_rows_of_a_core_even_if_stopped(tmp_path, monkeypatch):
    changes = NOISY | {"agent.learning_rate": [0.01, 1e3], "task.starts": [100, 140]}
    on_cores, real, begun = contents(run(tmp_path / "cores", changes)), wide.run_group, []

    def struck(*arguments):
        begun.append(len(arguments[-1]))
        if len(begun) == 12:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Pool, "card", lambda self: Card("pretend", 1.0, 2**34))
    monkeypatch.setattr(packing, "STEP_SECONDS", 1.0)
    monkeypatch.setattr("tdray.experiments.agent.units.CardCall", tuple)
    monkeypatch.setattr(packing, "CALL_SECONDS", 0.1)
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(wide, "run_group", struck)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "card", changes)
    on_card = contents(run(tmp_path / "card", changes))
    assert set(begun) == {4}
    assert sorted(on_card["agents"]["status"].to_pylist()) == ["diverged"] * 2 + ["ok"] * 2
    assert on_card["agents"] == on_cores["agents"]
    sound = [row["agent_id"] for row in on_card["agents"].to_pylist() if row["status"] == "ok"]
    for name in ("trials", "agent_fields", "agent_paths"):
        assert len(on_card[name]) == len(on_cores[name])
        for ours, theirs in zip(on_card[name].to_pylist(), on_cores[name].to_pylist(), strict=True):
            if theirs.pop("agent_id") in sound:
                for key in theirs.keys() - {"elongation", "angle"}:
                    assert ours[key] == pytest.approx(theirs[key], rel=1e-4, abs=1e-4)


def test_only_a_wide_grid_asks_for_a_card_and_its_groups_fit():
    def packed(seeds, find_card):
        job = tdray.load_job(JOB, {"seeds": seeds, "agent.trials": 20_000})
        return list(packing.packs(job.grid(), job.seeds, find_card))

    assert not any(pack.wide for pack in packed(1000, pytest.fail) + packed(60_000, no_card))
    groups = packed(60_000, lambda: Card("pretend", 0.25, 2**32))
    assert [(len(pack.members), pack.wide) for pack in groups] == [(30_000, True)] * 2
    assert not any(pack.wide for pack in packed(60_000, lambda: Card("pretend", 0.01, 2**26)))


def test_the_summary_names_agents_that_never_finish(tmp_path):
    assert "2 agents did not learn" in run(tmp_path, {"task.enough": 80}).summary
    assert "did not learn" not in run(tmp_path / "near", {"task.enough": 1e-9}).summary


def test_divergence_is_a_row(tmp_path):
    grid = {"learning_rate": [0.01, 1e3, 1e30], "field_rate": [1e-4, 1e30], "trials": 50}
    results = run(tmp_path, {"agent": grid, "seeds": 1, "task.starts": [140]})
    query = """
        select status, diverged_at, (select max(trial) from trials where agent_id = a.agent_id),
            (select count(*) - count(x + peak) from agent_fields where agent_id = a.agent_id)
        from agents a order by learning_rate, field_rate
    """
    sound, *others = results.rows(query)[1]
    assert sound == ("ok", None, 50, 0)
    for status, at, last, unknown in others:
        assert (status, unknown) == ("diverged", 0)
        assert at - 1 <= (last or 0) <= at < 50
    assert "5 agents, in " in results.summary
    acted = tdray.act(JOB["task"] | {"starts": [140]}, JOB["features"], arena=ARENA, **grid)
    assert acted.diverged_at.tolist() == [[-1, *(row[1] for row in others)]]
    assert np.isnan(acted.steps[0, 1:, -1]).all()


BLOCK = [[[20, 20], [32, 20]], [[32, 20], [32, 32]], [[32, 32], [20, 32]], [[20, 32], [20, 20]]]
SHUT = [[[50, 0], [50, 80]]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (OPEN | {"task.starts": [[50, 30]]}, r"task.starts: \[50, 30\] lies inside a wall"),
        (OPEN | {"arena.walls": BLOCK}, r"task.starts: \[25, 25\] lies inside a wall"),
        (OPEN | {"arena.walls": SHUT}, r"task.rewards: \[75, 25\] cannot be reached .* walls"),
        (
            OPEN | {"arena.walls": SHUT, "task.starts": [[90, 9], [9, 9]]},
            r"from \[9, 9\] no reward",
        ),
        (OPEN | {"phase": [{"trials": 1, "walls": SHUT}]}, "phase.0.rewards: .* cannot be reached"),
        (OPEN | {"task.starts": [25]}, "task.starts: should be points"),
        (OPEN | {"arena.shape": "circle", "task.starts": [[1, 31]]}, "outside the arena"),
        (OPEN | {"features.count": 17}, "17 fields make no even lattice"),
        (OPEN | {"features.width": 50}, "at most 35.4 cm wide"),
        ({"task.time_limit": 10}, "the way is 125 cm, .* go 64.29 cm"),
        ({"task.enough": 86}, "task.enough: 86 cannot be collected: from 25, .* at most 84.8"),
        ({"task.time_limit": 18}, "enough: 5 cannot be collected"),
        ({"task.rewards": [60, 150], "task.enough": 100}, "100 cannot be collected"),
        ({"task.starts": [150, 25], "task.enough": 90}, "90 cannot be collected: from 25"),
        ({"phase": [{"trials": 1, "enough": 500}]}, "phase.0.enough: 500 cannot be collected"),
        (OPEN | {"task.time_limit": 15}, "enough: 5 cannot be collected"),  # round the wall
        ({"task.step": 1.15}, "cannot be reached from any start: the way is 125 cm"),
        ({"features.centres": list(range(1000, 1016))}, "are they in cm"),
        ({"task.starts": [201]}, "task.starts: 201 lies beyond the track"),
        ({"task.step": 1000}, "task.step: 1000 cm is more"),
        ({"phase": [{"trials": 1, "walls": SHUT}]}, "phase.0.walls: a track takes no 'walls'"),
        ({"phase": [{"trials": 1, "reward": [1]}]}, "did you mean 'rewards'"),
        ({"arena": {"shape": "track", "nodes": [[0, 0], [200, 0]]}}, "a track with a `length`"),
        ({"agent": {}}, "agent.trials: missing"),
        ({"agent.adapt": ["centers"]}, "agent.adapt.* 'centres'"),
        ({"agent.adapt": [["centres"], "widths"]}, "agent.adapt"),
        ({"features.elliptic": True}, "only one width"),
        ({"features.centres": [[1, 2]]}, "features.centres: should be"),
        ({"features.centres": "evenly"}, "evenly: no such file"),
        ({"features.centres": [1, 2]}, "count is 16, but there are 2"),
        ({"features.peak_factors": [1]}, "peak_factors: should have 16"),
        ({"record": [51]}, "record: 51 is past the last trial"),
        ({"agent.trials": 10**9, "block": 1}, "block: an agent would put 1,000,000,000 rows"),
        ({"seeds": 10**6, "agent.noise": [0, 1]}, "2,000,000 agents"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_it_starts(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "out", changes)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("seed", range(20))
def test_what_some_run_collects_is_not_refused(seed):
    rng, arena = np.random.default_rng(seed), Arena(**ARENA, loop=bool(seed % 2))
    sites = 100 + np.cumsum(rng.uniform(0, 15, rng.integers(1, 5)))
    keys = {"starts": [80], "rewards": sites.tolist(), "time_limit": int(rng.integers(14, 40))}
    world = Navigation(**keys, enough=1e-9).world(arena)
    # Each run speeds up, brakes for some steps, and then hovers.
    turn, hover = np.sort(rng.integers(0, 25, (2, 500)), axis=0)
    position, velocity, collected = np.full((1, 500), -0.2), np.zeros((1, 500)), 0
    for n in range(world.time_limit):
        direction = np.where(n < turn, 1, np.where(n < hover, -1, (-1) ** n))
        position, velocity = move(world, position, velocity, direction)
        collected += reward(world, position)
    Navigation(**keys, enough=collected.max()).world(arena)
    with pytest.raises(InputError, match="cannot be collected"):
        Navigation(**keys, enough=3 * collected.max()).world(arena)


def test_fields_are_laid_out_as_asked():
    def first(arena, seed=0, **keys):
        task = {"starts": [[100, 50]], "rewards": [[120, 50]]} if "x" in arena else JOB["task"]
        job = tdray.load_job(
            JOB | {"arena": arena, "task": task, "features": {"type": "place", **keys}}
        )
        return job.features[0].population(job.arena, seed)

    box = {"x": [0, 200], "y": [0, 100]}
    assert first(ARENA | {"loop": True}, count=4).centres.ravel().tolist() == [0, 50, 100, 150]
    assert [len(set(axis)) for axis in first(box, count=32).centres.T] == [8, 4]
    for centres in ("even", "random"):
        spots = first(box | {"shape": "circle"}, count=2000, centres=centres).centres
        areas = np.sum((spots / [100, 50] - 1) ** 2, axis=1)
        np.testing.assert_allclose(np.quantile(areas, [0.25, 0.5, 1]), [0.25, 0.5, 1], atol=0.03)
    assert (
        first(box, 0, centres="random").centres != first(box, 1, centres="random").centres
    ).all()
    given = first(ARENA, centres=np.array([5.0, 9]), width=3, width_factors=[1, 2])
    assert (given.centres.tolist(), given.widths.tolist()) == ([[5], [9]], [3, 6])
