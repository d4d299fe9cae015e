"""The grid score before and after."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tdray.experiments.evolve.report.condition import RUNS, SEARCH, START, Evolutions
from tdray.report.parts import Block, Plot
from tdray.report.style import legend, mean_band, mean_interval, new_figure, with_interval


def blocks(condition: Evolutions) -> Iterator[Block]:
    """Yield the grid scores before and after, if the features have any."""
    read = partial(condition.by_seed, "grid_scores", "grid_score", "stage desc, feature")
    runs = {control: read(control)[1][0] for control in condition.controls}
    if not any(np.isfinite(scores).any() for scores in runs.values()):
        return
    figure, ((ax,),) = new_figure()
    cells = runs[SEARCH].shape[1] // 2
    ranks = np.arange(1, cells + 1)
    mean_band(ax, ranks, np.sort(runs[SEARCH][:, :cells]), START[1], label=START[0], marker=".")
    sentences = []
    for control, scores in runs.items():
        label, colour = RUNS[control]
        before, after = np.split(scores, 2, axis=1)
        mean_band(ax, ranks, np.sort(after), colour, label=label, marker=".")
        change = mean_interval((after - before).T)[0]  # for each seed, over its cells
        sentences.append(f"{label}, {with_interval(change)}")
    ax.set(xlabel="cells, lowest score first", ylabel="grid score")
    legend(ax)
    yield Plot("grid-scores", figure, "Grid scores before and after: means over seeds, 95% bands.")
    yield f"The mean change of the grid score: {'; '.join(sentences)}."
