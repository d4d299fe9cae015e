"""The tables of agents. Trials count from 1, and trial 0 is an agent before it has learned."""

import pyarrow as pa

from tdray.agents.course import MEANS
from tdray.results.columns import REAL, TEXT, WHOLE, keyed_by
from tdray.results.schema import Ledger

CONDITION = {
    "feature_set": TEXT,
    "count": WHOLE,
    "width": REAL,  # the `[features]` keys; null where the fields come from elsewhere
    "peak": REAL,
    "trials": WHOLE,  # of all phases
    "discount": REAL,
    "learning_rate": REAL,
    "field_rate": REAL,
    "adapt": TEXT,
    "noise": REAL,
}
_table = keyed_by(agent_id=TEXT)

AGENTS = _table(
    "agents",
    "One actor-critic from one seed. `steps` are those of all its trials",
    condition_id=TEXT,
    seed=WHOLE,
    **CONDITION,
    status=TEXT,
    steps=WHOLE,
    diverged_at=WHOLE,
    reason=TEXT,
    seconds=REAL,
)
TRIALS = _table(
    "trials",
    "The means over each block of trials. `trial` is the block's last",
    phase=WHOLE,
    trial=WHOLE,
    block=WHOLE,  # its number of trials
    **dict.fromkeys(MEANS, REAL),
)
AGENT_FIELDS = _table(
    "agent_fields",
    "Each field after each stored trial, with its weights in the critic and the actor",
    phase=WHOLE,
    trial=WHOLE,
    feature=WHOLE,
    x=REAL,
    y=REAL,
    width=REAL,
    peak=REAL,
    elongation=REAL,  # null, as is the next, unless the fields are elliptic
    angle=REAL,
    critic_weight=REAL,
    actor_weights=pa.list_(pa.float32()),  # toward less x, more x, less y and more y
)
AGENT_PATHS = _table(
    "agent_paths",
    "The path of each stored trial, from step 0",
    trial=WHOLE,
    step=WHOLE,
    x=REAL,
    y=REAL,
)
LEDGER = Ledger(AGENTS, "agent_id", (TRIALS, AGENT_FIELDS, AGENT_PATHS))
