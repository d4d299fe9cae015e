import numpy as np
import pytest

from tdray.experiments.agent.report import sections
from tdray.report.parts import DataTable, Notice, Plot
from tests.experiments.agent.small import OPEN, column, run

NAMES = ["paths", "value-and-policy", "field-tracks", "field-density", "drift"]


def blocks(results, count=2):
    return [
        block
        for _, section in zip(range(count), sections(results), strict=False)
        for block in section.blocks
    ]


def test_the_figures_show_the_tables(trained):
    found = blocks(trained)
    plots = {block.name: block.figure for block in found if isinstance(block, Plot)}
    assert list(plots) == ["learning-curves", *NAMES]
    where = "join agents using (agent_id) where adapt = 'centres, widths'"
    query = f"select avg(t.steps) from trials t {where} group by trial order by trial"
    np.testing.assert_allclose(
        plots["learning-curves"].axes[0].lines[0].get_ydata(), column(trained, query)
    )

    x, drawn = plots["value-and-policy"].axes[0].lines[1].get_data()
    query = f"""
        select sum(critic_weight * f.peak * exp(-pow((x - ?) / f.width, 2) / 2)) / 2
        from agent_fields f {where} and trial = 3000
    """
    assert drawn[140] == pytest.approx(column(trained, query, x[140])[0], rel=1e-6)
    forward = plots["value-and-policy"].axes[1].lines[1].get_ydata()
    assert forward[80] > 0.9 > 0.5 > forward[155]

    [table] = (block.table for block in found if isinstance(block, DataTable))
    query = f"select avg(t.steps) from trials t {where} and trial > 3090"
    assert (
        table["steps a trial at the end"][0]
        .as_py()
        .startswith(f"{column(trained, query)[0]:.2f} +- ")
    )


def test_an_open_field_has_its_figures_beside_agents_that_diverged(tmp_path):
    changes = OPEN | {
        "seeds": 1,
        "agent.learning_rate": [0.01, 1e9],
        "phase": [{"trials": 9, "walls": []}],
    }
    found = blocks(run(tmp_path, changes))
    assert [block.name for block in found if isinstance(block, Plot)][1:] == NAMES
    assert Notice("1 agent diverged, and no mean includes them.") in found


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"agent.trials": 1, "features.count": 1, "seeds": 1},
        {"agent.learning_rate": 1e30, "task.starts": [150]},
        {"arena.loop": True, "agent.noise": [0, 1e-3, 1], "agent.trials": [5, 9], "record": [0]},
        OPEN | {"arena.shape": "circle", "features.elliptic": False, "features.width": 1e-3},
    ],
)
def test_odd_jobs_get_a_page(tmp_path, changes):
    run(tmp_path, changes, report=True)
    assert "diverged" in (tmp_path / "report.html").read_text()
