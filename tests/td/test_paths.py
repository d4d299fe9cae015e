import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tdray.td.paths import Paths, with_support


@given(st.integers(1, 3), st.integers(1, 40), st.sampled_from([1, 7, 2**30]), st.integers(0, 99))
def test_a_support_lists_each_visited_state_once(batch, length, state_count, seed):
    states = np.random.default_rng(seed).integers(state_count, size=(2, 3, batch, length + 1))
    paths, _, support = with_support(Paths(states, None), state_count, block=4)
    for update in np.ndindex(2, 3):
        listed, distinct = support.states[update].ravel(), np.unique(states[update])
        assert (listed[paths.states[update]] == states[update]).all()
        assert (listed[: len(distinct)] == distinct).all()
        assert support.blocks[update] == -(-len(distinct) // 4)
