"""The driver's side of a results folder: commit rows as they come, and lose none."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from tdray.core.errors import InputError, WorkError
from tdray.results.batches import Batch, Commits, Listing
from tdray.results.checkpoints import Checkpoints
from tdray.results.damage import Inspector
from tdray.results.declared import Kinds
from tdray.results.folder import DamagedPart, Folder
from tdray.results.journal import Journal
from tdray.results.location import Location, open_folder
from tdray.results.manifest import JOB, MANIFEST, Manifest, write_copies
from tdray.results.parquet import encoded, read_part
from tdray.results.provenance import Provenance, new_run, now
from tdray.results.reader import Results
from tdray.results.repair import remove, repair, spare_of
from tdray.results.schema import Ledger, Rows, Table

FLUSH_BYTES = 64 * 2**20
# Rows wait for a quarter of the run's age, within these bounds: few files, and little to lose.
FLUSH_SECONDS = (2.0, 20.0)
_TICK_SECONDS = 0.5


@contextmanager
def open_store(
    location: Location,
    provenance: Provenance,
    kinds: Kinds,
    note: Callable[[str], None] = lambda _: None,
) -> Iterator["Store"]:
    """Lock a folder for one run. However the run ends, buffered rows are written."""
    folder = open_folder(location)
    admit(folder, provenance)  # before the lock leaves a file in a folder that is not ours
    with folder.lock():
        store = Store(folder, provenance, kinds, note)
        try:
            store.begin()
            yield store
        except BaseException as error:
            with suppress(WorkError):  # the first fault is the one to report
                store.close(error)
            raise
        store.close(None)


def admit(folder: Folder, provenance: Provenance) -> Manifest | None:
    """The manifest of the results to add to, if there are any. Refuses a folder that won't do."""
    manifest = Manifest.read(folder)
    if manifest is None:
        others = sorted(name for name in folder.entries() if not name.startswith("."))
        if MANIFEST in others or ("tables" in others and Listing(folder).committed):
            raise InputError(
                f"{folder.location(MANIFEST)} is damaged or missing, and so is its spare copy. "
                "Without it a job could mix its rows with those of other settings: choose another "
                "--out. `tdray query` and `tdray report` still read the tables that are there"
            )
        if others:
            raise InputError(
                f"{folder.location()} holds other files, such as {others[0]}, and no tdray "
                "results; choose a new or empty folder with --out"
            )
        return None
    ever_finished = any(run["state"] == "finished" for run in manifest.runs)
    if not ever_finished and not Listing(folder).has_units():
        return None  # a false start binds nothing
    provenance.refuse_changes(manifest.conditions, folder.location())
    return manifest


