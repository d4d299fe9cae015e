"""What a sweep prints at its end."""

from typing import Any

from tdray.experiments.td_grid import TDSetting
from tdray.results.reader import Results

MOST_FITS = 12


def summarise(results: Results, ran: int, notes: list[str]) -> str:
    [counts] = results.sql(
        """
        select count(*) as learners,
            count(*) filter (status = 'ok' and not converged) as "not yet on a plateau",
            count(*) filter (status = 'diverged') as diverged,
            count(*) filter (status = 'failed') as failed
        from learners
        """
    ).to_pylist()
    total = counts.pop("learners")
    head = f"{total:,} learner{'s' * (total != 1)}, {ran:,} of them run now"
    head += "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    return "\n".join([head + ".", *notes, *_fits(results)])


def _fits(results: Results) -> list[str]:
    fits = results.table("scaling").to_pylist()
    if not fits:
        return ["No exponents: a fit needs two learning rates, or two batch sizes."]
    names = ["feature_set", *TDSetting._fields]
    distinct = ", ".join(f"count(distinct {name}) > 1 as {name}" for name in names)
    [varies] = results.sql(f"select {distinct} from learners").to_pylist()
    lines = ["Exponents of the plateau above its floor, with 95% intervals:"]
    for fit in fits[:MOST_FITS]:
        held = (f"{n} = {fit[n]}" for n in names if varies[n] and fit[n] is not None)
        lines.append(f"  {' at '.join(filter(None, [fit['axis'], ', '.join(held)]))}: {_fit(fit)}")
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
