"""How close are the controlled comparison's expected curves to exact theory and to simulation?

    python jobs/studies/compare_accuracy.py [--recordings 4] [--seeds 50]

On synthetic recordings, each fold's area at its tuned rate is set against the exact second moments
(up to 20 cells) or against the mean of many simulated learners (more cells).
"""

import argparse

import numpy as np

from tdray.analysis.remapping.controlled import Case
from tdray.analysis.remapping.endpoint import log_ratio
from tdray.analysis.remapping.pair import Pair
from tdray.analysis.remapping.settings import Controls
from tdray.recordings.frames import clean
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import CHEESEBOARD, Rat, simulate
from tdray.td.learners import SharedEpisodes
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import exact_noise

MAX_EXACT = 20


def exact(fold, features, rate, _seeds):
    dynamics = Dynamics(fold.process, features, fold.discount)
    curves = predict_curves(dynamics, np.array([rate]), fold.records, noise=exact_noise(dynamics))
    return curves.value_error[0]


def simulated(fold, features, rate, seeds):
    settings = {"discount": fold.discount, "updates": int(fold.records[-1]), "record": fold.records}
    by_seed = (
        SharedEpisodes(fold.process, seed=seed, batch_size=1, **settings) for seed in range(seeds)
    )
    return np.mean([episodes.run(features, [rate]).value_error[0] for episodes in by_seed], axis=0)


def gaps(cells, seed, reference, seeds):
    """The noise's share of the area, the worst relative error of an area, and the effect's."""
    rat = simulate(Rat(cells=cells), seed)
    frames = {
        k: clean(recording, CHEESEBOARD.geometry, MapSettings())
        for k, recording in rat.epochs.items()
    }
    case = Case(Pair(frames, rat.rewards, Controls()))
    endpoint, maps = case.endpoint("post"), case.cells.maps
    tuned = endpoint.tune([maps])
    curves = [
        [
            reference(fold, features, rate, seeds)
            for features, rate in zip(
                endpoint.features(maps, n).astype(float), tuned.rates[n, 0], strict=True
            )
        ]
        for n, fold in enumerate(endpoint.folds)
    ]
    ours, true = endpoint.areas(tuned)[0], endpoint.folds[0].area(np.array(curves)).mean(axis=0)
    share = endpoint.folds[0].area(tuned.noise).mean() / ours.mean()
    return share, np.abs(ours / true - 1).max(), abs(log_ratio(ours) - log_ratio(true))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recordings", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--cells", type=int, nargs="+", default=[5, 20, 65, 300])
    given = parser.parse_args()
    for cells in given.cells:
        reference = exact if cells <= MAX_EXACT else simulated
        found = np.array([gaps(cells, s, reference, given.seeds) for s in range(given.recordings)])
        print(
            f"{cells} cells, {reference.__name__}: noise is {found[:, 0].mean():.1%} of the area; "
            f"at worst an area is off by {found[:, 1].max():.1%} and the effect by "
            f"{found[:, 2].max():.4f}",
            flush=True,
        )
