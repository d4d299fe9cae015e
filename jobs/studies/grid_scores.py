"""Our grid score beside opexebo's, on real cells and on three synthetic maps.

    pip install opexebo
    python jobs/studies/grid_scores.py DATA

DATA holds stensola2012-mec/ (Stensola et al. 2012).
"""

import argparse
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.stats import spearmanr

from tdray.analysis.cells.grid_score import grid_score
from tdray.features.grid import Grid
from tdray.recordings.recorded import RecordedFeatures, RecordingTask
from tdray.tasks.arena import Arena

ARENA = Arena(x=(-75, 75), y=(-75, 75))


def peer_score(image) -> float:
    from opexebo import analysis

    # opexebo 0.7.2 takes int() of an array of one element, which NumPy 2.4 refuses.
    module = import_module("opexebo.analysis.grid_score")
    radius = module._findCentreRadius
    with patch.object(module, "_findCentreRadius", lambda *a, **k: np.squeeze(radius(*a, **k))):
        return float(analysis.grid_score(analysis.autocorrelation(image))[0])


def real_maps(data: Path):
    task = RecordingTask.model_validate(
        {"position": data / "stensola2012-mec", "position_scale": 0.45, "rewards": [[0, 0]]}
    )
    states = task.build(ARENA).states
    rates = RecordedFeatures(normalise="raw").matrix(states)
    images = np.full((rates.shape[1], *ARENA.geometry.shape), np.nan)
    images.reshape(len(images), -1)[:, states.bins] = rates.T
    return images


def synthetic_maps():
    """A clean lattice, one whose fields are moved at random, and smooth noise."""
    rng = np.random.default_rng(0)
    code = Grid(spacing=[45], count=1).parametric(ARENA.states())
    centres = code.values["centres"]
    moved = code.values | {"centres": centres + rng.normal(0, 6, centres.shape)}
    return {
        "clean": code.formula(code.layout, code.values).reshape(ARENA.geometry.shape),
        "distorted": code.formula(code.layout, moved).reshape(ARENA.geometry.shape),
        "noise": gaussian_filter(rng.random(ARENA.geometry.shape), 1.5),
    }


def both_scores(images):
    return np.array([(grid_score(image), peer_score(image)) for image in images])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    scores = both_scores(real_maps(parser.parse_args().data))
    for name, image in synthetic_maps().items():
        print(f"{name}: ours {grid_score(image):.2f}, opexebo's {peer_score(image):.2f}")
    scored = np.isfinite(scores).all(axis=1)
    print(
        f"{scored.sum()} of {len(scores)} real cells have both scores; "
        f"Spearman {spearmanr(*scores[scored].T).statistic:.3f}; "
        f"median difference {np.median(np.abs(np.diff(scores[scored]))):.3f}"
    )
