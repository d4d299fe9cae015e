"""The exact and Gaussian models against simulation, for few cells and for Gaussian features.

    python jobs/studies/theory_models.py DATA [--out runs/theory-models]

DATA holds stensola2012-mec/ (Stensola et al. 2012). Everything else is synthetic.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.signal import lfilter

import tdray
from tdray.core.statistics import half_width
from tdray.report.layout import arrange
from tdray.report.style import BLUE, RED, house_style, legend, new_figure

SEEDS = 2000
REWARDS = [[46, 55], [100, 61], [73, 109]]


def place_fields(count):
    return {
        "arena": {"x": [0, 150], "y": [0, 150], "shape": "circle"},
        "task": {"type": "gridworld", "rewards": REWARDS, "policy": "goal_seeking"},
        "features": {"type": "place", "count": count, "width": 15},
        "td": {"learning_rate": 0.5, "updates": 300},
    }


def real_cells(data):
    recording = {"position": data.resolve() / "stensola2012-mec", "position_scale": 0.45}
    return {
        "arena": {"x": [-75, 75], "y": [-75, 75]},
        "task": {"type": "recording", "rewards": (np.array(REWARDS) - 75).tolist(), **recording},
        "features": {"type": "recorded"},
        "td": {"learning_rate": 0.5, "updates": 300},
    }


def gaussian_features(count, paths=2000, length=5):
    """Episodes follow one of many paths, along which each feature is a Gaussian AR(1) process."""
    rng, states = np.random.default_rng(0), np.arange(paths * (length + 1)).reshape(paths, -1)
    shocks = rng.normal(size=(*states.shape, count))
    shocks[:, 0] /= 0.8
    features = lfilter([0.8], [1, -0.6], shocks, axis=1).reshape(-1, count) / np.sqrt(count)
    ahead = np.minimum(states + 1, states[:, -1:])
    chain = {
        "transitions": sparse.csr_array(
            (np.ones(states.size), (states.ravel(), ahead.ravel())), shape=(states.size,) * 2
        ),
        "rewards": features @ rng.normal(size=count) + rng.normal(size=states.size),
        "start": np.isin(states.ravel(), states[:, 0]) / paths,
    }
    return {
        "task": {"type": "chain", "file": chain},
        "features": {"type": "matrix", "file": features},
        "td": {"learning_rate": 1.0, "discount": 0.5, "episode_length": length, "updates": 300},
    }


class Agreement(NamedTuple):
    ratio: float  # of the predicted to the simulated noise, at the last update
    margin: float  # of the simulated noise: half of its 95% interval, as a share of it
    worst: float  # the largest miss of the mean value_error at any update, in standard errors


def agreement(results, model):
    """For a sweep of one condition. The simulated noise is the variance of the learned values."""
    parts = results.sql("""
        select sum(visit_share * (learned - mean) ** 2) from (
            select *, avg(learned) over (partition by state) as mean
            from "values" join states using (state)
        ) group by learner_id
    """)[0].to_numpy()
    noise = parts.sum() / (len(parts) - 1)
    query = """
        select arg_max(noise_error, update), max(abs(value_error - mean) / error)
        from predictions join (
            select update, avg(value_error) as mean, stddev_samp(value_error) / sqrt(count(*)) error
            from curves where update > 0 group by update
        ) using (update) where model = ?
    """
    predicted, worst = (column[0].as_py() for column in results.sql(query, [model]).columns)
    return Agreement(predicted / noise, half_width(parts.std(ddof=1), len(parts)) / noise, worst)


def measure(label, job, out, workers, seeds=SEEDS):
    job |= {"kind": "sweep", "seeds": seeds, "theory": {"models": ["exact", "gaussian"]}}
    results = tdray.run(job, out=out / label.replace(" ", "-"), workers=workers, quiet=True)
    exact, gaussian = agreement(results, "exact"), agreement(results, "gaussian")
    print(
        f"{label}: predicted over simulated noise (± {exact.margin:.0%}): exact {exact.ratio:.2f}, "
        f"gaussian {gaussian.ratio:.2f}; largest miss: exact {exact.worst:.1f} standard errors, "
        f"gaussian {gaussian.worst:.1f}",
        flush=True,
    )
    return exact.ratio, gaussian.ratio, exact.margin


def draw(panels):
    figure, [axes] = new_figure(1, len(panels), size=(3.0, 2.2), sharey=True)
    for ax, (title, measured) in zip(axes, panels.items(), strict=True):
        *ratios, margin = np.array(list(measured.values())).T
        for name, ratio, colour in zip(("exact", "gaussian"), ratios, (BLUE, RED), strict=True):
            ax.errorbar(list(measured), ratio, ratio * margin, fmt="o-", color=colour, label=name)
        ax.axhline(1, color="grey", linewidth=0.8, zorder=0)
        ax.set(title=title, xscale="log", yscale="log", xlabel="features")
    axes[0].set_ylabel("predicted over simulated noise")
    legend(axes[-1], "model")
    arrange(figure)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/theory-models"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    where = options.out, options.workers
    places = {n: measure(f"{n} place fields", place_fields(n), *where) for n in (3, 8, 20, 50)}
    measure("65 real cells", real_cells(options.data), *where)
    normal = {
        n: measure(f"{n} Gaussian features", gaussian_features(n), *where, seeds=500)
        for n in (3, 8, 20, 50)
    }
    with house_style():
        figure = draw({"Place fields": places, "Gaussian features": normal})
        figure.savefig(options.out / "theory-models.png", dpi=110)
