import pytest


@pytest.fixture
def no_reports(monkeypatch):
    """Drawing takes longer than these small jobs, and changes no table."""
    monkeypatch.setattr("tdray.app.driver._report", lambda *_: None)


def pytest_collection_modifyitems(items):
    # Earlier tests have used JAX, which then warns of each process that Ray's test cluster starts.
    for item in items:
        if item.path.parent.name == "cluster":
            item.add_marker(pytest.mark.filterwarnings(r"ignore:os\.fork:RuntimeWarning"))
