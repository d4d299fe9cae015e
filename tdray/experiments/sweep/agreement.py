"""Whether each simulated plateau can be squared with its exact prediction.

The tests are loose on purpose: they are to catch a wrong number, and to pass over an unlucky seed.
"""

from typing import Any

import numpy as np
from scipy.special import chdtri, stdtrit

from tdray.core.arrays import Bools
from tdray.core.statistics import half_width
from tdray.experiments.sweep.predictions.tables import CONDITION_KEYS, UNSTABLE_AT
from tdray.experiments.sweep.scaling import rounding_error
from tdray.experiments.task.columns import AXIS_COLUMNS
from tdray.experiments.task.counted import HALVES, MOST_BIAS
from tdray.report.conditions import Conditions
from tdray.report.queries import bound
from tdray.results.reader import Results

FALSE_ALARMS = 1e-4  # in a whole sweep, were the weights Gaussian
LEEWAY = 2.0  # a factor on the noise, since they are not
CALM = 0.5  # of stable_rate: above it the mean is driven by runs that few seeds meet
MOST_PEAK = 100  # times the larger end of a predicted curve, for a divergence to contradict it

# The opening's finer comparison.
FALSE_DIFFERENCES = 0.01  # in a whole sweep, were the seeds' errors Gaussian
CLOSE = 0.1  # the share by which a prediction may miss, however alike the seeds are
NOISY = 0.5  # of a prediction: a wider interval or miss shows no agreement

_KEYS, _AXES = ", ".join(CONDITION_KEYS), ", ".join(AXIS_COLUMNS)
_CONDITIONS = f"""
    with simulated as (
        select {_KEYS}, count(plateau_error) as seeds, avg(plateau_error) as plateau,
            stddev_samp(plateau_error) as deviation, coalesce(min(float_bits), 32) as bits,
            count(*) filter (status = 'diverged') as diverged
        from learners where status != 'failed' group by all
    ), curves as (
        -- The recorded updates from 0.7 on include one before the last tenth, and the last.
        select {_KEYS}, model, max(value_error) as peak, arg_min(value_error, update) as first,
            min(floor_error + transient_error) filter (update >= floor(0.7 * updates)) as least,
            max(floor_error + transient_error) filter (update >= floor(0.7 * updates)) as most,
            min(noise_error) filter (update >= floor(0.7 * updates)) as least_noise,
            max(noise_error) filter (update >= floor(0.7 * updates)) as most_noise,
            arg_max(value_error, update) as last
        from predictions where model != 'gaussian'
        group by {_KEYS}, model having count(value_error) = count(*)
        qualify model = min(model) over (partition by {_KEYS})  -- exact, or else mean
    )
    select *, coalesce(split_half_error / {HALVES}, 0) as own_error
    from simulated join curves using ({_KEYS}) join plateaus using ({_KEYS})
        join reference_errors using (discount, episode_length)
    where model = 'exact' or (method = 'exact' and predicted_error is not null and decay = 0)
    order by {_KEYS}
"""


def contradictions(results: Results) -> list[dict[str, Any]]:
    """Return the conditions that contradict the theory, each with `plateau` and `predicted`."""
    rows = [row for row in results.sql(_CONDITIONS).to_pylist() if row["floor_error"] is not None]
    found = []
    for row in rows:
        if row["model"] == "mean":
            noise = row["predicted_error"] - row["floor_error"]
            transient = max(abs(row[end] - row["floor_error"]) for end in ("least", "most"))
            if transient > MOST_BIAS * noise:
                continue
            # The noise may still be building up, which the mean weights do not show.
            row |= {"least_noise": 0.0, "most_noise": noise, "last": row["predicted_error"]}
        if _contradicts(row, FALSE_ALARMS / len(rows)):
            found.append(row | {"predicted": row["last"]})
    return found


