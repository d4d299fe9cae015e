"""The answer in plain words, claiming no more than the number of animals allows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tdray.experiments.compare.animals import ALPHA
from tdray.experiments.compare.settings import POLICIES

Records: TypeAlias = Sequence[Mapping[str, Any]]


def paragraphs(comparisons: Records, effects: Records, cohort: Records) -> Iterator[str]:
    declared = [row for row in effects if row["policy"] == POLICIES[0]]
    if controlled := [row for row in declared if row["protocol"] == "controlled"]:
        cohort = [row for row in cohort if row["policy"] == POLICIES[0]]
        whole = {row["measure"]: row for row in cohort if row["left_out"] is None}
        net = whole["net_effect"]
        without = [r for r in cohort if r["measure"] == "net_effect" and r["left_out"] is not None]
        yield f"{_verdict(net)} {_size(net)}"
        yield f"{_recordings(controlled)} {_limits(net, without)}".strip()
        yield _shams(whole.get("beyond_sham"), net)
    if thesis := [row for row in declared if row["protocol"] == "thesis"]:
        yield _thesis(thesis)
    for row in comparisons:
        if row["status"] != "ok":
            yield f"{row['status'].capitalize()}: {row['recording']}: {row['reason']}"


def _verdict(net: Mapping[str, Any]) -> str:
    count = net["animals"]
    if count == 1:
        return "One animal cannot show whether cells change, in general, to help TD learning."
    if net["low"] > 0 and net["sign_p_value"] <= ALPHA:
        return (
            f"Yes: over these {count} animals, the cells changed in a way that helps TD learning."
        )
    if net["low"] > 0:
        return (
            f"Probably, in these {count} animals: their cells seem to have changed in a way that "
            "helps TD learning."
        )
    if net["high"] < 0:
        return f"No: in these {count} animals, TD seems to learn worse from the later cells."
    return (
        f"Not shown: these {count} animals neither establish nor rule out a change that helps TD "
        "learning."
    )


def _interval(row: Mapping[str, Any]) -> str:
    if row["low"] is None:
        return f"{row['mean']:+.3f}"
    return (
        f"{row['mean']:+.3f} (95% t interval over animals {row['low']:+.3f} to {row['high']:+.3f})"
    )


def _size(net: Mapping[str, Any]) -> str:
    change = math.expm1(-net["mean"])
    return (
        f"Under the post policy, the area under the learning curve is {abs(change):.1%} "
        f"{'smaller' if change < 0 else 'larger'} with post's cells than with pre's, beyond what "
        f"the two paths alone give: a net effect of {_interval(net)}."
    )


def _recordings(effects: Records) -> str:
    if len(effects) == 1:
        p = effects[0]["p_value"]
        finding = "post's cells learn better than" if p <= ALPHA else "the effect is within what"
        return f"In this recording {finding} chance would give (one-sided p = {p:.3g})."
    found = sum(row["p_value"] <= ALPHA for row in effects)
    return (
        f"{found} of {len(effects)} recordings reach a one-sided p of {ALPHA} or less; chance "
        f"alone would give about {ALPHA * len(effects):.1f}."
    )


def _limits(net: Mapping[str, Any], without: Records) -> str:
    count = net["animals"]
    if count == 1:
        return ""
    text = f"The net effect is above 0 in {net['positive']} of {count} animals"
    if 0.5**count > ALPHA:
        text += (
            f". With only {count}, a sign test cannot reach p < {ALPHA} (its least is "
            f"{0.5**count:.3g}), so the interval rests on their effects being normally distributed."
        )
    else:
        text += f" (sign test, p = {net['sign_p_value']:.3g})."
    if net["low"] > 0 and count > 2:
        needed = [row["left_out"] for row in without if row["low"] <= 0]
        text += (
            f" The interval includes 0 without {' or '.join(needed)}."
            if needed
            else " The interval stays above 0 with any one animal left out."
        )
    return text


def _shams(beyond: Mapping[str, Any] | None, net: Mapping[str, Any]) -> str:
    if beyond is None:
        return "No sham reward sites were tried, so nothing here ties a change to the rewards."
    text = f"The net effect at the true rewards, less that at sham sites, is {_interval(beyond)}."
    if beyond["low"] is None:
        return text
    if beyond["low"] > 0 and net["low"] > 0:
        return f"{text} This points to remapping toward the rewards, not just to tidier maps."
    return f"{text} This does not tell remapping toward the rewards from any other change."


def _thesis(effects: Records) -> str:
    parts = []
    for how, words in (("raw", "raw rates"), ("peak", "peak normalisation")):
        verdicts = [row["faster_or_lower"] for row in effects if row["normalisation"] == how]
        read = [verdict for verdict in verdicts if verdict is not None]
        part = f"{sum(read)} of {len(read)} with {words}" if read else f"no verdict with {words}"
        lost = len(verdicts) - len(read)
        parts.append(part + (f" (both epochs' learners diverged in {lost})" if lost else ""))
    return (
        "The thesis's protocol counts the recordings in which post's cells learn faster or to a "
        f"lower error under the post policy: {' and '.join(parts)}. It has no controls, and often "
        "says yes when no cell changed, so this count is not evidence."
    )
