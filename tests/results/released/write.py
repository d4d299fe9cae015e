"""Pack a small results folder of each kind, as the tdray that is imported writes it.

    python tests/results/released/write.py tests/results/released/VERSION

Run it once for each release. What it writes is never written again.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import tdray
from tdray.results.store import Store

sys.path.append(str(Path(__file__).parents[3]))

from tests.results.tiny_jobs import JOBS


def run(kind, out):
    tdray.run(JOBS[kind](), out, workers=0, quiet=True)


def interrupt(out):
    """Ctrl-C, once a sweep's first learners are committed."""
    add = Store.add

    def add_and_stop(store, ledger, rows):
        add(store, ledger, rows)
        if ledger.commit.name == "learners":
            raise KeyboardInterrupt

    Store.add = add_and_stop
    try:
        run("sweep", out)
    except KeyboardInterrupt:
        pass
    finally:
        Store.add = add


def row_counts(folder):
    """From the files alone, as a check on the reader."""
    return {
        table.name: sum(pq.read_metadata(part).num_rows for part in table.iterdir())
        for table in sorted((folder / "tables").iterdir())
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    scratch = tempfile.TemporaryDirectory()
    root = Path(scratch.name)
    for kind in JOBS:
        run(kind, root / kind)
    interrupt(root / "interrupted")
    folders = sorted(root.iterdir())
    for folder in folders:
        for name in ("figures", ".staging"):
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / "report.html").unlink(missing_ok=True)
        os.remove(folder / ".lock")
    counts = {folder.name: row_counts(folder) for folder in folders}
    (root / "rows.json").write_text(json.dumps(counts, indent=1) + "\n")
    with tarfile.open(f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        for entry in sorted(root.iterdir()):
            archive.add(entry, entry.name, filter=anonymous)
