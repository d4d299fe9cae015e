"""The learning curves before and after, and the course of the search."""

from collections.abc import Iterator

import numpy as np

from tdray.experiments.evolve.report.condition import DRIFT, RUNS, SEARCH, START, Evolutions
from tdray.report.parts import Block, Plot, plain
from tdray.report.style import legend, mean_band, new_figure


def blocks(condition: Evolutions) -> Iterator[Block]:
    """Yield the learning curves before and after, and the course of the search."""
    yield _curves(condition)
    yield _course(condition)


def _curves(condition: Evolutions) -> Plot:
    figure, (axes,) = new_figure(1, 2, sharey=True)
    titles = {
        "job": f"learning rate {plain(condition.settings['learning_rate'])}",
        "best": "each at its own best rate",
    }
    for ax, (rate, title) in zip(axes, titles.items(), strict=True):
        for stage, colour in (START, ("final", RUNS[SEARCH][1])):
            where = f"rate = '{rate}' and stage = '{stage}'"
            _, (updates, errors) = condition.by_seed(
                "solution_curves", '"update", summed_error', '"update"', where=where
            )
            mean_band(ax, updates[0], errors, colour, label=stage)
        ax.set(title=title, xlabel="update")
        ax.set_ylim(0, 1.1 * errors[0, 0] or 1)  # a learner that diverges leaves by the top
    axes[0].set_ylabel("summed_error (reward²)")
    legend(axes[1], "features")
    caption = "TD learning on fresh episodes: means over seeds, with 95% bands."
    return Plot("learning-curves", figure, caption)


def _course(condition: Evolutions) -> Plot:
    figure, ((scores, spreads),) = new_figure(1, 2)
    for control in condition.controls:
        label, colour = RUNS[control]
        _, (best, spread) = condition.by_seed(
            "generations", "best_score, spread", "generation", control
        )
        generations = np.arange(best.shape[1])
        line = {"marker": "o" if len(generations) == 1 else None, "zorder": 2 + (control == SEARCH)}
        if control != DRIFT:
            if control == SEARCH and (best > 0).any():
                scores.set_yscale("log")
            mean_band(scores, generations, best, colour, **line)
        mean_band(spreads, generations, spread, colour, label=label, **line)
    scores.set(xlabel="generation", ylabel="generation's best score (reward²)")
    spreads.set(xlabel="generation", ylabel="spread")
    spreads.set_ylim(bottom=0)
    for ax in (scores, spreads):
        ax.locator_params("x", integer=True)
    legend(spreads)
    return Plot(
        "search",
        figure,
        "The search, with 95% bands over seeds. The spread is the candidates' standard deviation, "
        "or the gradient method's step, in the units of the centres if they evolve. "
        "A search whose spread reaches 0 has frozen.",
    )
