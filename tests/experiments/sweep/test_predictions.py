import numpy as np
import pytest
from scipy import sparse

import tdray
from tdray.core.errors import InputError
from tdray.experiments.sweep.predictions import plan as predictions_plan
from tdray.experiments.sweep.predictions import predictor as predictions
from tdray.experiments.sweep.predictions import work as predictions_work
from tdray.tasks.user_chain import UserChain
from tdray.theory import parts, plateau
from tests.theory.oracles import Enumeration

RANDOM = np.random.default_rng(0)
CHAIN = {"transitions": RANDOM.dirichlet(np.ones(3), 3), "rewards": RANDOM.normal(size=3)}
MATRIX = RANDOM.random((3, 2))
TABLES = "plateaus", "predictions", "predicted_curves", "spectra", "conditioning"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("tdray.report.page.write_report", lambda results: "")

    def sweep(out="out", features=None, chain=CHAIN, theory=None, seeds=1, **td):
        job = {
            "kind": "sweep",
            "seeds": seeds,
            "task": {"type": "chain", "file": chain},
            "features": features or {"type": "matrix", "file": MATRIX},
            "td": {"learning_rate": [0.2, 0.4], "episode_length": 3, "updates": 30} | td,
        }
        job |= {} if theory is None else {"theory": theory}
        return tdray.run(job, out=tmp_path / out, workers=0, quiet=True)

    return sweep


def rows(results):
    return [results.sql(f"select * from {name} order by all").to_pylist() for name in TABLES]


def distinct(results, column, table):
    return set(results.table(table)[column].to_pylist())


@pytest.mark.slow
def test_a_small_sweep_gets_every_model_at_every_point_and_recorded_update(run):
    sets = [{"type": "tabular"}, {"type": "matrix", "file": MATRIX}]
    grid = {"decay": [0, 0.5], "batch_size": [1, 2], "discount": [0.5, 0.8], "updates": [7, 30]}
    results = run(features=sets, theory={}, **grid)
    assert "left out" not in results.summary
    keys = "feature_set, learning_rate, decay, batch_size, discount, updates"
    curves = results.sql(f"""
        select {keys}, model, list(update order by update) as record,
            list(value_error order by update) as errors,
            list(floor_error + transient_error + noise_error order by update) as sums
        from predictions group by all
    """).to_pylist()
    assert len(curves) == 3 * 64
    recorded = results.sql("""
        select updates, list_sort(list(distinct update))
        from curves join learners using (learner_id) group by all
    """)
    grids = dict(zip(*recorded.to_pydict().values(), strict=True))
    process = UserChain(file=CHAIN).build(None).process(3)
    for curve in curves:
        name, rate, decay, batch, discount, updates, model, record, errors, sums = curve.values()
        oracle = Enumeration(process, MATRIX if name == "matrix" else np.eye(3), discount)
        expected = oracle.curve(rate, decay, np.inf if model == "mean" else batch, updates, model)
        assert record == grids[updates]
        np.testing.assert_allclose([errors, sums], [expected[record]] * 2, rtol=1e-10)
    assert len(results.table("plateaus")) == 64
    assert len(results.table("conditioning")) == 8
    assert len(results.table("spectra")) == 4 * 3 + 4 * 2


def test_plateaus_at_stable_unstable_and_decaying_rates(run):
    results = run(learning_rate=[0.4, 1e3], decay=[0, 1], batch_size=2, discount=0.5, updates=400)
    steady, slowed, unstable, rescued = results.table("plateaus").to_pylist()
    oracle = Enumeration(UserChain(file=CHAIN).build(None).process(3), MATRIX, 0.5)
    for row, rate in ((steady, 0.4), (slowed, 0.4 / 380), (rescued, 1e3 / 380)):
        assert row["predicted_error"] == pytest.approx(oracle.after(rate, 2, 2**24), rel=1e-5)
        assert row["best_fit_error"] < row["floor_error"] < row["predicted_error"]
    assert unstable["predicted_error"] is unstable["small_rate_error"] is None
    assert 0.4 < unstable["stable_rate"] < unstable["mean_stable_rate"] < 1e3
    ends = "select final_error from predicted_curves where learning_rate > 1 and decay = 0"
    assert results.sql(ends)[0].to_pylist() == [None] * 2


def test_the_default_does_not_depend_on_the_seeds_or_the_grid(run):
    small, large = run("small"), run("large", seeds=40, learning_rate=np.geomspace(0.01, 0.4, 50))
    for results in (small, large):
        assert distinct(results, "model", "predictions") == {"mean", "exact"}
        assert distinct(results, "method", "plateaus") == {"exact"}
        assert len(results.table("conditioning")) == len(results.table("plateaus"))


@pytest.mark.parametrize(
    ("features", "tabular", "moves", "length", "left_out"),
    [
        (16, False, 1000, 350, 1),
        (17, False, 1000, 350, 2),
        (50, False, 2000, 400, 2),
        (50, False, 2000, 401, 3),
        (51, False, 1000, 10, 3),
        (500, True, 4000, 1000, 2),
        (501, True, 4000, 10, 3),
        (1000, False, 4000, 501, 4),
        (1001, True, 4000, 10, 5),
        (1001, False, 4000, 10, 6),
    ],
)
def test_the_default_is_the_table_of_the_docs(features, tabular, moves, length, left_out):
    sizes = parts.Sizes(2000, features, 1 if tabular else features, tabular, moves, length, 0, 20)
    ranked = "gaussian curves,exact curves,exact plateau,small_rate plateau,spectrum,mean curves"
    missing = {str(part) for part in parts.PARTS if not sizes.by_default(part)}
    assert missing == set(ranked.split(",")[:left_out])