class Store:
    """Made by `open_store`. A thread of its own flushes rows while the driver waits for work."""

    def __init__(
        self, folder: Folder, provenance: Provenance, kinds: Kinds, note: Callable[[str], None]
    ) -> None:
        self._folder, self._kinds, self._note = folder, kinds, note
        self._manifest = manifest = admit(folder, provenance) or self._start_afresh()
        self._settled, self._job = manifest.settled, provenance.job
        for earlier in manifest.runs:
            if earlier["state"] == "running":
                earlier["state"] = "killed"
        self._run = new_run()
        manifest.runs.append(self._run)
        manifest.kind, manifest.summary = provenance.job["kind"], ""
        manifest.inputs |= provenance.inputs
        manifest.conditions |= provenance.conditions
        self._checkpoints = Checkpoints(folder, note)
        manifest.write(folder)
        self._inspector = Inspector(folder)
        self._journals: dict[str, Journal] = {}
        self._opened = self._recorded = time.monotonic()
        self._latest: dict[str, object] = {}
        self._busy = threading.RLock()
        self._closed = threading.Event()

    def begin(self) -> None:
        """Repair the folder and start flushing. From here on a fault is recorded by `close`."""
        folder, manifest = self._folder, self._manifest
        write_copies(folder, JOB, self._job)
        self._commits = repair(folder, manifest, self._settled, self._inspector, self._note)
        if any("repaired" in run for run in manifest.runs):
            self._run["job"] = hashlib.sha256(json.dumps(self._job).encode()).hexdigest()[:16]
        threading.Thread(target=self._keep_flushing, name="tdray-store", daemon=True).start()

    def resume(self, ledger: Ledger) -> set[str]:
        """The ids of the committed units, once failed ones are removed."""
        with self._busy:
            return set(self._journal(ledger).done)

    def add(self, ledger: Ledger, rows: Mapping[str, Rows]) -> None:
        """Store whole units, given by table name. Their arrays must not change afterwards."""
        with self._busy:
            self._journal(ledger).add(rows)
            self._flush_if_due()

    def flush(self) -> None:
        """Write the rows that wait, and then delete the checkpoints that they replace."""
        with self._busy:
            for journal in self._journals.values():
                journal.flush()
            self._checkpoints.sweep()

    def replace(self, table: Table, rows: Rows) -> None:
        """Write a derived table anew, atomically."""
        with self._busy:
            data = encoded(table.conform(rows))
            self._folder.write(Batch(table.name).part(table.name), data)
            self._folder.write(spare_of(table.name), data)
            if self._manifest.tables.get(table.name) != table.describe():
                self._manifest.tables[table.name] = table.describe()
                self._manifest.write(self._folder)

    def save_checkpoint(self, key: str, arrays: Mapping[str, Any]) -> None:
        """Write the state of unfinished work, in place of the last one of that key."""
        with self._busy:
            self._checkpoints.save(key, arrays)

    def load_checkpoint(self, key: str) -> dict[str, Any] | None:
        """The arrays saved under `key`; None if there are none."""
        with self._busy:
            return self._checkpoints.load(key)

    def drop_checkpoint(self, key: str) -> None:
        """It goes after the next flush, so call this once the rows that replace it are added."""
        with self._busy:
            self._checkpoints.spend({key})

    def results(self) -> Results:
        """The folder's results, with every row that has been added."""
        self.flush()
        return Results(self._folder, self._kinds, self._inspector)

    def intact(self) -> bool:
        """Whether every table is whole, and no repair has taken rows since this job last finished.

        Ask before skipping the steps that would rebuild a table.
        """
        for run in reversed(self._manifest.runs):
            if run["state"] == "finished" and run.get("job") == self._run.get("job"):
                break
            if "repaired" in run:
                return False
        try:
            self.results().verify()
        except DamagedPart:
            return False
        return True

    def record_progress(self, progress: Mapping[str, object], devices: list[str]) -> None:
        """For `tdray status`. It is written within seconds, and this call never waits."""
        self._latest = {"progress": progress, "devices": devices}

    def finish(self, summary: str, devices: list[str], failed: bool = False) -> None:
        """Record that the job has run to its end, whether or not all of its work succeeded."""
        with self._busy:
            self.flush()
            for journal in self._journals.values():
                journal.merge_small()
            self._manifest.summary = summary
            self._latest = {"progress": None, "devices": devices}
            self._end("failed" if failed else "finished")

    def close(self, error: BaseException | None) -> None:
        """Write what waits, and record how the run ended."""
        self._closed.set()
        with self._busy:
            self.flush()
            if self._run["state"] == "running":
                if isinstance(error, Exception):
                    self._manifest.summary = str(error)
                    self._end("failed")
                else:
                    self._end("finished" if error is None else "interrupted")

    def _end(self, state: str) -> None:
        self._run.update(self._latest, state=state, ended=now())
        self._manifest.write(self._folder)

    def _start_afresh(self) -> Manifest:
        manifest, listing = Manifest(), Listing(self._folder)
        if listing.has_units():  # `admit` must have been misled
            raise WorkError(f"cannot list {self._folder.location()}: its contents come and go")
        manifest.write(self._folder)
        Commits(self._folder, [])
        for batch, tables in listing.tables.items():
            remove(self._folder, batch, tables)
        return manifest

    def _journal(self, ledger: Ledger) -> Journal:
        name = ledger.commit.name
        if name not in self._journals:
            described = {table.name: table.describe() for table in ledger.tables}
            for table in ledger.tables:
                self._widen(table, name)
            self._journals[name] = journal = Journal(self._folder, ledger, self._commits)
            self._checkpoints.spend(journal.done)
            self._manifest.tables |= described
            self._manifest.ledgers[name] = [member.name for member in ledger.members]
            self._manifest.write(self._folder)
        return self._journals[name]

    def _widen(self, table: Table, ledger: str) -> None:
        """Give stored parts the new columns that have defaults. Any other change is refused."""
        new = table.describe()["columns"]
        absent = {"columns": {} if ledger in self._manifest.ledgers else new}
        stored = self._manifest.tables.get(table.name, absent)["columns"]
        if stored == new:
            return
        if {key: new[key] for key in table.defaults} | stored != new:
            raise InputError(
                f"table {table.name!r} of {self._folder.location()} has other columns than "
                "this tdray writes; choose another --out"
            )
        # The first part goes last, since a query takes its columns from that one.
        for _, part in reversed([*self._manifest.parts(table.name, Listing(self._folder))]):
            self._folder.write(part, encoded(table.widen(read_part(self._folder, part))))

    def _patience(self) -> float:
        shortest, longest = FLUSH_SECONDS
        return min(max((time.monotonic() - self._opened) / 4, shortest), longest)

    def _flush_if_due(self) -> None:
        journals = self._journals.values()
        full = sum(journal.waiting_bytes for journal in journals) >= FLUSH_BYTES
        if full or any(journal.waiting_seconds >= self._patience() for journal in journals):
            self.flush()

    def _keep_flushing(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            # The rows stay buffered, so the driver's next `add` meets the fault and reports it.
            with self._busy, suppress(WorkError):
                if self._closed.is_set():
                    return
                self._flush_if_due()
                stale = time.monotonic() - self._recorded >= self._patience()
                if stale and self._run != self._run | self._latest:
                    self._run.update(self._latest)
                    self._recorded = time.monotonic()
                    self._manifest.write(self._folder)
