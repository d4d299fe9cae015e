"""The tables that each kind of job has today, which may be more or wider than a folder's."""

from importlib import import_module

from tdray.results.schema import Table

MODULES = {  # the folders of `tdray.experiments` whose `tables` it has
    "sweep": ("task", "sweep", "sweep.predictions"),
    "evolve": ("task", "evolve"),
    "maps": ("maps",),
    "compare": ("maps", "compare"),
}


def declared_tables(kind: str) -> dict[str, Table]:
    """The kind's tables by name; none for a kind that a user has added."""
    modules = (import_module(f"tdray.experiments.{name}.tables") for name in MODULES.get(kind, ()))
    found = (value for module in modules for value in vars(module).values())
    return {table.name: table for table in found if isinstance(table, Table)}
