import numpy as np
import pytest

from tests.analysis.remapping import small
from tests.analysis.remapping.small import fired


def difference(maps):
    return (maps[1] / maps[1].mean() - maps[0] / maps[0].mean()).ravel()


def test_a_draw_is_the_same_in_any_company_and_its_twin_is_its_mirror():
    null = small.case().null
    third = list(null.baseline_maps(range(4)))[6]
    alone, twin, other, others_twin = null.baseline_maps([3, 5])
    np.testing.assert_allclose(alone, third, atol=1e-4)
    np.testing.assert_allclose(alone + twin, other + others_twin, atol=1e-4)
    assert np.abs(alone - other).max() > 0.1


@pytest.mark.parametrize("burst", [1, 6])
def test_draws_are_as_noisy_as_the_data_whatever_the_bursts(burst):
    case = small.case(fired(small.epochs(), lambda x, y: np.full((len(x), 30), 20), 0, burst))
    drawn = np.mean([difference(maps).var() for maps in case.null.maps(range(10))])
    assert drawn == pytest.approx(difference(case.cells.maps).var(), rel=0.15)


def test_draws_keep_the_tilt_that_each_path_gives_its_maps():
    case = small.case(fired(small.epochs(), lambda x, y: np.column_stack([x, y])))
    drawn = np.mean([difference(maps) for maps in case.null.maps(range(20))], axis=0)
    tilt = difference(case.cells.maps)
    assert np.linalg.norm(drawn - tilt) < 0.5 * np.linalg.norm(tilt)


def test_draws_do_not_keep_a_real_change():
    epochs = fired(small.epochs(), lambda x, y: np.column_stack([x, y]))
    epochs["post"] = small.with_counts(epochs["post"], epochs["post"].counts[:, ::-1])
    case = small.case(epochs)
    drawn = np.mean([difference(maps) for maps in case.null.maps(range(40))], axis=0)
    assert np.linalg.norm(drawn) < 0.2 * np.linalg.norm(difference(case.cells.maps))


def test_cells_that_fire_together_stay_together():
    epochs = {
        name: small.with_counts(frames, frames.counts[:, [0, 0]])
        for name, frames in small.epochs().items()
    }
    (maps,) = small.case(epochs).null.maps([3])
    np.testing.assert_allclose(maps[..., 0], maps[..., 1], atol=1e-4)
