"""The tables of an evolution. Scores are lower for better features, and null after divergence."""

import pyarrow as pa

from tdray.experiments.task.columns import AXIS_COLUMNS, TD_COLUMNS
from tdray.results.columns import DIRECTION, FLAG, REAL, TEXT, WHOLE, keyed_by, table
from tdray.results.schema import Ledger

VECTOR = pa.list_(pa.float32())
STAGES = ("initial", "final")
RATES = ("job", "best")

EVOLVED_AXES = {name: AXIS_COLUMNS[name] for name in ("width", "count", "feature_seed")}
CONDITION = {"condition_id": TEXT, "feature_set": TEXT, **EVOLVED_AXES, **TD_COLUMNS}
_member = keyed_by(evolution_id=TEXT, seed=WHOLE, control=TEXT)

EVOLUTIONS = _member(
    "evolutions",
    "One search from one seed. `control` is 'none' for the search itself",
    **CONDITION,
    method=TEXT,
    objective=TEXT,
    evolves=TEXT,
    match_power=FLAG,
    population=WHOLE,
    generations=WHOLE,
    status=TEXT,
    reason=TEXT,
    short_generations=WHOLE,
    lost_generations=WHOLE,
    seconds=REAL,
)
GENERATIONS = _member(
    "generations",
    "The scores of each generation's finite candidates, and the spread that made them",
    generation=WHOLE,
    best_score=REAL,
    mean_score=REAL,
    spread=REAL,
    diverged=WHOLE,
)
CANDIDATES = _member(
    "candidates",
    "Every candidate. `parameters` are the groups that evolve, in alphabetical order, flattened",
    generation=WHOLE,
    candidate=WHOLE,
    score=REAL,
    elite=FLAG,
    parameters=VECTOR,
)
SOLUTIONS = _member(
    "solutions",
    "The first and last features on fresh episodes, at the job's learning rate and at their best",
    stage=TEXT,
    score=REAL,
    best_rate=REAL,
    best_rate_score=REAL,
    power=REAL,
    median_reward_distance=REAL,
    parameters=VECTOR,
)
SOLUTION_CURVES = _member(
    "solution_curves",
    "Their mean learning curves on those episodes. `rate` is 'job' or 'best'",
    stage=TEXT,
    rate=TEXT,
    update=WHOLE,
    value_error=REAL,
    summed_error=REAL,
)
FIELDS = _member(
    "fields",
    "Each field, and its distance to the nearest real reward. `inside`: it started in the arena",
    stage=TEXT,
    feature=WHOLE,
    field=WHOLE,
    x=REAL,
    y=REAL,
    width=REAL,
    amplitude=REAL,
    reward_distance=REAL,
    inside=FLAG,
    direction=DIRECTION,  # the only one in which a directional field fires
)
TRACKS = _member(
    "tracks",
    "Where each field lay after some numbers of generations",
    generation=WHOLE,
    field=WHOLE,
    x=REAL,
    y=REAL,
)
GRID_SCORES = _member(
    "grid_scores", "The grid score of each grid cell", stage=TEXT, feature=WHOLE, grid_score=REAL
)
REWARD_SITES = _member("reward_sites", "The rewards that an evolution learned", x=REAL, y=REAL)
_COURSE = GENERATIONS, CANDIDATES, SOLUTIONS, SOLUTION_CURVES
LEDGER = Ledger(EVOLUTIONS, "evolution_id", (*_COURSE, FIELDS, TRACKS, GRID_SCORES, REWARD_SITES))

SHIFTS = table(
    "shifts",
    "How much nearer to a reward the median field ended than at the start, or than in a control",
    **CONDITION,
    baseline=TEXT,
    seeds=WHOLE,
    **dict.fromkeys(("shift", "low", "high", "p_value"), REAL),
    direction=TEXT,
)
