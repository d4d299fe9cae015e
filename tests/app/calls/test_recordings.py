import numpy as np
import pytest

import tdray
from tests.analysis.remapping.small import job, section

RECORDING = section("r")
JOB = job(RECORDING)
SECTIONS = {key: JOB[key] for key in ("arena", "maps", "td", "compare")}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tdray.run(JOB, tmp_path_factory.mktemp("out"), workers=0, quiet=True, report=False)


def test_rate_maps_are_those_of_a_job(results):
    maps = tdray.rate_maps(RECORDING["post"], arena=JOB["arena"], maps=JOB["maps"])
    stored = results.sql("from rate_maps where epoch = 'post' order by cell, x, y")
    cell, x, y = np.nonzero(np.isfinite(maps.rates))
    assert np.array(maps.cells)[cell].tolist() == stored["cell"].to_pylist()
    np.testing.assert_allclose([maps.x[x], maps.y[y]], [stored["x"], stored["y"]])
    np.testing.assert_allclose(maps.rates[cell, x, y], stored["rate"], rtol=1e-5, atol=1e-9)
    peaks = results.sql("select peak_rate from cells where epoch = 'post' order by number")[0]
    np.testing.assert_allclose(maps.peak_rate, peaks, rtol=1e-5)


def test_a_comparison_is_that_of_a_job(results):
    found = tdray.compare(
        RECORDING["pre"], RECORDING["post"], rewards=np.array(RECORDING["rewards"]), **SECTIONS
    )
    query = 'from effects join comparisons using (recording) where "primary"'
    columns = found._fields[:-3]
    (stored,) = results.sql(query).select(columns).to_pylist()
    assert found[:-3] == tuple(stored.values())
    assert (found.matched_by, found.left_out) == ("id", {})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"post": RECORDING["pre"]}, "same stretch"),
        ({"rewards": []}, "rewards: should list at least 1"),
        ({"compare": {"stop_distance": 500}}, "compare: in pre the animal travels"),
        ({"maps": {"sigmas": 3}}, "did you mean 'sigma'"),
    ],
)
def test_what_cannot_be_compared_is_named(changes, message):
    given = {key: RECORDING[key] for key in ("pre", "post", "rewards")} | SECTIONS
    with pytest.raises(tdray.InputError, match=message):
        tdray.compare(**given | changes)


def test_an_error_names_the_call_and_no_recording():
    with pytest.raises(tdray.InputError, match=r"^rate_maps: [^,]*`window` holds no frames"):
        tdray.rate_maps(RECORDING["pre"] | {"window": [9e5, 1e6]}, arena=JOB["arena"])
