from dataclasses import replace

import numpy as np
import pytest

import tdray
from tdray.analysis.remapping import controlled
from tdray.core.errors import InputError, WorkError
from tests.analysis.remapping.small import job, section

ODD = "<b>$x_'"


def renamed(recording, prefix="new"):
    spikes = {f"{prefix}{99 - int(cell)}": times for cell, times in recording.spikes.items()}
    return replace(recording, spikes=spikes)


def tripled(recording):
    return replace(recording, spikes={c: np.repeat(t, 3) for c, t in recording.spikes.items()})


def side(sign):
    def keep(recording):
        hidden = sign * (recording.position[:, :1] - 75) < 0
        return replace(recording, position=np.where(hidden, np.nan, recording.position))

    return keep


def far_from_its_reward(recording, distance):
    """Neither epoch is tracked within `distance` of the first reward."""
    for epoch in ("pre", "post"):
        path = recording[epoch]["position"]
        x, y = recording["rewards"][0]
        path["x"] = np.where(np.hypot(path["x"] - x, path["y"] - y) < distance, np.nan, path["x"])
    return recording


@pytest.fixture(autouse=True, scope="module")
def _no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tdray.experiments.compare.report.sections", lambda results: [])
        yield


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    recordings = [
        section("plain", "a"),
        section("again", "a", seed=2),
        section("other", ODD, seed=1),
        section("strangers", "c", seed=3, post=renamed),
        section("apart", "c", seed=4, pre=side(1), post=side(-1)),
        section("mute", "c", seed=5, post=lambda same: replace(same, spikes={"1": np.empty(0)})),
        far_from_its_reward(section("far", "c", seed=6), 25),
    ]
    return tdray.run(job(*recordings), tmp_path_factory.mktemp("out"), workers=0, quiet=True)


def rows(results, query):
    return [tuple(row.values()) for row in results.sql(query).to_pylist()]


def test_one_primary_row_for_each_recording_and_a_row_for_each_policy(results):
    primary = rows(results, 'select recording, policy from effects where "primary" order by 1')
    assert primary == [("again", "post"), ("other", "post"), ("plain", "post")]
    assert len(results.table("effects")) == 9


def test_effects_follow_from_the_other_tables(results):
    for row in results.table("effects").to_pylist():
        where = f"where recording = '{row['recording']}' and policy = '{row['policy']}'"
        draws = np.ravel(rows(results, f"select effect from null_draws {where}"))
        assert row["unchanged_p_value"] == (1 + (draws >= row["effect"]).sum()) / 20
        effect, share = np.array(
            rows(results, f"select effect, exchanged from exchange_draws {where}")
        ).T
        as_large = effect - row["null_mean"] * (1 - 2 * share) >= row["net_effect"] - 1e-6
        assert row["p_value"] == max(row["unchanged_p_value"], (1 + as_large.sum()) / 20)
        assert row["net_effect"] == pytest.approx(row["effect"] - row["null_mean"])
        assert row["floor_effect"] + row["speed_effect"] == pytest.approx(row["effect"])
        query = f"select update, value_error from expected_curves {where} order by epoch, update"
        post, pre = (
            np.trapezoid(c[:, 1], c[:, 0]) for c in np.split(np.array(rows(results, query)), 2)
        )
        assert row["effect"] == pytest.approx(np.log(pre / post))


def test_scaling_reordering_and_renaming_leave_every_figure(results, tmp_path):
    changed = section("plain", pre=renamed, post=lambda same: tripled(renamed(same)))
    again = tdray.run(job(changed), tmp_path, workers=0, quiet=True)
    query = (
        "select effect, p_value, net_effect, floor_effect, coalesce(sham_effect, 0) from effects"
    )
    plain, relabelled = (
        rows(each, f"{query} where recording = 'plain' order by policy")
        for each in (results, again)
    )
    np.testing.assert_allclose(relabelled, plain, atol=1e-5)


def test_recordings_with_nothing_in_common_are_named_and_left_out(results):
    skipped = dict(rows(results, "select recording, reason from comparisons where status != 'ok'"))
    assert "no cell fires in both" in skipped["strangers"]
    assert "too little ground in common" in skipped["apart"]
    assert "no spikes" in skipped["mute"]
    assert "cm from the nearest bin that can be compared" in skipped["far"]
    assert all(f"Skipped: {name}" in results.summary for name in skipped)


def test_an_animal_counts_once_however_many_recordings_it_has(results):
    net = dict(rows(results, 'select recording, net_effect from effects where "primary"'))
    query = "select animals, mean from cohort where policy = 'post' and measure = 'net_effect'"
    ((animals, mean),) = rows(results, f"{query} and left_out is null")
    own = (net["plain"] + net["again"]) / 2
    assert (animals, mean) == (2, pytest.approx((own + net["other"]) / 2))
    ((verdict,),) = rows(
        results, query.replace("animals, mean", "verdict") + " and left_out is null"
    )
    assert results.summary.startswith(f"{verdict}: ")


