"""Jobs cut down until they take seconds."""

from pydantic import BaseModel

LARGEST = {"updates": 40, "generations": 2, "episodes": 50, "reference_episodes": 100}
LARGEST |= {"draws": 19, "secondary_draws": 19, "shams": 1, "record": 40, "trials": 40}
LONGEST = {"seeds": 2, "recording": 2, "learning_rate": 3, "batch_size": 1, "discount": 1}
LONGEST |= {"updates": 1, "width": 2}


def shrunk(value, key=""):
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: shrunk(inner, name) for name, inner in value})
    if isinstance(value, list):
        return [shrunk(inner, key) for inner in value[: LONGEST.get(key)]]
    return min(value, LARGEST[key]) if key in LARGEST and isinstance(value, int) else value
