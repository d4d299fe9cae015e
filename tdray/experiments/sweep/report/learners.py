"""What ran, what went wrong, and the errors that each condition reached."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tdray.core.statistics import half_width
from tdray.experiments.sweep.conditions import KEYS
from tdray.report.conditions import Conditions
from tdray.report.parts import MAX_ROWS, Block, DataTable, Details, Facts, Notice, counted, plain
from tdray.results.reader import Results
from tdray.td.grid import TDSetting

FAULTS = ("unsettled", "unstable", "diverged", "failed")
OPEN_ROWS = 24  # a longer table is folded away


def learner_blocks(results: Results, conditions: Conditions) -> Iterator[Block]:
    """Yield the counts of learners, what went wrong, and each condition's errors."""
    total = {name: int(conditions.column(name).sum()) for name in ("seeds", "ok", *FAULTS)}
    yield Facts(
        {
            "learners": total["seeds"],
            "conditions": len(conditions),
            "reached a plateau": total["ok"] - total["unsettled"] - total["unstable"],
            "still descending or rising": total["unsettled"],
            "unstable, but still finite": total["unstable"],
            "diverged": total["diverged"],
            "failed": total["failed"],
        }
    )
    first = conditions[0]
    usual = {"variant": first["variant"], **TDSetting._field_defaults}
    keys = [k for k in KEYS if k not in conditions.varied and first[k] != usual.get(k)]
    shared = ", ".join(f"{key} = {plain(first[key])}" for key in keys)
    yield (
        "A condition is one feature set at one point of the [td] grid. Means and intervals are "
        "over the seeds of one condition." + (f" All learners share: {shared}." if shared else "")
    )
    yield from _notices(results, conditions, total)
    yield from _references(results)
    grid = _errors(conditions)
    yield grid if len(conditions) <= OPEN_ROWS else Details("The errors of each condition", [grid])


def _notices(results: Results, conditions: Conditions, total: dict[str, int]) -> Iterator[Notice]:
    def where(fault: str) -> str:
        count = np.count_nonzero(conditions.column(fault))
        among = f", in {count:,} of the {len(conditions):,} conditions" * (len(conditions) > 1)
        return f"{among}."

    unstable_at = conditions.column("unstable_at")
    if len(hopeless := np.flatnonzero(unstable_at == "every rate")):
        which = conditions.describe(conditions[int(hopeless[0])], but=["learning_rate"])
        yield Notice(
            f"TD is unstable at every rate in {counted(len(hopeless), 'condition')}"
            f"{f', such as {which}' if which else ''}. The mean update itself drives the weights "
            "away, so neither a smaller rate nor more updates help. Other features, longer "
            "episodes or a lower discount can."
        )
    if too_fast := int(conditions.column("unstable")[unstable_at == "their rate"].sum()):
        yield Notice(
            f"{counted(too_fast, 'learner')} ran above the largest stable rate. The expected error "
            "grows without bound there, however calm a seed looks, and no fit uses it. Lower the "
            "learning_rate."
        )
    if total["diverged"]:
        rates = np.where(conditions.column("diverged"), conditions.column("learning_rate"), np.inf)
        row = conditions[int(rates.argmin())]
        others = conditions.describe(row, but=["learning_rate"])
        yield Notice(
            f"{counted(total['diverged'], 'learner')} diverged{where('diverged')} The smallest "
            f"learning_rate at which one did is {plain(row['learning_rate'])}"
            f"{f' ({others})' if others else ''}, first at update {row['diverged_at']:,}. "
            "Diverged learners count in no mean and no fit."
        )
    if total["failed"]:
        reasons = results.sql(
            "select reason from learners where status = 'failed' "
            "group by reason order by count(*) desc, reason limit 3"
        )["reason"].to_pylist()
        yield Notice(
            f"{counted(total['failed'], 'learner')} failed{where('failed')} Run the job again to "
            "retry. The commonest reasons:\n" + "\n".join(map(plain, reasons))
        )
    if total["unsettled"]:
        yield Notice(
            f"{counted(total['unsettled'], 'learner')} ended with an error still descending, or "
            f"rising{where('unsettled')} The plateau_error of such a learner is not yet a plateau, "
            "and no fit uses it. An error that is falling needs more updates. One that keeps "
            "rising may be unstable, which mean_stable_rate in the table plateaus tells."
        )


def _references(results: Results) -> Iterator[Block]:
    table = results.sql("from reference_errors where split_half_error is not null order by all")
    if len(table):
        yield DataTable(
            table,
            "The true value is estimated from sampled episodes. split_half_error is the "
            "value_error between the estimates from two halves of them: errors well below it say "
            "more about the sample than about the learner.",
        )


def _errors(conditions: Conditions) -> DataTable:
    table = conditions.table
    half = half_width(conditions.column("deviation"), conditions.column("ok"))
    faults = [name for name in FAULTS if conditions.column(name).any()]
    shown = table.select([*conditions.varied, "seeds", *faults, "final_error", "plateau_error"])
    shown = shown.rename_columns({"unsettled": "no plateau"} if "unsettled" in faults else {})
    shown = shown.append_column("± 95%", pa.array(half, from_pandas=True))
    caption = (
        "Mean errors over the seeds that did not diverge or fail. plateau_error is value_error "
        "over the last tenth of the updates, with its t interval."
    )
    if len(table) > MAX_ROWS:
        return DataTable(shown.sort_by("plateau_error"), f"{caption} The lowest come first.")
    return DataTable(shown, caption)
