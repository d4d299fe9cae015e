"""A recording's declared contrast, as a job and `tdray.compare` both take it."""

from collections.abc import Iterator, Sequence

from tdray.analysis.remapping import controlled, crossed
from tdray.analysis.remapping.controlled import Case, Item
from tdray.analysis.remapping.pair import IncomparableError, Pair
from tdray.analysis.remapping.settings import EPOCHS, POLICIES, Controls, PolicyName
from tdray.experiments.maps.settings import Loaded, RecordingSettings


def pair_of(recording: Loaded, controls: Controls) -> Pair | str:
    """Return the contrast's epochs as pre and post, or the reason why they cannot be compared."""
    first, last = names = recording.settings.compared
    epochs = {role: recording.epochs[name] for role, name in zip(EPOCHS, names, strict=True)}
    try:
        return Pair(epochs, recording.settings.rewards_of(last), controls)
    except IncomparableError as error:
        return str(error) + f" (pre is {first}, and post is {last})" * (names != tuple(EPOCHS))


def controlled_items(
    case: Case, settings: RecordingSettings, policies: Sequence[PolicyName] = POLICIES
) -> Iterator[Item]:
    """Yield the work of the controlled protocol, with the crossed design if the reward moved."""
    yield from controlled.items(case, policies)
    first, last = settings.compared
    if old := settings.reward_sets(last, first).get(first):
        yield from crossed.items(case, old)