def test_a_reward_just_off_the_ground_is_moved_and_the_answer_says_so(tmp_path):
    results = tdray.run(job(far_from_its_reward(section("r"), 13)), tmp_path, workers=0, quiet=True)
    ((shift,),) = rows(results, "select reward_shift from comparisons")
    assert 5 < shift < 15
    assert f"covered in r (by {shift:.1f} cm)" in " ".join(results.summary.split())


def test_a_verdict_covers_the_jobs_recordings_and_no_others(tmp_path):
    tdray.run(job(section("old", "a"), section("dropped", "b", 1)), tmp_path, workers=0, quiet=True)
    results = tdray.run(job(section("new", "a")), tmp_path, workers=0, quiet=True)
    assert rows(results, "select distinct animal, recordings from animals") == [("a", 1)]
    assert rows(results, "select distinct animals from cohort") == [(1,)]
    assert len(results.table("comparisons")) == 3
    assert "this job does not list (2)" in " ".join(results.summary.split())


def copied(recording):
    """On another clock, at another frame rate, with other names for the cells, and only in part."""
    spikes = {cell: times[times > 100] + 5000 for cell, times in renamed(recording).spikes.items()}
    late = np.flatnonzero(recording.time > 100)[::2]
    return replace(
        recording,
        time=recording.time[late] + 5000,
        position=recording.position[late],
        spikes=spikes,
    )


def halved(recording):
    """The first epoch's path in two halves, each with all of its spikes."""
    whole = recording["pre"]
    early = whole["position"]["time"] < 200
    return recording | {
        epoch: whole
        | {"position": whole["position"] | {"x": np.where(half, whole["position"]["x"], np.nan)}}
        for epoch, half in (("pre", early), ("post", ~early))
    }


def part(name, animal=None, **keys):
    recording = section(name, animal)
    return recording | {epoch: recording[epoch] | keys for epoch in ("pre", "post")}


@pytest.mark.parametrize(
    ("recordings", "message"),
    [
        ([section("x", "a"), section("y", "b")], "pre of recording 'x' and pre of recording 'y'"),
        ([section("x"), section("y", pre=copied, post=copied)], "'x' and post of recording 'y'"),
        (
            [section("x", "a"), section("y", "b", seed=1) | {"post": section("x")["pre"]}],
            "post of recording 'y'",
        ),
        ([section("x") | {"post": section("x")["pre"]}], "pre of recording 'x' and post of"),
        ([part("x", window=[0, 220]), part("y", window=[200, 400])], "same stretch"),
        ([part("x", "a", cells=["1", "2"]), part("y", "b", cells=["3", "4"])], "same stretch"),
        ([section("x", "Rat 1"), section("y", "rat1", seed=1)], "'Rat 1' and 'rat1'"),
        ([section("x", "a"), section("y", seed=1)], "'y' needs an `animal`"),
    ],
    ids=[
        "same files",
        "a copy",
        "one epoch",
        "pre as post",
        "overlap",
        "two animals",
        "spelling",
        "unnamed",
    ],
)
def test_nothing_counts_twice(recordings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tdray.run(job(*recordings), tmp_path, workers=0, quiet=True)


@pytest.mark.parametrize(
    "recordings",
    [
        [part("x", window=[0, 200]), part("y", window=[200, 400])],
        [part("x", "a", cells=["1", "2"]), part("y", "a", cells=["3", "4"])],
        [section("x", "a"), section("y", "a", seed=1) | {"pre": section("x")["pre"]}],
        [halved(section("x")), section("y", seed=1)],
    ],
    ids=["other times", "other cells", "one baseline", "one file of spikes for two paths"],
)
def test_other_parts_of_the_same_files_are_welcome(recordings):
    assert len(tdray.load_job(job(*recordings)).plan().maps.recordings) == 2


def test_a_failed_recording_is_retried_and_the_others_are_kept(tmp_path, monkeypatch):
    recordings = section("first"), section("second", seed=1)
    real = controlled.sham_sites
    second = recordings[1]["rewards"]

    def fail(states, *rest):
        if np.abs(states.reward_sites - second).max() < 8:
            raise ZeroDivisionError("broken")
        return real(states, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(controlled, "sham_sites", fail)
        with pytest.raises(WorkError, match=r"second: .*broken"):
            tdray.run(job(*recordings), tmp_path, workers=0, quiet=True)
    query = "select seconds from comparisons where recording = 'first'"
    before = rows(tdray.open_results(tmp_path), query)
    results = tdray.run(job(*recordings), tmp_path, workers=0, quiet=True)
    assert rows(results, query) == before
    assert rows(results, "select distinct animal, recordings from animals") == [("unnamed", 2)]
    with pytest.raises(InputError, match="compare"):
        tdray.run(job(*recordings), tmp_path, workers=0, overrides={"compare.draws": 39})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"post": None}, "'r' needs `post`"),
        ({"rewards": []}, "'r' needs `rewards`"),
        ({"rewards": [[400, 3]]}, "outside the arena"),
        ({"post": section("r", post=renamed)["post"]}, "no recording can be compared. r: no cell"),
    ],
)
def test_a_job_that_cannot_be_compared_is_refused(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tdray.run(job(section("r") | change), tmp_path, workers=0, quiet=True)
