"""Fit plateau - floor = prefactor x axis^exponent, along learning rate and along batch size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tdray.analysis.scaling import Fit, fit_power_law
from tdray.core.arrays import Floats
from tdray.experiments.sweep.predictions.tables import UNSTABLE_AT
from tdray.experiments.sweep.tables import SCALING
from tdray.experiments.task.columns import AXIS_COLUMNS
from tdray.experiments.task.counted import HALVES, MOST_BIAS
from tdray.results.reader import Results
from tdray.td.grid import TDSetting
from tdray.td.schedule import FLOAT64_ROUNDING

SMALL_STEP_POINTS = 3
# By float_bits, the share of the first error below which an excess is rounding's, not TD's.
ROUNDING = {32: 1e-10, 64: FLOAT64_ROUNDING}
FLOOR_ROUNDING = 1e-12  # and the share of the floor


def rounding_error(float_bits: int, first_error: float, floor_error: float) -> float:
    """Return the excess over the floor up to which rounding could account for it."""
    return ROUNDING[float_bits] * first_error + FLOOR_ROUNDING * floor_error


def scaling(results: Results) -> pa.Table:
    """Return the table `scaling`."""
    rows = [row for axis in ("learning_rate", "batch_size") for row in _along(results, axis)]
    return SCALING.build(rows)


def _along(results: Results, axis: str) -> Iterator[dict[str, Any]]:
    others = ["feature_set", "variant", *(name for name in TDSetting._fields if name != axis)]
    columns, condition = ", ".join(others), ", ".join([*others, axis])
    axes = ", ".join(f"any_value(learners.{name}) as {name}" for name in AXIS_COLUMNS)
    lines = results.sql(
        f"""
        with first_errors as (
            select discount, episode_length, sum(visit_share * true_value ** 2) as first_error
            from true_values join states using (episode_length, state) group by all
        )
        select {columns}, {axes}, min(plateaus.floor_error) as floor_error,
            any_value(first_error) as first_error,
            coalesce(any_value(split_half_error) / {HALVES}, 0) as reference_error,
            list({axis}::double) as axis, list(seed) as seeds, list(float_bits) as bits,
            max(small_rate_error - plateaus.floor_error) as predicted_noise,
            list(case when status != 'ok' then status
                when {UNSTABLE_AT} = 'every rate' then 'were unstable, as every rate is'
                when {UNSTABLE_AT} = 'their rate' then 'had an unstable mean square'
                else status end) as statuses,
            list(coalesce(transient, 'nan'::double)) as transients,
            list(case when converged then plateau_error else 'nan'::double end) as levels
        from learners
            left join plateaus using ({condition})
            left join (
                select {condition}, max(abs(transient_error)) as transient
                from predictions where update = updates group by all
            ) using ({condition})
            join reference_errors using (discount, episode_length)
            join first_errors using (discount, episode_length)
        group by {columns} having count(distinct {axis}) > 1 order by {columns}
        """
    )
    for line in lines.to_pylist():
        yield {name: line[name] for name in (*others, *AXIS_COLUMNS, "floor_error")} | _fit_line(
            line, axis
        )


def _fit_line(line: dict[str, Any], axis: str) -> dict[str, Any]:
    if line["floor_error"] is None or line["decay"] > 1:
        why = "the floor is not known"
        why = "with a decay above 1 learning stops short of the floor" if line["decay"] > 1 else why
        return {"axis": axis, "points": 0, "learners": 0, "note": f"no fit: {why}"}
    values, column = np.unique(line["axis"], return_inverse=True)
    seeds, row = np.unique(line["seeds"], return_inverse=True)
    excess = np.full((len(seeds), len(values)), np.nan)
    excess[row, column] = np.array(line["levels"]) - line["floor_error"]
    statuses, transients = np.array(line["statuses"]), np.array(line["transients"])
    bits = np.array([each or 64 for each in line["bits"]])  # a failed learner has none

    left_out: dict[str, list[float]] = {}
    kept = np.ones(len(values), bool)
    for point, value in enumerate(values):
        own = column == point
        rounding = rounding_error(bits[own].min(), line["first_error"], line["floor_error"])
        transient = transients[own].max()
        if reason := _unusable(excess[:, point], statuses[own], transient, rounding, line):
            left_out.setdefault(reason, []).append(value)
            kept[point] = False
    note = "; ".join(f"{_listed(some)} {reason}" for reason, some in left_out.items())
    values, excess = values[kept], excess[:, kept]
    unchecked = bool(np.isnan(transients[kept[column]]).any())
    fitted = {"axis": axis, "points": len(values), "learners": int(np.isfinite(excess).sum())}
    if len(values) < 2:
        return fitted | {"note": f"no fit: {note}"}
    fit = fit_power_law(values, excess)
    if doubt := _too_flat(fit, axis, unchecked):
        return fitted | {"note": f"no fit: {doubt}"}
    fitted |= fit._asdict() | {"fitted_at": values.tolist()}
    if len(values) > SMALL_STEP_POINTS:
        some = np.argsort(values if axis == "learning_rate" else -values)[:SMALL_STEP_POINTS]
        exponent, low, high, _ = fit_power_law(values[some], excess[:, some])
        fitted |= {"small_step_exponent": exponent, "small_step_low": low, "small_step_high": high}
    return fitted | {"note": f"left out: {note}" if note else None}


def _too_flat(fit: Fit, axis: str, unchecked: bool) -> str | None:
    """Why the excess may be a slow transient, which `unchecked` says that no theory ruled out.

    At small rates noise grows in proportion to rate / batch size. A transient does not grow at all.
    """
    if axis == "learning_rate" and fit.exponent < 0:
        return "the error falls as the rate rises, which no plateau does"
    sign = 1 if axis == "learning_rate" else -1
    steepest = max(sign * each for each in (fit.exponent, fit.low, fit.high) if each is not None)
    if unchecked and steepest < 1 and sign * fit.exponent < 1 - MOST_BIAS:
        return (
            f"the errors suggest {fit.exponent:.2g} where noise at small rates gives {sign}, so "
            "either learning has not ended or the rates are large; more updates would tell"
        )
    return None


def _unusable(
    excess: Floats, statuses: np.ndarray, transient: float, rounding: float, line: dict[str, Any]
) -> str | None:
    """Why a point of the axis stays out of the fit. A few lucky seeds do not stand for it."""
    steady = excess[np.isfinite(excess)]
    names, counts = np.unique(statuses, return_counts=True)
    if (commonest := str(names[counts.argmax()])) != "ok":
        return commonest
    if 2 * len(steady) < len(statuses) or transient > max(MOST_BIAS * abs(steady.mean()), rounding):
        return "had not reached a plateau"
    doubt = 2 * steady.std(ddof=1) / np.sqrt(len(steady)) if len(steady) > 1 else 0
    noiseless = line["predicted_noise"] is not None and line["predicted_noise"] <= rounding
    if noiseless or steady.mean() <= max(doubt, rounding):
        return "ended too near the floor to measure"
    if line["reference_error"] > MOST_BIAS * steady.mean():
        return "ended too near the true value's own error, which task.reference_episodes lowers"
    return None


def _listed(values: list[float]) -> str:
    if len(values) > 4:
        return f"{len(values)} values from {values[0]:g} to {values[-1]:g}"
    return ", ".join(f"{value:g}" for value in values)
