import pytest


@pytest.fixture(autouse=True, scope="module")
def _no_report():
    """The report has its own tests, and would take most of these ones' time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tdray.report.page.write_report", lambda results: None)
        yield
