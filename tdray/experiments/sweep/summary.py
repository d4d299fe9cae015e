"""What a sweep ran and found, and how sure that is: its summary, and the opening of its report."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tdray.core.statistics import half_width
from tdray.experiments.sweep.agreement import CLOSE, FALSE_DIFFERENCES, contradictions, verdicts
from tdray.experiments.sweep.conditions import JOINED, KEYS
from tdray.experiments.sweep.stored import StoredSweep
from tdray.experiments.task.columns import AXIS_COLUMNS
from tdray.experiments.task.counted import counted_value_note
from tdray.experiments.task.wording import feature_words, task_words
from tdray.report.conditions import Conditions
from tdray.report.findings import Doubt, Findings, Item, More
from tdray.report.parts import counted, plain
from tdray.report.queries import columns
from tdray.report.words import estimate, listing, mean_words, rough, share, span, times, words
from tdray.results.reader import Results
from tdray.td.grid import UPDATE_KEYS, TDSetting

MOST_NAMED = 4  # conditions, under one warning
_GAUSSIAN_ALONE = re.compile(r": gaussian curves [^;]*$|^Theory is also")
_PLATEAUS = f"""select {JOINED}, least(avg(plateau_error), any_value(predicted_error)) as plateau
    from learners left join plateaus using ({JOINED}) group by all"""


def summarise(results: Results, ran: int, notes: list[str]) -> str:
    """Return the summary of a run that had `ran` learners to run."""
    sweep = StoredSweep(results, notes)
    notes = unpredicted(sweep)
    if all(_GAUSSIAN_ALONE.search(note) for note in notes):  # the exact curves say more
        notes = []
    return "\n".join([findings(sweep, ran).brief(), *notes])


def findings(sweep: StoredSweep, ran: int | None = None) -> Findings:
    """Return what was run, what was found, and how sure that is."""
    if not sweep.conditions:
        return Findings([f"No learner has finished yet on {task_words(sweep.job)}."], [], [])
    found = [*_errors(sweep), *_exponents(sweep)]
    sure = [*_agreement(sweep), *_seeds(sweep), *_faults(sweep)]
    sure += counted_value_note(sweep.results, _PLATEAUS) if len(sweep.counted) else []
    return Findings(list(_run(sweep, ran)), found, [*sure, *sweep.remarks])


def unpredicted(sweep: StoredSweep) -> list[str]:
    """Return the notes on what the theory left out, with those that say the same as one."""
    subjects = defaultdict(list)
    for note in sweep.unpredicted:
        subject, _, parts = note.rpartition("': ")
        subjects[parts].append(subject)
    return [
        f"{own[0]}'{f' and {len(own) - 1} more' * (len(own) > 1)}: {parts}" if own[0] else parts
        for parts, own in subjects.items()
    ]


def _run(sweep: StoredSweep, ran: int | None) -> Iterator[str]:
    conditions, job = sweep.conditions, sweep.job
    seeds, first = conditions.column("seeds"), conditions[0]
    features = feature_words(job, conditions.table["feature_set"].unique().to_pylist())
    yield f"TD learning ran on {task_words(job)}, with {features}."
    learners = counted(seeds.sum(), "learner") + (
        "" if ran is None else f", {ran:,} of them run now"
    )
    each = f"{span(seeds, plain)} seed{'s' * int(seeds.max() > 1)}"
    if len(conditions) == 1:
        yield f"That makes {learners}: {each} of one condition."
    else:
        yield f"That makes {learners}: {each} in each of {len(conditions):,} conditions."
        yield More(f"The conditions differ in {conditions.grid()}.")
    usual = {"decay": 0, **TDSetting._field_defaults}
    shared = [
        key for key in KEYS[2:] if key not in conditions.varied and first[key] != usual.get(key)
    ]
    axes = [key for key in ("count", "width", "basis_order") if key not in conditions.varied]
    axes = [key for key in axes if len(conditions.table[key].unique()) == 1]
    if settings := conditions.settings(first, [*axes, *shared]):
        yield More(f"The {'other ' * (len(conditions) > 1)}settings are: {settings}.")
    if changes := len(job.get("phase") or ()):
        yield f"The task changes {times(changes)}; the errors below are the last phase's."


def _errors(sweep: StoredSweep) -> Iterator[str]:
    conditions = sweep.conditions
    sound = [
        n for n, ok in zip(sweep.order, conditions.column("ok")[sweep.order], strict=True) if ok
    ]
    if not sound:
        yield "No learner came to its end with a finite error."
        return
    best = conditions[sound[0]]
    error = mean_words(best["plateau_error"], best["deviation"], best["ok"])
    query = f"""select avg(value_error) from curves join learners using (learner_id)
        where update = 0 and status = 'ok' and {conditions.where(sound[:1])}"""
    start = sweep.results.sql(query)[0][0].as_py()
    before = "" if start is None else f", from {rough(start)} at the start"
    if len(conditions) == 1:
        yield f"The value error ended at {error}{before}."
    else:
        errors = conditions.column("plateau_error")
        flattered = (errors < best["plateau_error"]).any()
        among = " among stable conditions that lost no seed" * bool(flattered)
        name = conditions.describe(best)
        yield f"The value error ended lowest{among} with {name}: {error}{before}."
        if (worst := int(np.nanargmax(errors))) != sound[0]:
            name = conditions.describe(conditions[worst])
            finite = ", short of diverging," * bool(conditions.column("diverged").any())
            yield More(f"It ended highest{finite} with {name}: {rough(errors[worst])}.")
    if (floor := best["floor_error"]) is not None:
        whose = "The floor" if len(conditions) == 1 else "The best condition's floor"
        yield More(f"{whose} is {rough(floor * (abs(floor) > sweep.round_off['floor_error']))}.")
        if best["plateau_error"] < floor * (floor > sweep.round_off["floor_error"]):
            yield More("An error can pass below it, since the fixed point is not the best fit.")


def _exponents(sweep: StoredSweep) -> Iterator[str]:
    for axis, expected in (("learning_rate", "1 at small rates"), ("batch_size", "-1")):
        every = [fit for fit in sweep.fits if fit["axis"] == axis]
        fitted = [fit for fit in every if fit["exponent"] is not None]
        if len(fitted) == len(every) == 1:
            [fit] = fitted
            power = estimate(fit["exponent"], fit["low"], fit["high"])
        elif fitted:
            power = span((fit["exponent"] for fit in fitted), "{:.2f}".format)
            power += f" in {counted(len(fitted), 'fit')}"
            if None not in (lows := [fit["low"] for fit in fitted]):
                highest = max(fit["high"] for fit in fitted)
                power += f" (95% intervals within {min(lows):.2f} to {highest:.2f})"
        if fitted:
            yield (
                f"Above its floor, the plateau goes as the {words(axis)} to the power {power}; "
                f"theory gives {expected}."
            )
        if len(every) == 1 and fitted and fitted[0]["note"]:
            yield More(f"That fit {fitted[0]['note']}.")
        failed = [fit for fit in every if fit["exponent"] is None]
        if len(every) == len(failed) == 1:
            yield f"For the exponent of the {words(axis)} there is {failed[0]['note']}."
        elif failed:
            cases = share(len(failed), len(every), "case")
            name, why = sweep.conditions.describe(failed[-1], but=[axis]), failed[-1]["note"]
            yield f"The {words(axis)} lacks an exponent in {cases}: with {name}, there is {why}."


def _agreement(sweep: StoredSweep) -> Iterator[str]:
    conditions, rows = sweep.conditions, columns(sweep.compared)
    if wrong := contradictions(sweep.results):
        yield Doubt(
            "The simulation contradicts its exact prediction. Unless rare episodes drive the mean, "
            "which more seeds would show, one of them is wrong:"
        )
        yield from _listed([_contradiction(conditions, row) for row in wrong])
    if not len(sweep.compared):
        if conditions.column("ok").any() and not wrong:
            why = (
                "no error is predicted"
                if not _predicted(conditions)
                else ("no stable condition has a prediction of its error above the floor")
            )
            yield f"Theory and simulation cannot be compared here: {why}."
        return
    ratio = rows["simulated"] / rows["predicted"]

    def ratios(which: Any) -> str:
        own = ratio[which]
        median = f" (median {np.median(own):.2f})" * (len(own) > 2)
        return f"the simulated error is {span(own, '{:.2f}'.format)} times the predicted{median}"

    agree, differ = verdicts(rows)
    told = agree | differ
    if wrong or not told.any():
        why = "One seed cannot" if rows["seeds"].max() == 1 else "The seeds vary too much to"
        yield f"{why} test the theory. " * (not wrong) + f"Above the floor, {ratios(slice(None))}."
        return
    which = share(int(agree.sum()), int(told.sum()), "condition")
    which += " that can be compared" * bool(told.sum() < len(conditions))
    yield f"Theory and simulation agree in {which}: above the floor, {ratios(told)}."
    if not told.all():
        yield f"In {int((~told).sum()):,} more, the seeds are too few or vary too much to tell."
    yield More(
        f"They are said to differ where the prediction misses the seeds' mean by over {CLOSE:.0%}, "
        f"and a t test finds that at a level of {FALSE_DIFFERENCES:.0%} for the whole sweep. "
        "Nothing in the prediction is fitted."
    )
    if (differ & (ratio > 1) & np.isnan(rows["transient"])).any():
        yield (
            "No curve was predicted, so the excess may be learning that is too slow to see; "
            'theory.models = ["mean"] would tell.'
        )
    if (differ & (ratio > 1) & (rows["theory"] == "small_rate")).any():
        yield (
            "The prediction is of first order in the learning rate, so it falls short at large "
            'ones; theory.plateau = "exact" does not.'
        )
    elif (differ & (ratio < 1)).any():
        yield More("A mean falls short if it lacks rare large errors, which more seeds would meet.")


def _predicted(conditions: Conditions) -> bool:
    return bool(conditions.table["floor_error"].null_count < len(conditions))


def _contradiction(conditions: Conditions, row: dict[str, Any]) -> str:
    found = f"{row['diverged']:,} diverged" if row["diverged"] else rough(row["plateau"])
    where = conditions.describe(row) or row["feature_set"]
    return f"{where}: {found}, where {rough(row['predicted'])} is predicted"


def _listed(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - MOST_NAMED:,} more"] * (len(lines) > MOST_NAMED)
    return [Item(line) for line in lines[:MOST_NAMED] + more]


def _seeds(sweep: StoredSweep) -> Iterator[str]:
    column, best = sweep.conditions.column, sweep.order[0]
    if other := [words(k) for k in ("discount", "episode_length") if k in sweep.conditions.varied]:
        yield f"Errors at another {listing(other, 'or')} are of another task, and may not compare."
    if column("ok").max() == 1:
        yield "With one seed there is no interval of an error: another could end elsewhere."
    elif column("ok")[best] > 1:
        yield More("Intervals are t intervals over seeds.")
        errors, half = column("plateau_error"), half_width(column("deviation"), column("ok"))
        rivals = int((np.abs(errors - errors[best]) <= np.nan_to_num(half) + half[best]).sum()) - 1
        if rivals:
            yield f"The best condition's interval overlaps that of {counted(rivals, 'other')}."
        elif (column("ok") > 0).sum() > 1:
            yield More("The best condition's interval overlaps no other's.")


def _faults(sweep: StoredSweep) -> Iterator[str]:
    conditions = sweep.conditions
    column, unstable_at = conditions.column, conditions.column("unstable_at")

    def count(fault: str) -> str:
        among = f" in {share(int(np.count_nonzero(column(fault))), len(conditions), 'condition')}"
        return counted(column(fault).sum(), "learner") + among * (len(conditions) > 1)

    if (hopeless := unstable_at == "every rate").any():
        yield Doubt(
            f"TD is unstable at every rate in {counted(hopeless.sum(), 'condition')}, so neither a "
            "smaller rate nor more updates help. Other features, longer episodes or a lower "
            "discount can. It is unstable with:"
        )
        keys = [
            "feature_set",
            *(k for k in conditions.varied if k in (*UPDATE_KEYS, *AXIS_COLUMNS)),
        ]
        rows = conditions.table.filter(hopeless).to_pylist()
        yield from _listed(list(dict.fromkeys(conditions.settings(row, keys) for row in rows)))
    if too_fast := column("unstable")[unstable_at == "their rate"].sum():
        yield Doubt(
            f"{counted(too_fast, 'learner')} ran past the largest stable rate, where the expected "
            "error grows without bound, however calm a seed looks. Lower the learning rate."
        )
    if column("diverged").any():
        row = conditions[
            int(np.where(column("diverged"), column("learning_rate"), np.inf).argmin())
        ]
        others = conditions.describe(row, but=["learning_rate"])
        yield Doubt(
            f"{count('diverged')} diverged, and no mean or fit counts such a learner. The smallest "
            f"learning rate at which one did is {plain(row['learning_rate'])}"
            f"{f' ({others})' * bool(others)}, first at update {row['diverged_at']:,}."
        )
    if column("failed").any():
        query = """select reason from learners where status = 'failed'
            group by reason order by count(*) desc, reason limit 3"""
        reasons = listing(map(plain, sweep.results.sql(query)["reason"].to_pylist()))
        yield Doubt(f"{count('failed')} failed, most often with: {reasons}")
    if column("unsettled").any():
        yield (
            f"{count('unsettled')} had not reached a plateau: the error was still falling, which "
            "calls for more updates, or rising."
        )
