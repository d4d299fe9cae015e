"""Fan the recordings out over the actors, store each one whole, and sum up over animals."""

import textwrap
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tdray.analysis.remapping import controlled, thesis
from tdray.analysis.remapping.controlled import Case, Item, RowsByTable
from tdray.analysis.remapping.pair import IncomparableError, Pair
from tdray.analysis.remapping.settings import POLICIES
from tdray.cluster.pool import Outcome, Work
from tdray.core.errors import InputError, WorkError
from tdray.core.settings import fingerprint
from tdray.experiments.base import NUMERICS_VERSION, Experiment, Session
from tdray.experiments.compare import answer
from tdray.experiments.compare.animals import ANIMAL_MEANS, cohort_rows
from tdray.experiments.compare.repeats import refuse_repeats
from tdray.experiments.compare.settings import CompareSettings
from tdray.experiments.compare.tables import ANIMALS, COHORT, LEDGER
from tdray.experiments.maps.experiment import MapsExperiment
from tdray.experiments.maps.settings import RecordingSettings
from tdray.results.schema import Table
from tdray.results.store import Store

UNNAMED = "unnamed"  # if no recording names its animal they count as one
SUMMARY_WIDTH = 100


@dataclass
class _Unit:
    """A recording whose items are under way."""

    settings: RecordingSettings
    commit: dict[str, Any]
    parts: list[RowsByTable | None] = field(default_factory=list)  # in the order of the items


class CompareExperiment(Experiment):
    def __init__(self, job: CompareSettings) -> None:
        self.job = job
        self.maps = MapsExperiment(job, for_comparison=True)
        refuse_repeats(self.maps.recordings)
        self.skipped = dict(self.maps.skipped)
        self.pairs: dict[str, Pair] = {}
        for recording in self.maps.recordings:
            name = recording.settings.name
            try:
                self.pairs[name] = Pair(recording.epochs, recording.settings.rewards, job.compare)
            except IncomparableError as error:
                self.skipped[name] = str(error)
        if not self.pairs:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in self.skipped.items())
            raise InputError(f"no recording can be compared. {reasons}")

    def conditions(self) -> Mapping[str, object]:
        job = self.job
        recordings = {f"recording {settings.name!r}": settings for settings in job.recording}
        own = {"protocol": sorted(job.protocol), "td": job.td, "compare": job.compare}
        return {**self.maps.conditions(), **recordings, **own, "seeds": job.seeds}

    def run(self, session: Session) -> str:
        # An earlier job's verdict must not stand beside this one's rows, if this run is cut short.
        for table in (ANIMALS, COHORT):
            session.store.replace(table, {})
        self.maps.run(session)
        session.store.flush()
        pa.default_memory_pool().release_unused()  # the maps' rows, before the actors start
        done = session.store.resume(LEDGER)
        missing = [each for each in self.job.recording if self._identity(each) not in done]
        session.progress.begin("Comparisons", len(missing))
        for outcome in session.pool.run(self._work(session, missing)):
            self._gather(session, outcome)
        return _sum_up(session.store, [self._identity(each) for each in self.job.recording])

    def _identity(self, settings: RecordingSettings) -> str:
        job = self.job
        shared = job.arena, job.maps, sorted(job.protocol), job.td, job.compare, job.seeds
        return fingerprint(NUMERICS_VERSION, settings, *shared)

    def _work(self, session: Session, recordings: list[RecordingSettings]) -> Iterator[Work]:
        job = self.job
        for settings in recordings:
            if reason := self.skipped.get(settings.name):
                session.progress.note(f"Skipped {settings.name}: {reason}")
                self._store(session.store, _Unit(settings, {"status": "skipped", "reason": reason}))
                session.progress.advance(1)
                continue
            pair = self.pairs[settings.name]
            case = Case(pair, job.td, job.compare)
            items: list[Item] = []
            if "controlled" in job.protocol:
                items += controlled.items(case)
            if "thesis" in job.protocol:
                items += thesis.items(job.seeds)
            commit = {
                "status": "ok",
                "common_cells": pair.common_cells,
                "common_bins": len(pair.states),
                "reward_shift": pair.reward_shift,
                "seconds": 0.0,
                "pre_lag": pair.lags[0],
                "post_lag": pair.lags[1],
            }
            unit, shared = _Unit(settings, commit, [None] * len(items)), session.pool.share(case)
            for number, (function, arguments) in enumerate(items):
                label = f"{settings.name}, part {number + 1}"
                yield Work(function, (shared, *arguments), label, (unit, number))

    def _gather(self, session: Session, outcome: Outcome) -> None:
        unit, number = outcome.work.tag
        unit.parts[number] = outcome.value or {}
        unit.commit["seconds"] += outcome.seconds
        if outcome.error is not None:
            unit.commit |= {"status": "failed", "reason": outcome.error}
        session.progress.advance(1 / len(unit.parts))
        if None not in unit.parts:
            self._store(session.store, unit)

    def _store(self, store: Store, unit: _Unit) -> None:
        rows: RowsByTable = defaultdict(list, {LEDGER.commit.name: [unit.commit]})
        if unit.commit["status"] == "ok":
            for part in filter(None, unit.parts):
                for name, some in part.items():
                    rows[name] += some
            # Items add columns to the recording's own row.
            rows[LEDGER.commit.name] = [dict(ChainMap(*rows[LEDGER.commit.name]))]
        # The controlled protocol's rows come first, and in each protocol the declared policy's.
        rows["effects"] = [
            (controlled.judged(row, rows) if row["protocol"] == "controlled" else row)
            | {"primary": number == 0}
            for number, row in enumerate(rows["effects"])
        ]
        settings = unit.settings
        key = {
            LEDGER.key: self._identity(settings),
            "recording": settings.name,
            "animal": settings.animal or UNNAMED,
        }
        tables = {t.name: _table(t, [key | row for row in rows[t.name]]) for t in LEDGER.tables}
        store.add(LEDGER, tables)


