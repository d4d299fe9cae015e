"""A sweep on the driver: run the learners that the store lacks, then the theory and the fits."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tdray.arrays import Matrix
from tdray.cluster.pool import Outcome, Work
from tdray.errors import WorkError
from tdray.experiments.base import NUMERICS_VERSION, Experiment, Session
from tdray.experiments.prepared import Prepared, prepare
from tdray.experiments.sweep import predictions, work
from tdray.experiments.sweep.plan import Bundle, Planner, learner_id, packed
from tdray.experiments.sweep.predictions_plan import plan as plan_theory
from tdray.experiments.sweep.problem import Problem
from tdray.experiments.sweep.rows import failed_rows
from tdray.experiments.sweep.scaling import scaling
from tdray.experiments.sweep.summary import summarise
from tdray.experiments.td_grid import TDSetting
from tdray.results.tables.sweep import LEARNER_LEDGER, SCALING, SWEEP_LEDGER, SWEEPS
from tdray.settings import fingerprint
from tdray.tasks.base import Task

if TYPE_CHECKING:
    from tdray.experiments.sweep.job import SweepJob


class Sweep(Experiment):
    def __init__(
        self, job: "SweepJob", task: Task, factors: Mapping[str, Matrix], points: list[TDSetting]
    ) -> None:
        self._job, self._task, self._factors, self._points = job, task, factors, points
        self._identities = {
            features.label: fingerprint(NUMERICS_VERSION, job.arena, job.task, features)
            for features in job.features
        }
        self._point_ids = {
            (name, point): fingerprint(identity, point)
            for name, identity in self._identities.items()
            for point in points
        }

    def conditions(self) -> Mapping[str, object]:
        job = self._job
        features = {f"features.{each.label}": each for each in job.features}
        return {"arena": job.arena, "task": job.task, "values": job.values} | features

    def run(self, session: Session) -> str:
        job, store = self._job, session.store
        ids = list(self._point_ids.values())
        done = store.resume(LEARNER_LEDGER)
        missing = sum(learner_id(each, seed) not in done for each in ids for seed in job.seeds)
        sweep_id = fingerprint(sorted(ids), sorted(job.seeds), job.theory)
        failures: list[str] = []
        if sweep_id in store.resume(SWEEP_LEDGER) and not missing and store.intact():
            stored = store.results().sql("select notes from sweeps where sweep_id = ?", [sweep_id])
            notes = stored["notes"][0].as_py()
        else:
            ready = prepare(session, self._task, self._points)
            problems = list(self._problems(ready))
            plan_theory(job.theory, problems, 0)  # refuses now what it would refuse afterwards
            features = work.Features.of(self._factors, self._points, len(job.seeds))
            runner = _Runner(session, ready, features, job.values)
            seconds = runner.run(self._point_ids, job.seeds, done)
            notes = predictions.predict(session, job.theory, problems, seconds)
            failures = runner.failures
            if not failures and not any(note.startswith(predictions.FAILED) for note in notes):
                row = {"sweep_id": [sweep_id], "learners": [len(ids) * len(job.seeds)]}
                store.add(SWEEP_LEDGER, {SWEEPS.name: row | {"notes": [notes]}})
        store.replace(SCALING, scaling(store.results()))
        summary = summarise(store.results(), missing, notes)
        if failures:
            raise WorkError(
                f"{summary}\nRun the job again to retry. The first fault: {failures[0]}"
            )
        return summary

    def _problems(self, ready: Mapping[int, Prepared]) -> Iterator[Problem]:
        for name, factor in self._factors.items():
            for length in sorted(ready):
                points = [point for point in self._points if point.episode_length == length]
                process, seeds = ready[length].process, len(self._job.seeds)
                yield Problem(name, self._identities[name], process, factor, points, seeds)


class _Runner:
    """Hands bundles to the pool, segment by segment, and stores what comes back."""

    def __init__(
        self, session: Session, ready: Mapping[int, Prepared], features: work.Features, values: bool
    ) -> None:
        self._session, self._ready, self._values = session, ready, values
        self._structures = features.structures
        self._features = session.pool.share(features)
        self._prepared = {length: session.pool.share(each) for length, each in ready.items()}
        self._wide = session.pool.call(work.has_gpu, label="looking for a GPU")
        self.failures: list[str] = []

    def run(
        self, point_ids: Mapping[tuple[str, TDSetting], str], seeds: list[int], done: set[str]
    ) -> float:
        """Gives an estimate of the whole grid's core-seconds, stored learners included."""
        bundles, whole = [], 0.0
        for length in sorted(self._ready):
            planner = Planner(self._ready[length].process, self._structures, self._wide)
            groups = list(planner.groups(point_ids))
            whole += sum(bundle.seconds for bundle in planner.bundles(groups, seeds, set()))
            # The longest go first, so that no actor is left alone with one at the end.
            bundles += sorted(planner.bundles(groups, seeds, done), key=lambda b: -b.seconds)
        self._session.progress.begin("Learning", sum(bundle.seconds for bundle in bundles))
        states = len(next(iter(self._ready.values())).process.states) if self._values else 200
        for outcome in self._session.pool.run(map(self._first_work, packed(bundles, states))):
            self._receive(outcome)
        return whole

    def _first_work(self, bundles: list[Bundle]) -> Work:
        first = bundles[0]
        checkpoint = self._session.store.load_checkpoint(first.key) if first.segments > 1 else None
        if checkpoint is not None:
            self._session.progress.advance(first.seconds * checkpoint["segments"] / first.segments)
        return self._work(bundles, checkpoint)

    def _work(self, bundles: list[Bundle], checkpoint: work.Checkpoint | None) -> Work:
        first = bundles[0]
        prepared = self._prepared[first.episode_length]
        arguments = prepared, self._features, bundles, checkpoint, self._wide, self._values
        label = f"learners of {first.groups[0].feature_set}, seed {first.seeds[0]}"
        segments_done = 0 if checkpoint is None else int(checkpoint["segments"])
        return Work(work.advance, arguments, label, (bundles, segments_done))

    def _receive(self, outcome: Outcome) -> None:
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
