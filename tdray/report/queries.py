"""The answers to queries, in the forms that figures and sentences are made from."""

from typing import Any

from tdray.results.reader import Results


def arrays(results: Results, query: str, **parameters: object) -> dict[str, Any]:
    """Return the answer's columns as NumPy arrays, with NaN for a null number."""
    table = results.sql(query, parameters or None)
    return {name: table[name].to_numpy() for name in table.column_names}


def records(results: Results, query: str, **parameters: object) -> list[dict[str, Any]]:
    """Return the answer's rows."""
    return list(results.sql(query, parameters or None).to_pylist())
