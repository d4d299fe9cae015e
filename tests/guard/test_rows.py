"""One small job of each kind gives the rows that are stored here, so no redesign changes a number.

After a change that is meant to alter them, raise NUMERICS_VERSION and store them anew:
`python -m tests.guard.test_rows`.
"""

import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tdray
from tests.results.tiny_jobs import JOBS

STORED = Path(__file__).with_name("rows.zip")


def rows_of(kind, folder):
    """Each table, without its timings and ids. Without Ray, rows arrive in a fixed order."""
    results = tdray.run(JOBS[kind](), folder, workers=0, quiet=True, report=False)
    for name in results.tables:
        table = results.table(name)
        unstable = [each for each in table.column_names if each.endswith("_id")]
        if "status" in table.column_names and "seconds" in table.column_names:
            unstable.append("seconds")
        yield name, table.drop_columns(unstable)


def numbers(column):
    flat = column.combine_chunks()
    flat = flat.flatten() if pa.types.is_list(flat.type) else flat
    return flat.to_numpy(zero_copy_only=False) if pa.types.is_floating(flat.type) else None


@pytest.mark.parametrize("kind", JOBS)
def test_the_rows_are_the_stored_ones(kind, tmp_path):
    found = dict(rows_of(kind, tmp_path))
    with zipfile.ZipFile(STORED) as archive:
        files = [name for name in archive.namelist() if name.startswith(f"{kind}/")]
        stored = {Path(name).stem: pq.read_table(io.BytesIO(archive.read(name))) for name in files}
    assert found.keys() >= stored.keys()
    for name, table in stored.items():
        for column in table.column_names:
            ours, expected = found[name][column], table[column]
            if (values := numbers(expected)) is None:
                assert ours.to_pylist() == expected.to_pylist(), f"{name}.{column}"
            else:  # another type of CPU rounds float32 otherwise
                slack = 1e-4 * np.abs(np.nan_to_num(values)).max(initial=0) + 1e-7
                np.testing.assert_allclose(
                    numbers(ours), values, rtol=1e-3, atol=slack, err_msg=f"{name}.{column}"
                )


if __name__ == "__main__":
    with zipfile.ZipFile(STORED, "w") as written:
        for job in JOBS:
            with tempfile.TemporaryDirectory() as out:
                for table_name, rows in rows_of(job, out):
                    stream = io.BytesIO()
                    pq.write_table(rows, stream, compression="none", write_statistics=False)
                    written.writestr(
                        zipfile.ZipInfo(f"{job}/{table_name}.parquet"),
                        stream.getvalue(),
                        zipfile.ZIP_LZMA,
                    )
