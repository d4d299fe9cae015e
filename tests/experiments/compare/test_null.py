import numpy as np
import pytest

from tdray.experiments.compare.null import relative_gain
from tests.experiments.compare import small


def fired(epochs, rate, seed=None, burst=1):
    """Cells that fire at `rate(x, y)` [frame, cell] in both epochs: in bursts, or without noise."""
    random, result = np.random.default_rng(seed), {}
    for name, frames in epochs.items():
        mean = rate(*np.nan_to_num(frames.position).T) * frames.duration[:, None]
        counts = mean if seed is None else burst * random.poisson(mean / burst)
        result[name] = small.with_counts(frames, counts)
    return result


def difference(maps):
    return (maps[:, 1] / maps[:, 1].mean() - maps[:, 0] / maps[:, 0].mean()).ravel()


def test_gain_is_not_fooled_by_where_the_animal_goes():
    epochs = fired(small.epochs(post_coverage=0.3), lambda x, y: (np.exp(-y / 50))[:, None])
    epochs["post"].counts[:] *= 2
    assert relative_gain(small.case(epochs).pair) == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("burst", [1, 6])
def test_draws_are_as_noisy_as_the_data_whatever_the_bursts(burst):
    case = small.case(fired(small.epochs(), lambda x, y: np.full((len(x), 30), 20), 0, burst))
    drawn = np.mean([difference(case.null.maps(draw)).var() for draw in range(10)])
    assert drawn == pytest.approx(difference(case.pair.maps).var(), rel=0.15)


def test_draws_keep_the_tilt_that_each_path_gives_its_maps():
    case = small.case(fired(small.epochs(), lambda x, y: np.column_stack([x, y])))
    drawn = np.mean([difference(case.null.maps(draw)) for draw in range(20)], axis=0)
    tilt = difference(case.pair.maps)
    assert np.linalg.norm(drawn - tilt) < 0.5 * np.linalg.norm(tilt)


def test_draws_do_not_keep_a_real_change():
    epochs = fired(small.epochs(), lambda x, y: np.column_stack([x, y]))
    epochs["post"] = small.with_counts(epochs["post"], epochs["post"].counts[:, ::-1])
    case = small.case(epochs)
    drawn = np.mean([difference(case.null.maps(draw)) for draw in range(40)], axis=0)
    assert np.linalg.norm(drawn) < 0.2 * np.linalg.norm(difference(case.pair.maps))


def test_cells_that_fire_together_stay_together():
    epochs = {
        name: small.with_counts(frames, frames.counts[:, [0, 0]])
        for name, frames in small.epochs().items()
    }
    maps = small.case(epochs).null.maps(3)
    np.testing.assert_allclose(maps[..., 0], maps[..., 1], atol=1e-4)
