"""One self-contained page, and each of its figures as a PDF."""

import base64
import io
import itertools
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from pkgutil import resolve_name
from typing import Any, NamedTuple

import jinja2
import pyarrow as pa

from tdray.core.terminal import escaped
from tdray.report.layout import arrange
from tdray.report.parts import MAX_ROWS, DataTable, Details, Facts, Notice, Plot, Section, plain
from tdray.report.style import house_style
from tdray.results.declared import declared
from tdray.results.reader import Results

MAX_LISTED = 40  # entries of a list among the settings
_FIGURE_LINK = re.compile(rb'href="(figures/[a-z0-9_-]+\.pdf)"')
_NUMERIC = (pa.types.is_integer, pa.types.is_floating)


class _Drawn(NamedTuple):
    svg: str  # base64
    pdf: str  # relative to the page


def write_report(results: Results) -> str:
    """Write report.html and figures/*.pdf, and return where the page is."""
    report = declared(results.kinds, results.manifest.kind, "report")
    earlier = results.saved("report.html") or b""
    with house_style():
        sections = resolve_name(report)(results) if report else ()
        page = render(results, itertools.chain(sections, _provenance(results))).encode()
    # Only what the earlier page linked to: the user may keep files of their own in the folder.
    for name in set(_FIGURE_LINK.findall(earlier)) - set(_FIGURE_LINK.findall(page)):
        results.discard(name.decode())
    return results.save("report.html", page)


def render(results: Results, sections: Iterable[Section]) -> str:
    """Return the page's HTML. Each figure is drawn and saved when its turn comes."""
    names: set[str] = set()

    def draw(plot: Plot) -> _Drawn:
        stem = re.sub(r"[^a-z0-9_]+", "-", plot.name.lower()).strip("-")[:80] or "figure"
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem], numbered) if name not in names)
        names.add(name)
        svg, pdf = io.BytesIO(), io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
            arrange(plot.figure)
            plot.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        drawing = escaped(svg.getvalue().decode()).encode()  # XML may hold no control character
        plot.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        results.save(f"figures/{name}.pdf", pdf.getvalue())
        return _Drawn(base64.b64encode(drawing).decode(), f"figures/{name}.pdf")

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tdray.report", "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"plain": plain, "numeric": lambda kind: any(f(kind) for f in _NUMERIC)}
    for kind in (Plot, DataTable, Facts, Notice):
        templates.tests[kind.__name__.lower()] = kind.__instancecheck__
    return templates.get_template("page.html.j2").render(
        title=f"tdray {results.manifest.kind}",
        folder=PurePosixPath(results.location).name,
        state=results.state,
        summary=results.summary,
        sections=sections,
        draw=draw,
        max_rows=MAX_ROWS,
    )


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as dotted keys and their exact values."""
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _flattened(part, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and any(isinstance(part, Mapping) for part in value):
        for number, part in enumerate(value):
            yield from _flattened(part, f"{key}.{number}" if len(value) > 1 else key)
    elif isinstance(value, list):
        shown = [text for part in value[:MAX_LISTED] for _, text in _flattened(part)]
        more = [f"… {len(value):,} in all"] if len(value) > MAX_LISTED else []
        yield key, f"[{', '.join(shown + more)}]"
    elif value is not None:
        yield key, value if isinstance(value, str) else json.dumps(value)


def _listing(value: Any, heads: tuple[str, str], caption: str) -> DataTable:
    rows = [dict(zip(heads, pair, strict=True)) for pair in _flattened(value)]
    return DataTable(pa.Table.from_pylist(rows), caption)


def _provenance(results: Results) -> Iterator[Section]:
    manifest = results.manifest
    job = _listing(
        results.job, ("setting", "value"), "The latest job, with its defaults filled in."
    )
    inputs = _listing(manifest.inputs, ("input", "SHA-256"), "What the job read.")
    yield Section("Job", [job, Details("Inputs", [inputs])] if manifest.inputs else [job])
    runs = [run | {"progress": None} for run in manifest.runs]
    caption = f"Run {len(runs)}, the latest."
    yield Section("Versions", [_listing(run, ("record", "value"), caption) for run in runs[-1:]])
