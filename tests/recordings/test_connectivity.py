import numpy as np
from scipy import sparse

from tdray.recordings.connectivity import connectivity


def test_components_closed_classes_and_reach():
    # 0 -> {1, 2}, 0 -> 3, and 4 alone. No path joins 1 and 3, yet they are weakly connected.
    transitions = np.zeros((5, 5))
    transitions[[0, 0, 1, 2, 3, 4], [1, 3, 2, 1, 3, 4]] = [0.5, 0.5, 1, 1, 1, 1]
    found = connectivity(sparse.csr_array(transitions), [2, 3, 0])
    assert found == (4, 2, 3, [0.6, 0.4, 0.2])
