"""What a sweep prints at its end."""

from collections.abc import Mapping
from typing import Any

from tdray.experiments.sweep.agreement import contradictions
from tdray.experiments.sweep.predictions.tables import CONDITION_KEYS, UNSTABLE_AT
from tdray.experiments.task.counted import counted_value_note
from tdray.results.reader import Results

MOST_FITS = 12
MOST_NAMED = 4  # conditions, under one warning
_KEYS = ", ".join(CONDITION_KEYS)
_JUDGED = f"""(
    select *, {UNSTABLE_AT} as unstable_at from learners left join plateaus using ({_KEYS})
)"""
_PLATEAUS = f"""
    select {_KEYS}, least(avg(plateau_error), any_value(predicted_error)) as plateau
    from {_JUDGED} group by all
"""


def summarise(results: Results, ran: int, notes: list[str]) -> str:
    """The counts of learners, whatever casts doubt on their numbers, and the exponents."""
    [counts] = results.sql(
        f"""
        select count(*) as learners,
            count(*) filter (status = 'ok' and not converged and unstable_at is null)
                as "not yet on a plateau",
            count(*) filter (status = 'ok' and unstable_at = 'their rate')
                as "past the largest stable rate",
            count(*) filter (status = 'ok' and unstable_at = 'every rate')
                as "unstable at every rate",
            count(*) filter (status = 'diverged') as diverged,
            count(*) filter (status = 'failed') as failed
        from {_JUDGED}
        """
    ).to_pylist()
    total = counts.pop("learners")
    head = f"{total:,} learner{'s' * (total != 1)}, {ran:,} of them run now"
    head += "".join(f"; {count:,} {what}" for what, count in counts.items() if count)

    distinct = ", ".join(f"count(distinct {name}) > 1 as {name}" for name in CONDITION_KEYS)
    [varies] = results.sql(f"select {distinct} from learners").to_pylist()
    varied = [name for name in CONDITION_KEYS if varies[name]]
    doubts = _unstable(results, varied) + _contradicted(results, varied)
    doubts += counted_value_note(results, _PLATEAUS)
    return "\n".join([head + ".", *doubts, *notes, *_fits(results, varied)])


def _held(row: Mapping[str, Any], names: list[str]) -> str:
    return ", ".join(f"{name} = {row[name]}" for name in names if row.get(name) is not None)


def _some(lines: list[str]) -> list[str]:
    more = [f"  and {len(lines) - MOST_NAMED:,} more"] * (len(lines) > MOST_NAMED)
    return [f"  {line}" for line in lines[:MOST_NAMED]] + more


def _unstable(results: Results, varied: list[str]) -> list[str]:
    rows = results.sql(
        f"select distinct feature_set, discount, episode_length from {_JUDGED} "
        "where unstable_at = 'every rate' order by all"
    ).to_pylist()
    if not rows:
        return []
    names = list(dict.fromkeys(["feature_set", *varied]))
    head = "TD is unstable at every rate, so neither a smaller rate nor more updates help, with:"
    return [head, *_some([_held(row, names) for row in rows])]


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
    return [head, *_some(lines)] if lines else []


def _fits(results: Results, varied: list[str]) -> list[str]:
    fits = results.table("scaling").to_pylist()
    if not fits:
        return ["No exponents: a fit needs two learning rates, or two batch sizes."]
    lines = ["Exponents of the plateau above its floor, with 95% intervals:"]
    for fit in fits[:MOST_FITS]:
        lines.append(
            f"  {' at '.join(filter(None, [fit['axis'], _held(fit, varied)]))}: {_fit(fit)}"
        )
    if len(fits) > MOST_FITS:
        lines.append(f"  and {len(fits) - MOST_FITS:,} more in the table scaling")
    return lines


def _fit(fit: dict[str, Any]) -> str:
    if fit["exponent"] is None:
        return str(fit["note"])
    text = _estimate(fit["exponent"], fit["low"], fit["high"])
    if fit["small_step_exponent"] is not None:
        small = _estimate(*(fit[f"small_step_{name}"] for name in ("exponent", "low", "high")))
        text += (
            f"; {small} for the three {'largest' if fit['axis'] == 'batch_size' else 'smallest'}"
        )
    return f"{text} ({fit['note']})" if fit["note"] else text


def _estimate(value: float, low: float | None, high: float | None) -> str:
    return f"{value:.2f}" if low is None else f"{value:.2f} [{low:.2f}, {high:.2f}]"
