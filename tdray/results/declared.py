"""What today's code declares of a kind of job. Its tables may be more or wider than a folder's."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from tdray.results.schema import Table

Kinds: TypeAlias = Mapping[str, str]  # the "module:Class" of each kind's job, by the kind's name


def declared(kinds: Kinds, kind: str, what: str) -> Any:
    """Return the kind's `tables` or `report`, or None if it is not registered in this process."""
    return resolve_name(f"{kinds[kind]}.{what}") if kind in kinds else None


def declared_tables(kinds: Kinds, kind: str) -> dict[str, "Table"]:
    """Return the kind's tables by name."""
    return {table.name: table for table in declared(kinds, kind, "tables") or ()}