def _table(table: Table, rows: list[dict[str, Any]]) -> pa.Table:
    """A value that is absent or NaN is stored as null."""
    columns = [
        pa.array([row.get(column.name) for row in rows], column.type, from_pandas=True)
        for column in table.schema
    ]
    return pa.table(columns, schema=table.schema)


def _sum_up(store: Store, ids: list[str]) -> str:
    """The summary of the comparisons `ids`. The folder may hold others, from earlier jobs."""
    results = store.results()

    def own(table: str) -> list[dict[str, Any]]:
        query = f"from {table} where list_contains($ids, comparison_id) order by recording"
        return list(results.sql(query, {"ids": ids}).to_pylist())

    animals = results.sql(ANIMAL_MEANS, {"ids": ids})
    cohort = list(cohort_rows(animals.to_pylist()))
    store.replace(ANIMALS, animals)
    store.replace(COHORT, _table(COHORT, cohort))
    comparisons = own("comparisons")
    if failed := [row for row in comparisons if row["status"] == "failed"]:
        reasons = "; ".join(f"{row['recording']}: {row['reason']}" for row in failed)
        raise WorkError(f"the other recordings are stored; run again to retry {reasons}")
    declared = (
        [r for r in rows if r["policy"] == POLICIES[0]] for rows in (own("effects"), cohort)
    )
    paragraphs = list(answer.paragraphs(answer.Findings(comparisons, *declared)))
    if others := len(results.table("comparisons")) - len(comparisons):
        paragraphs.append(
            f"The tables also hold recordings that this job does not list ({others}). They count "
            "in nothing above, nor in `animals` or `cohort`."
        )
    return "\n\n".join(
        textwrap.fill(text, SUMMARY_WIDTH, break_long_words=False, break_on_hyphens=False)
        for text in paragraphs
    )