def test_a_table_is_one_however_it_is_stored():
    process = UserChain(file=CHAIN).build(None).process(3)
    dense, stored = (parts.Sizes.of(process, each) for each in (np.eye(3), sparse.eye_array(3)))
    assert dense == stored


def test_parts_left_out_are_named_and_a_theory_section_adds_them(run, monkeypatch):
    whole = rows(run("whole", theory={}))
    monkeypatch.setattr(parts.Sizes, "by_default", lambda sizes, part: part == parts.FLOOR)
    bare = run()
    assert 'exact curves (theory.models = ["exact"], about 1 s' in bare.summary
    assert distinct(bare, "method", "plateaus") == {"floor"}
    assert bare.table("plateaus")["floor_error"].null_count == 0
    assert len(bare.table("predictions")) == 0

    asked = run(theory={"models": ["exact"], "plateau": "small_rate"})
    assert distinct(asked, "model", "predictions") == {"exact"}
    assert distinct(asked, "method", "plateaus") == {"small_rate"}
    assert "spectrum = true" in asked.summary
    assert "gaussian" not in asked.summary
    assert rows(run(theory={})) == whole
    assert rows(run(theory={"plateau": "floor"})) == whole


def test_extending_a_grid_predicts_only_the_new_points(run, monkeypatch):
    run()
    seen = set()
    monkeypatch.setattr(
        predictions,
        "_items",
        lambda case, pieces, items=predictions._items: (
            seen.update(point.learning_rate for piece in pieces for point in piece.points)
            or items(case, pieces)
        ),
    )
    results = run(learning_rate=[0.4, 0.1])
    assert seen == {0.1}
    for table in TABLES:
        assert distinct(results, "learning_rate", table) == {0.1, 0.2, 0.4}


def test_pieces_and_items_of_any_size_give_the_same_rows(run, monkeypatch):
    whole = run("whole", batch_size=[1, 2])
    monkeypatch.setattr(predictions_plan, "PIECE_ENTRIES", 1)
    monkeypatch.setattr(predictions, "ITEM_SECONDS", -1)
    for split, joined in zip(rows(run(batch_size=[1, 2])), rows(whole), strict=True):
        assert split == [pytest.approx(row) for row in joined]


def test_a_part_that_fails_is_named_and_the_rest_is_kept(run, monkeypatch, tmp_path):
    monkeypatch.setattr(plateau, "MAX_ITERATIONS", 1)
    with pytest.raises(tdray.WorkError, match="Theory failed for 'matrix', exact plateau"):
        run()
    results = tdray.open_results(tmp_path / "out")
    assert distinct(results, "method", "plateaus") == {"small_rate"}
    assert distinct(results, "model", "predictions") == {"mean", "exact"}


def test_silent_features_and_no_rewards_give_finite_rows(run):
    silent = run("silent", features={"type": "matrix", "file": 0 * MATRIX})
    [error] = distinct(silent, "value_error", "predictions")
    assert distinct(silent, "floor_error", "plateaus") == {error}
    poor = run("poor", chain=CHAIN | {"rewards": np.zeros(3)})
    assert distinct(poor, "value_error", "predictions") == {0}
    assert distinct(poor, "predicted_error", "plateaus") == {0}
    assert distinct(poor, "alignment", "spectra") == {1}


def test_past_the_size_limit_a_request_is_refused_and_the_default_keeps_the_floor(run, monkeypatch):
    ring = sparse.csr_array((np.ones(4000), (np.arange(4000), (np.arange(4000) + 1) % 4000)))
    large = {
        "chain": {"transitions": ring, "rewards": np.ones(4000)},
        "features": {"type": "tabular"},
    }
    with monkeypatch.context() as patch:
        patch.setattr(predictions_work, "Solver", None)
        with pytest.raises(InputError, match=r"theory\.models: features 'tabular' are 4,000"):
            run("refused", theory={"models": ["exact"]}, **large)
    results = run(**large)
    assert "exact curves (past the size limit)" in results.summary
    assert distinct(results, "model", "predictions") == {"mean"}
    assert max(distinct(results, "floor_error", "plateaus")) < 1e-20


def test_a_limit_that_depends_on_the_task_is_refused_by_name(run):
    with pytest.raises(
        InputError, match="'matrix' are past the size limit for the gaussian curves"
    ):
        run(theory={"models": ["gaussian"]}, episode_length=10_000, updates=1)


def test_dense_features_too_many_for_a_floor_still_learn(run, monkeypatch):
    monkeypatch.setattr("tdray.theory.parts.MAX_ENTRIES", 3)
    results = run()
    assert "left out for 'matrix': floor plateau (past the size limit)" in results.summary
    assert "no fit: the floor is not known" in results.summary
    assert distinct(results, "status", "learners") == {"ok"}
