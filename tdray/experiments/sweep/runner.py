"""Hand a sweep's learners to the pool, segment by segment, and store what comes back."""

from collections.abc import Iterator, Mapping

from tdray.cluster.pool import Outcome, Shared, Work
from tdray.experiments.base import Session
from tdray.experiments.sweep.plan import Bundle, Planner, packed
from tdray.experiments.sweep.rows import failed_rows
from tdray.experiments.sweep.tables import LEARNER_LEDGER
from tdray.experiments.sweep.work import Checkpoint, advance, has_gpu
from tdray.experiments.task.prepared import Prepared
from tdray.td.grid import TDSetting
from tdray.td.structure import Structure

CURVE_ENTRIES = 200  # about what a learner sends back when it keeps no values


class Runner:
    def __init__(
        self,
        session: Session,
        ready: Mapping[int, Prepared],
        structures: Mapping[str, Structure],
        features: Shared,
        values: bool,
    ) -> None:
        self._session, self._ready, self._values = session, ready, values
        self._structures, self._features = structures, features
        self._prepared = {length: session.pool.share(each) for length, each in ready.items()}
        self._for_gpu = session.pool.call(has_gpu, label="looking for a GPU")
        self._bundles: list[Bundle] = []
        self.failures: list[str] = []

    def plan(
        self, point_ids: Mapping[tuple[str, TDSetting], str], seeds: list[int], done: set[str]
    ) -> None:
        for length in sorted(self._ready):
            planner = Planner(self._ready[length].process, self._structures, self._for_gpu)
            groups = list(planner.groups(point_ids))
            # The longest go first, so that no actor is left alone with one at the end.
            self._bundles += sorted(planner.bundles(groups, seeds, done), key=lambda b: -b.seconds)

    @property
    def seconds(self) -> float:
        return sum(bundle.seconds for bundle in self._bundles)

    def work(self) -> Iterator[Work]:
        states = len(next(iter(self._ready.values())).process.states)
        return map(
            self._first_work, packed(self._bundles, states if self._values else CURVE_ENTRIES)
        )

    def _first_work(self, bundles: list[Bundle]) -> Work:
        first = bundles[0]
        checkpoint = self._session.store.load_checkpoint(first.key) if first.segments > 1 else None
        if checkpoint is not None:
            self._session.progress.advance(first.seconds * checkpoint["segments"] / first.segments)
        return self._work(bundles, checkpoint)

    def _work(self, bundles: list[Bundle], checkpoint: Checkpoint | None) -> Work:
        first = bundles[0]
        prepared = self._prepared[first.episode_length]
        arguments = prepared, self._features, bundles, checkpoint, self._for_gpu, self._values
        label = f"learners of {first.groups[0].feature_set}, seed {first.seeds[0]}"
        segments_done = 0 if checkpoint is None else int(checkpoint["segments"])
        return Work(advance, arguments, label, (bundles, segments_done))

    def receive(self, outcome: Outcome) -> None:
        store, progress = self._session.store, self._session.progress
        bundles, segments_done = outcome.work.tag
        first = bundles[0]
        if outcome.error is None and outcome.value.checkpoint is not None:
            store.save_checkpoint(first.key, outcome.value.checkpoint)
            self._session.pool.add(self._work(bundles, outcome.value.checkpoint))
            progress.advance(first.seconds / first.segments)
            return
        progress.advance(
            sum(each.seconds for each in bundles) * (1 - segments_done / first.segments)
        )
        if outcome.error is None:
            store.add(LEARNER_LEDGER, outcome.value.rows)
            if first.segments > 1:
                store.drop_checkpoint(first.key)
            return
        self.failures.append(f"{outcome.work.label}: {outcome.error}")
        for bundle in bundles:
            for group in bundle.groups:
                store.add(LEARNER_LEDGER, failed_rows(group, bundle.seeds, outcome.error))
