"""A small job. The tests keep to its shapes where they can, to compile little."""

import tdray

ARENA = {"shape": "track", "length": 200}
JOB = {
    "kind": "agent",
    "seeds": 2,
    "arena": ARENA,
    "task": {"type": "navigation", "starts": [25], "rewards": [150]},
    "features": {"type": "place", "count": 16, "width": 15},
    "agent": {"trials": 50},
}
WALL = [[[50, 0], [50, 60]]]
OPEN = {
    "arena": {"x": [0, 100], "y": [0, 80], "bin": 10, "walls": WALL},
    "task.starts": [[25, 25]],
    "task.rewards": [[75, 25]],
    "features.elliptic": True,
}


def run(out, changes=(), job=JOB, **options):
    options = {"workers": 0, "report": False} | options
    return tdray.run(job, out, overrides=changes, quiet=True, **options)


def contents(results):
    """Every table in a fixed order, without timings."""
    return {
        name: results.sql(f"select columns(lambda c: c != 'seconds') from {name} order by all")
        for name in results.tables
    }


def column(results, query, *values):
    return results.sql(query, values)[0].to_pylist()
