"""Whether a mean over independent samples, such as seeds or animals, differs from 0."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tdray.core.arrays import Floats
from tdray.core.statistics import half_width

ALPHA = 0.05


class Mean(NamedTuple):
    """A mean with its 95% t interval and two-sided p. They are None unless samples differ."""

    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of 0, and else 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)


def t_test(samples: Sequence[float] | Floats) -> Mean:
    """Return the mean of `samples`, with Student's interval and test."""
    count, mean = len(samples), float(np.mean(samples))
    if not np.ptp(samples):
        return Mean(mean)
    deviation = np.std(samples, ddof=1)
    half = float(half_width(deviation, count))
    p_value = float(2 * special.stdtr(count - 1, -abs(mean) / deviation * np.sqrt(count)))
    return Mean(mean, mean - half, mean + half, p_value)


def sign_p_value(agreeing: int, count: int) -> float:
    """Return the chance that at least `agreeing` of `count` fair coins show heads."""
    return float(special.bdtrc(agreeing - 1, count, 0.5))


def over_animals(means: Sequence[float], margin: float = 0.0) -> dict[str, Any]:
    """Return the mean, its t interval, a one-sided sign test, and the verdict on "is it above 0?".

    Yes and No each need both the interval and a sign test. The interval alone gives a Probably.
    It has to lie beyond `margin`, a systematic error that all the animals may share.
    """
    count, found = len(means), t_test(means)
    positive, agreeing = (sum(sign * each > 0 for each in means) for sign in (1, found.sign))
    sure = sign_p_value(agreeing, count) <= ALPHA
    verdicts = {1: "Yes", -1: "No"} if sure else {1: "Probably", -1: "Probably not"}
    clear = min(abs(found.low or 0), abs(found.high or 0)) > margin
    return {
        "animals": count,
        "mean": found.mean,
        "low": found.low,
        "high": found.high,
        "positive": int(positive),
        "sign_p_value": sign_p_value(positive, count),
        "verdict": verdicts.get(found.sign * clear, "Not shown"),
    }
