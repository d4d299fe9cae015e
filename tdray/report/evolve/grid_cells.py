"""The grid score before and after."""

from collections.abc import Iterator

import numpy as np

from tdray.report.evolve.condition import RUNS, START, Condition, with_interval
from tdray.report.parts import Block, Plot
from tdray.report.style import legend, mean_interval, new_figure


def blocks(condition: Condition) -> Iterator[Block]:
    runs = {
        control: condition.by_seed("grid_scores", "grid_score", "stage desc, feature", control)[1][
            0
        ]
        for control in condition.controls
    }
    if not any(np.isfinite(scores).any() for scores in runs.values()):
        return
    figure, ((ax,),) = new_figure(size=(2.8, 2.8))
    ax.axline((0, 0), slope=1, color=START[1], linewidth=0.8)
    sentences = []
    for order, (control, scores) in enumerate(runs.items()):
        label, colour = RUNS[control]
        before, after = np.split(scores, 2, axis=1)
        ax.scatter(before, after, 9, colour, alpha=0.7, linewidths=0, label=label, zorder=9 - order)
        change = mean_interval((after - before).T)[0]  # for each seed, over its cells
        sentences.append(f"{label}, {with_interval(change)}")
    ax.set(xlabel="grid score before", ylabel="grid score after")
    legend(ax)
    yield Plot("grid-scores", figure, "Every cell of every seed. Below the line, its grid decayed.")
    yield f"The mean change of the grid score: {'; '.join(sentences)}."
