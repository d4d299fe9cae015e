"""What a sweep prints at its end."""

from collections.abc import Mapping
from typing import Any

from tdray.experiments.sweep.agreement import contradictions
from tdray.experiments.sweep.conditions import KEYS, read_conditions
from tdray.experiments.task.columns import AXIS_COLUMNS
from tdray.experiments.task.counted import counted_value_note
from tdray.report.conditions import Conditions
from tdray.report.parts import counted
from tdray.results.reader import Results
from tdray.td.grid import UPDATE_KEYS

MOST_FITS = 12
MOST_NAMED = 4  # conditions, under one warning
_KEYS = ", ".join(KEYS)
_PLATEAUS = f"""select {_KEYS}, least(avg(plateau_error), any_value(predicted_error)) as plateau
    from learners left join plateaus using ({_KEYS}) group by all"""


def summarise(results: Results, ran: int, notes: list[str]) -> str:
    """Return the counts of learners, whatever casts doubt on their numbers, and the exponents."""
    conditions = read_conditions(results)
    column = conditions.column
    counts = {
        "not yet on a plateau": column("unsettled"),
        "past the largest stable rate": column("unstable")[column("unstable_at") == "their rate"],
        "unstable at every rate": column("unstable")[column("unstable_at") == "every rate"],
        "diverged": column("diverged"),
        "failed": column("failed"),
    }
    head = f"{counted(column('seeds').sum(), 'learner')}, {ran:,} of them run now"
    head += "".join(f"; {each.sum():,} {what}" for what, each in counts.items() if each.any())
    doubts = _unstable(conditions) + _contradicted(results, conditions.varied)
    doubts += counted_value_note(results, _PLATEAUS)
    return "\n".join([head + ".", *doubts, *notes, *_fits(results, conditions.varied)])


def _held(row: Mapping[str, Any], names: list[str]) -> str:
    return ", ".join(f"{name} = {row[name]}" for name in names if row.get(name) is not None)


def _listed(head: str, lines: list[str], most: int = MOST_NAMED, where: str = "") -> list[str]:
    more = [f"and {len(lines) - most:,} more{where}"] * (len(lines) > most)
    return [head, *(f"  {line}" for line in lines[:most] + more)] if lines else []


def _unstable(conditions: Conditions) -> list[str]:
    names = ["feature_set", *(k for k in conditions.varied if k in (*UPDATE_KEYS, *AXIS_COLUMNS))]
    rows = conditions.table.filter(conditions.column("unstable_at") == "every rate").to_pylist()
    head = "TD is unstable at every rate, so neither a smaller rate nor more updates help, with:"
    return _listed(head, sorted({_held(row, names) for row in rows}))


def _contradicted(results: Results, varied: list[str]) -> list[str]:
    lines = []
    for row in contradictions(results):
        found = f"{row['diverged']:,} diverged" if row["diverged"] else f"{row['plateau']:.3g}"
        where = _held(row, varied) or _held(row, ["feature_set"])
        lines.append(f"{where}: {found}, where {row['predicted']:.3g} is predicted")
    head = (
        "The simulation contradicts its exact prediction. Unless rare episodes drive the mean, "
        "which more seeds would show, one of them is wrong:"
    )
    return _listed(head, lines)


def _fits(results: Results, varied: list[str]) -> list[str]:
    lines = [
        f"{' at '.join(filter(None, [fit['axis'], _held(fit, varied)]))}: {_fit(fit)}"
        for fit in results.table("scaling").to_pylist()
    ]
    head = "Exponents of the plateau above its floor, with 95% intervals:"
    none = "No exponents: a fit needs two learning rates, or two batch sizes."
    return _listed(head, lines, MOST_FITS, " in the table scaling") or [none]


def _fit(fit: dict[str, Any]) -> str:
    if fit["exponent"] is None:
        return str(fit["note"])
    text = _estimate(fit["exponent"], fit["low"], fit["high"])
    if fit["small_step_exponent"] is not None:
        small = _estimate(*(fit[f"small_step_{name}"] for name in ("exponent", "low", "high")))
        which = "largest" if fit["axis"] == "batch_size" else "smallest"
        text += f"; {small} for the three {which}"
    return f"{text} ({fit['note']})" if fit["note"] else text


def _estimate(value: float, low: float | None, high: float | None) -> str:
    return f"{value:.2f}" if low is None else f"{value:.2f} [{low:.2f}, {high:.2f}]"
