"""The true value beside what was learned, for states with any number of coordinates."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.ticker import MaxNLocator

from tdray.core.arrays import Floats
from tdray.experiments.task.report import arena_map, curved_geometry, legend_of
from tdray.experiments.task.tables import AXIS_LABELS
from tdray.report.conditions import Conditions, describe, spread
from tdray.report.images import reward_markers, state_map
from tdray.report.parts import Block, Plot
from tdray.report.queries import records
from tdray.report.style import BLUE, GREY, new_figure, wrapped
from tdray.results.reader import Results

TARGET = ("discount", "episode_length")  # what the true value depends on
MAX_TARGETS = 3
MAX_FEATURE_SETS = 6
SIDE_BY_SIDE = 2  # feature sets in a figure
FEW_STATES = 100
MAX_DOTS = 50_000


class StateSpace:
    """Draws a value for each state: along a line, as a map, or averaged onto two axes."""

    def __init__(self, results: Results, row: Mapping[str, Any]) -> None:
        axes = records(results, AXIS_LABELS)
        table = results.sql(
            "select coordinates, visit_share, valid, reward, true_value, x, y, direction "
            "from states left join "
            "(from true_values where discount = $discount) using (episode_length, state) "
            "where episode_length = $episode_length order by state",
            {key: row[key] for key in TARGET},
        )
        self.visits, self.valid, self.rewarded, self.true = map(np.asarray, table.columns[1:5])
        self.geometry = curved_geometry(results)
        if self.geometry:
            self._bins = self.geometry.bin_at(table.to_pydict())
        places = np.asarray(pc.list_flatten(table["coordinates"])).reshape(-1, len(axes)).T
        finest = np.argsort([-len(np.unique(axis)) for axis in places], kind="stable")
        shown = sorted(finest[:2])
        self.matrix = [axes[axis]["name"] for axis in shown] == ["row", "column"]
        if self.matrix:
            shown.reverse()
        _, units, self.labels = zip(*(axes[axis].values() for axis in shown), strict=True)
        self.x, self.y = places[shown[0]], places[shown[-1]]
        self.dimensions, self.square = len(axes), self.matrix or units == ("cm", "cm")
        self._place = np.unique(self.x + 1j * self.y, return_inverse=True)[1]
        self.pooled = self.dimensions > 1 and self._place.max() + 1 < len(self.x)
        self.pooled &= self.geometry is None  # a track's two directions are drawn apart

    def seen(self, values: Floats, total: bool = False) -> Floats:
        """Return `values` as drawn: where states share a place, their mean or `total`."""
        if not self.pooled:
            return np.where(self.valid, values, np.nan)
        cell = self._place
        weights = np.bincount(cell, self.visits)
        sums = np.bincount(cell, np.where(self.visits > 0, self.visits * values, 0))
        means = np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0)
        return np.asarray(np.where(weights > 0, weights, np.nan)[cell] if total else means[cell])

    def draw(self, ax: Axes, values: Floats, label: str, norm: Normalize, cmap: str) -> None:
        """Draw a value for each state, along a line or as a map."""
        if self.dimensions == 1:
            if isinstance(norm, LogNorm):  # equal shares would leave autoscaling no range
                ax.set(yscale="log", ylim=norm.inverse([-0.05, 1.05]))
            self.line(ax, values, BLUE)
            ax.set(xlabel=self.labels[0], ylabel=label)
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            return
        look: dict[str, Any] = {"norm": norm, "cmap": cmap}
        if self.geometry:
            arena_map(ax, self.geometry, self._bins, values, label, **look)
        else:
            look["aspect"] = "equal" if self.square else "auto"
            state_map(ax, self.x, self.y, values, label, axis_labels=self.labels, **look)
        reward_markers(ax, np.column_stack([self.x, self.y])[self.rewarded])
        if self.matrix:
            ax.invert_yaxis()
            ax.locator_params(nbins=8, integer=True)

    def line(self, ax: Axes, values: Floats, colour: str) -> None:
        """Draw a value for each state against its one coordinate."""
        if len(values) <= FEW_STATES:
            order = self.x.argsort(kind="stable")
            ax.plot(self.x[order], values[order], "o-", color=colour, linewidth=0.8, ms=3)
        else:
            some = slice(None, None, -(-len(values) // MAX_DOTS))
            many = len(values) > 2000
            ax.plot(self.x[some], values[some], ".", color=colour, ms=2, rasterized=many)


def _best(conditions: Conditions) -> list[list[dict[str, Any]]]:
    """For each true value, each feature set's best condition; one that lost no seed if possible."""
    errors, lost = conditions.column("plateau_error"), conditions.column("diverged") > 0
    rank = np.lexsort((errors, lost, conditions.column("ok") == 0)).argsort()
    targets: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for group in conditions.groups([*TARGET, "feature_set"]):
        row = conditions[group[rank[group].argmin()]]
        if row["ok"]:
            targets.setdefault(tuple(row[key] for key in TARGET), []).append(row)
    return list(targets.values())


