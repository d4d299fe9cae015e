"""A manifest for reading tables whose own is lost, made from what is left."""

from tdray.results.batches import Listing
from tdray.results.declared import Kinds, declared_tables
from tdray.results.folder import Folder
from tdray.results.manifest import JOB, MANIFEST, Manifest, read_copies
from tdray.results.parquet import part_schema
from tdray.results.schema import Table


def salvage(folder: Folder, listing: Listing, kinds: Kinds) -> Manifest:
    """The kind and the tables. The summary, the runs and the inputs' hashes are gone."""
    names = {name for tables in listing.tables.values() for name in tables}
    kind = next((kind for kind in kinds if names <= declared_tables(kinds, kind).keys()), "")
    kind = next(read_copies(folder, JOB), {}).get("kind", kind)
    summary = f"{MANIFEST} is damaged or missing, so the summary and the record of runs are lost."
    manifest, declared = Manifest(kind=kind, summary=summary), declared_tables(kinds, kind)
    for batch, tables in sorted(listing.tables.items()):
        members = {*manifest.ledgers.get(batch.commit, ()), *tables} - {batch.commit}
        if members:
            manifest.ledgers[batch.commit] = sorted(members)
        for name in tables:
            if not manifest.tables.get(name, {}).get("columns"):
                description = declared[name].description if name in declared else ""
                schema = part_schema(folder, batch.part(name))
                manifest.tables[name] = Table(name, schema, description).describe()
    return manifest
