import numpy as np

from tdray.td.error_measure import ErrorMeasure
from tdray.td.structure import structure_of


def test_compression_keeps_both_errors_of_rank_deficient_features():
    random = np.random.default_rng(0)
    features = random.normal(size=(200, 3))[:, [0, 1, 2, 2]]
    values = {0.5: random.normal(size=200), 0.9: random.normal(size=200)}
    whole = ErrorMeasure(
        values, np.stack([random.dirichlet(np.ones(200)), random.random(200) < 0.5])
    )
    small = whole.compressed(structure_of(features), measurements=1e6)
    assert small.features.shape == (12, 4)
    weights = random.normal(size=4)
    for discount, truth in values.items():
        np.testing.assert_allclose(
            small.weights @ (small.features @ weights - small.true_values[discount]) ** 2,
            whole.weights @ (features @ weights - truth) ** 2,
        )