def value_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield the true value beside each feature set's best learned one."""
    targets = _best(conditions)
    if not targets:
        yield "Every learner diverged or failed, so there is no value function to show."
        return
    if results.job.get("values") is False:
        yield "The job has values = false, so it kept no value functions."
        return
    shown = [spread(rows, MAX_FEATURE_SETS) for rows in spread(targets, MAX_TARGETS)]
    yield (
        "Each feature set is shown at its best: the condition with the lowest plateau_error, and "
        "the first seed of that. The table values holds the other learners."
    )
    drawn, possible = sum(map(len, shown)), sum(map(len, targets))
    if drawn < possible:
        yield f"These are {drawn} of {possible:,} combinations of feature set and true value."
    table = results.sql(
        'select learner_id, state, learned from "values" where learner_id in ?',
        [[row["example"] for rows in shown for row in rows]],
    )
    learner, state, value = map(np.asarray, table.columns)
    for rows in shown:
        space = StateSpace(results, rows[0])
        learned = np.full((len(rows), len(space.true)), np.nan)
        for values, row in zip(learned, rows, strict=True):
            own = learner == row["example"]
            values[state[own]] = value[own]
        for first in range(0, len(rows), SIDE_BY_SIDE):
            part = slice(first, first + SIDE_BY_SIDE)
            yield _plot(conditions, space, rows[part], learned[part])
    if "q_values" in results.tables:
        yield _policy_plot(results, space)


def _policy_plot(results: Results, space: StateSpace) -> Plot:
    best = results.sql("select max(q_value) from q_values group by state order by state")
    figure, axes = new_figure(1, 1, size=(2.9, 2.4))
    space.draw(axes[0, 0], np.asarray(best[0]), "value (reward)", Normalize(), "viridis")
    axes[0, 0].set_title("Largest Q value")
    caption = "The Q table's own estimate. It only picks the actions, and is not the true value."
    return Plot("q values", figure, caption)


def _plot(
    conditions: Conditions, space: StateSpace, rows: list[dict[str, Any]], learned: Floats
) -> Plot:
    figure, axes = new_figure(2, 1 + len(rows), size=(2.9, 2.4) if len(rows) == 1 else (2.4, 2.2))
    true, guesses = space.seen(space.true), [space.seen(values) for values in learned]
    scale = Normalize(np.nanmin([true, *guesses]), np.nanmax([true, *guesses]))
    target = describe(rows[0], [key for key in TARGET if key in conditions.varied])
    space.draw(axes[0, 0], true, "value (reward)", scale, "viridis")
    axes[0, 0].set_title(f"True value\n{wrapped(target, 30)}".strip())
    visits = space.seen(np.where(space.visits > 0, space.visits, np.nan), total=True)
    busiest = float(np.nanmax(visits))
    shares = LogNorm(float(np.clip(np.nanmin(visits), busiest / 1e6, busiest / 10)), busiest)
    space.draw(axes[1, 0], visits, "share of steps", shares, "cividis")
    axes[1, 0].set_title("Visits")

    projected = space.pooled
    misses = learned - space.true
    errors = [np.sqrt(space.seen(miss**2)) if projected else space.seen(miss) for miss in misses]
    widest = float(np.nanmax(np.abs(errors))) or 1.0
    for (above, below), row, guess, error in zip(axes.T[1:], rows, guesses, errors, strict=True):
        if space.dimensions == 1:
            space.line(above, true, GREY)
        space.draw(above, guess, "value (reward)", scale, "viridis")
        above.set_title(wrapped(f"Learned: {row['feature_set']}", 30))
        if projected:
            space.draw(below, error, "error (reward)", Normalize(0, widest), "magma_r")
        else:
            space.draw(below, error, "error (reward)", CenteredNorm(0, widest), "coolwarm")
        below.set_title("Root mean square error" if projected else "Learned minus true")

    note = "States without a true value are blank." * (not space.valid.all())
    note = (note + (legend_of(space.geometry) if space.geometry else "")).strip()
    if space.dimensions == 1:
        note = "The true value is in grey behind the learned one."
        if len(space.x) > MAX_DOTS:
            note += f" At most {MAX_DOTS:,} of the states are drawn, evenly spaced."
    elif projected:
        note = f"Of {space.dimensions} coordinates, the two finest. " * (space.dimensions > 2)
        note += "States that share a place show their mean, weighted by visits."
    which = "; ".join(
        ", ".join(filter(None, [conditions.describe(row), f"seed {row['example_seed']}"]))
        for row in rows
    )
    stars = " Stars mark rewards." * bool(space.dimensions > 1 and space.rewarded.any())
    return Plot(f"values {target}", figure, f"After the last update of: {which}. {note}{stars}")
