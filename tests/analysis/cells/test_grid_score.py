import numpy as np
import pytest
from scipy.stats import spearmanr

from jobs.studies.grid_scores import both_scores, real_maps, synthetic_maps
from tdray.analysis.cells.grid_score import autocorrelogram, grid_score

X, Y = np.indices((50, 50))


def test_the_autocorrelogram_is_pearsons_over_the_overlap():
    image = np.random.default_rng(0).random((12, 9))
    image[3:5, 2:6] = np.nan
    a, b = image[2:, :-3].ravel(), image[:-2, 3:].ravel()
    both = np.isfinite(a + b)
    correlogram = autocorrelogram(image)
    assert correlogram[11 + 2, 8 - 3] == pytest.approx(np.corrcoef(a[both], b[both])[0, 1])
    assert correlogram[11, 8] == pytest.approx(1)
    assert np.isnan(correlogram[0, 0])


def test_clean_beats_distorted_beats_noise_beats_squares():
    clean, distorted, noise = map(grid_score, synthetic_maps().values())
    assert clean > 1.3 > distorted > 0.5 > noise > grid_score(np.cos(X / 2) + np.cos(Y / 2))


def test_gain_baseline_and_a_round_wall_matter_little():
    clean = synthetic_maps()["clean"]
    assert grid_score(1e-6 * clean + 3) == pytest.approx(grid_score(clean), abs=1e-6)
    round_one = np.where(np.hypot(X - 24.5, Y - 24.5) < 25, clean, np.nan)
    assert grid_score(round_one) == pytest.approx(grid_score(clean), abs=0.05)


@pytest.mark.parametrize("image", [np.zeros((20, 20)), np.full((20, 20), 0.1), np.eye(2)])
def test_a_map_without_a_pattern_has_no_score(image):
    assert np.isnan(grid_score(image))


def test_opexebo_ranks_the_synthetic_maps_alike():
    pytest.importorskip("opexebo")
    assert (np.diff(both_scores(synthetic_maps().values()), axis=0) < 0).all()


@pytest.mark.slow
def test_opexebo_ranks_the_real_cells_alike(shared_data):
    pytest.importorskip("opexebo")
    scores = both_scores(real_maps(shared_data))
    assert len(scores) == 65
    assert spearmanr(*scores.T).statistic >= 0.9
