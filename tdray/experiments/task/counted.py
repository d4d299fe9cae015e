"""What a summary says of a true value that is counted from sampled episodes."""

from tdray.results.reader import Results

HALVES = 4  # split_half_error over the error of the whole count
MOST_BIAS = 0.1  # of an error: what a transient or a counted true value may add to it


def counted_value_note(results: Results, plateaus: str) -> list[str]:
    """Return a line on the true value's own error, or none if the value is exact.

    `plateaus` is a query for the columns discount, episode_length and plateau.
    """
    worst = results.sql(f"""
        select split_half_error / {HALVES} as own, min(plateau) as plateau
        from reference_errors left join ({plateaus}) using (discount, episode_length)
        where split_half_error > 0
        group by discount, episode_length, split_half_error
        order by own / min(plateau) desc nulls last, own desc limit 1
    """).to_pylist()
    if not worst:
        return []
    own, plateau = worst[0]["own"], worst[0]["plateau"]
    note = f"The true value is counted from episodes, with a value_error of its own near {own:.2g}"
    if plateau is not None and own > MOST_BIAS * plateau:
        note += f". That is not well under the lowest plateau, {plateau:.2g}"
    return [f"{note}. Rare states are further off. More task.reference_episodes lower it."]