def _contradicts(row: dict[str, Any], chance: float) -> bool:
    calm = row["stable_rate"] is None or row["learning_rate"] < CALM * row["stable_rate"]
    if row["diverged"]:
        return bool(calm and row["peak"] <= MOST_PEAK * max(row["first"], row["last"]))
    seeds, plateau = row["seeds"], row["plateau"]
    slack = rounding_error(row["bits"], row["first"], row["floor_error"]) + row["own_error"]
    least, most = max(row["least"], 0), max(row["most"], 0)  # the mean weights' error
    noise = LEEWAY * (row["most_noise"] + slack)

    # A learner's root error is within its distance from the mean weights of theirs. That distance
    # varies most if all the noise lies in one direction, and then its square is chi-squared.
    reach = np.sqrt(noise * chdtri(seeds, chance) / seeds)
    if not np.sqrt(least) - reach <= np.sqrt(plateau) <= np.sqrt(most) + reach:
        return True
    if seeds < 2:
        return False
    doubt = -stdtrit(seeds - 1, chance) * row["deviation"] / np.sqrt(seeds)
    doubt += 2 * np.sqrt(most * slack) + MOST_BIAS * (most - least)
    too_low = plateau + doubt + slack < least + row["least_noise"] / LEEWAY
    return bool(plateau - doubt > most + noise or (calm and too_low))


def comparison_query(conditions: Conditions, round_off: float) -> str:
    """Return the query for each condition's error above its floor, simulated and predicted.

    Where the error is level at the end, its last tenth is compared. Otherwise its last update is:
    with the exact curve, or with that of the mean weights while the noise is small beside it.
    """
    return bound(
        f"""with simulated as (
            select {_KEYS}, {_AXES}, count(*) as seeds, bool_and(converged) as converged,
                avg(plateau_error) as plateau, stddev(plateau_error) as plateau_deviation,
                avg(final_error) as final, stddev(final_error) as final_deviation
            from learners group by all having bool_and(status = 'ok')
        ), ends as (
            select {_KEYS},
                arg_max(transient_error, update) as transient,
                arg_max_null(value_error - floor_error, update) filter (model = 'exact') as exact,
                count(distinct update) > 1 and max(value_error) filter (model = 'exact')
                    - min(value_error) filter (model = 'exact') <= $bias * exact as level
            from predictions where update >= 0.7 * updates
            group by all having max(update) = updates
        ), paired as (
            select *, predicted_error - floor_error as noise,
                converged and noise > 0 and coalesce(abs(transient), 0) <= $bias * noise as settled
            from simulated left join ends using ({_KEYS})
                join (select * exclude ({_AXES}) from plateaus) using ({_KEYS})
            where {" ".join(UNSTABLE_AT.split())} is null
        )
        select {conditions.selected}
            case when settled then method when level then 'exact'
                when exact is not null then 'exact curve'
                when noise <= $bias * transient then 'mean curve' end as theory,
            if(settled, noise, coalesce(exact, transient)) as predicted,
            if(settled or level, plateau, final) - floor_error as simulated,
            if(settled or level, plateau_deviation, final_deviation) as deviation, seeds,
            transient
        from paired where theory is not null and predicted > $least order by all""",
        bias=MOST_BIAS,
        least=float(f"{round_off:.1g}"),
    )


def verdicts(rows: dict[str, Any]) -> tuple[Bools, Bools]:
    """Return where the rows of `comparison_query` agree, and where they differ.

    Too few or too noisy seeds do neither.
    """
    predicted, seeds, deviation = rows["predicted"], rows["seeds"], rows["deviation"]
    miss = np.abs(rows["simulated"] - predicted)
    quantile = -stdtrit(seeds - 1, FALSE_DIFFERENCES / 2 / len(seeds))
    differ = (miss > quantile * deviation / np.sqrt(seeds)) & (miss > CLOSE * predicted)
    sharp = np.maximum(miss, half_width(deviation, seeds)) <= NOISY * predicted
    return sharp & ~differ, differ
