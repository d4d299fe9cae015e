from dataclasses import replace

import numpy as np
import pytest

import tdray
from tdray.errors import InputError, WorkError
from tdray.experiments.compare import controlled
from tests.experiments.compare.small import job, section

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


@pytest.fixture(autouse=True, scope="module")
def _no_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tdray.report.compare.sections", lambda results: [])
        yield


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    recordings = [
        section("plain", "a"),
        section("relabelled", "a", pre=renamed, post=lambda same: tripled(renamed(same))),
        section("other", ODD, seed=1),
        section("strangers", "c", post=renamed),
        section("apart", "c", pre=side(1), post=side(-1)),
        section("mute", "c", post=lambda same: replace(same, spikes={"1": np.empty(0)})),
    ]
    return tdray.run(job(*recordings), tmp_path_factory.mktemp("out"), workers=0, quiet=True)


def rows(results, query):
    return [tuple(row.values()) for row in results.sql(query).to_pylist()]


def test_one_primary_row_for_each_recording_and_a_row_for_each_policy(results):
    primary = rows(results, 'select recording, policy from effects where "primary" order by 1')
    assert primary == [("other", "post"), ("plain", "post"), ("relabelled", "post")]
    assert len(results.table("effects")) == 9


def test_effects_follow_from_the_other_tables(results):
    for row in results.table("effects").to_pylist():
        where = f"where recording = '{row['recording']}' and policy = '{row['policy']}'"
        draws = np.ravel(rows(results, f"select effect from null_draws {where}"))
        assert row["p_value"] == (1 + (draws >= row["effect"]).sum()) / 20
        assert row["net_effect"] == pytest.approx(row["effect"] - draws.mean())
        assert row["floor_effect"] + row["speed_effect"] == pytest.approx(row["effect"])
        query = f"select update, value_error from expected_curves {where} order by epoch, update"
        post, pre = (
            np.trapezoid(c[:, 1], c[:, 0]) for c in np.split(np.array(rows(results, query)), 2)
        )
        assert row["effect"] == pytest.approx(np.log(pre / post))


def test_scaling_reordering_and_renaming_leave_every_figure(results):
    query = (
        "select effect, p_value, net_effect, floor_effect, coalesce(sham_effect, 0) from effects"
    )
    plain, relabelled = (
        rows(results, f"{query} where recording = '{name}' order by policy")
        for name in ("plain", "relabelled")
    )
    np.testing.assert_allclose(relabelled, plain, atol=1e-6)


def test_recordings_with_nothing_in_common_are_named_and_left_out(results):
    skipped = dict(rows(results, "select recording, reason from comparisons where status != 'ok'"))
    assert "no cell fires in both" in skipped["strangers"]
    assert "too little ground in common" in skipped["apart"]
    assert "no spikes" in skipped["mute"]
    assert all(f"Skipped: {name}" in results.summary for name in skipped)


def test_an_animal_counts_once_however_many_recordings_it_has(results):
    net = dict(rows(results, 'select recording, net_effect from effects where "primary"'))
    query = "select animals, mean from cohort where policy = 'post' and measure = 'net_effect'"
    ((animals, mean),) = rows(results, f"{query} and left_out is null")
    assert (animals, mean) == (2, pytest.approx((net["plain"] + net["other"]) / 2, abs=1e-6))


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
