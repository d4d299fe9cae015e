"""The eigenvalues of A and the alignment C(k), with the feature sets side by side."""

from collections.abc import Iterator

import numpy as np

from tdray.report.conditions import describe, spread
from tdray.report.parts import Block, DataTable, Notice, Plot, plain
from tdray.report.style import GREY, colours, legend, new_figure
from tdray.results.reader import Results
from tdray.td.grid import UPDATE_KEYS

MAX_ROWS = 3  # of panels
MAX_SETS = 7
ILL_CONDITIONED = 1e6  # eigenvectors


def spectrum_blocks(results: Results) -> Iterator[Block]:
    """Yield the eigenvalues and the alignment of each feature set."""
    table = results.sql(f"""
        select * from conditioning where rank > 0
        qualify learning_rate = min(learning_rate) over (partition by feature_set)
        order by {", ".join(UPDATE_KEYS)}, feature_set, variant
    """)
    spectra = table.to_pylist()
    if not spectra:
        return
    shown = [
        k for k in UPDATE_KEYS if k in ("discount", "episode_length") or len(table[k].unique()) > 1
    ]
    titles = [describe(row, shown) for row in spectra]
    if len(table["feature_set"].unique()) < len(
        {(r["feature_set"], r["variant"]) for r in spectra}
    ):
        spectra = [r | {"feature_set": f"{r['feature_set']} ({r['variant']})"} for r in spectra]
    settings = spread(list(dict.fromkeys(titles)), MAX_ROWS)
    names = spread(sorted({row["feature_set"] for row in spectra}), MAX_SETS)
    palette = dict(zip(names, colours(len(names)), strict=True))
    figure, axes = new_figure(len(settings), 2, size=(3.4, 2.4))
    for (plane, steps), title in zip(axes, settings, strict=True):
        plane.set(title=title, xlabel="eigenvalue, real part", ylabel="imaginary part")
        steps.set(xlabel="k, fastest mode first", ylabel="C(k)", ylim=(-0.03, 1.03))
        steps.xaxis.get_major_locator().set_params(integer=True)
        plane.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        reals = []
        for row, own in zip(spectra, titles, strict=True):
            name = row["feature_set"]
            if own != title or name not in names:
                continue
            modes = results.sql(
                "select eigenvalue_real, eigenvalue_imaginary, alignment from spectra "
                "where spectrum_id = ? order by mode",
                [row["spectrum_id"]],
            )
            real, imaginary, alignment = map(np.asarray, modes.columns)
            reals.append(real)
            look = {"color": palette[name], "label": name}
            plane.plot(real, imaginary, ".", rasterized=len(real) > 500, **look)
            style = "--" if row["eigenvector_condition"] > ILL_CONDITIONED else "-"
            steps.step(np.arange(len(real) + 1), [0, *alignment], style, where="post", **look)
        every = np.concatenate(reals or [np.zeros(1)])
        if every.min() > 0:  # with limits of its own, since all modes may be alike
            plane.set(xlim=(every.min() / 2, every.max() * 2))
            plane.set_xscale("log")
        legend(steps, "feature_set")
    yield (
        "Each update shrinks the mean weights' distance from the fixed point, along an eigenvector "
        "of A, by the factor |1 \N{MINUS SIGN} learning_rate x eigenvalue|. C(k) is the "
        "share of the fixed point in the k fastest modes: the sooner it rises, the better the "
        "features suit the task."
    )
    poor = [r["feature_set"] for r in spectra if r["eigenvector_condition"] > ILL_CONDITIONED]
    if poor := sorted(set(poor)):
        yield Notice(
            f"The eigenvectors of A are nearly parallel for {plain(poor)}. There the modes' "
            "weights can be large and cancel, so C(k), drawn dashed, says little about the speed "
            "of learning. The predicted curves use no eigenvectors and are not affected."
        )
    yield Plot("spectrum", figure, "Eigenvalues of A, and C(k) at the smallest learning rate.")
    yield DataTable(
        table.select(["feature_set", "variant", *shown, *table.column_names[-3:]]),
        "Rank is the number of independent features on the visited states. Both condition numbers "
        "are taken within their span.",
    )
