import pytest

from tests.experiments.agent.small import run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Two seeds with fixed fields and two that adapt. After trial 3,000 the reward moves."""
    changes = {"agent.adapt": [[], ["widths", "centres"]], "agent.trials": 3000}
    changes |= {"agent.learning_rate": 0.1, "phase": [{"trials": 100, "rewards": [100]}]}
    return run(tmp_path_factory.mktemp("agents"), changes)
