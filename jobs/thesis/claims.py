"""Each claim of the thesis as a measurement and a rule for its verdict."""

import numpy as np
from scipy import stats

HOLDS, PARTLY, FAILS, UNTESTED = "Holds", "Partly", "Does not hold", "Too little data"


def row(results, query):
    return results.sql(query).to_pylist()[0].values()


def interval(samples):
    """The mean with its 95% t interval, as text, and its sign if that excludes 0."""
    low, high = stats.ttest_1samp(samples, 0).confidence_interval()
    sign = 1 if low > 0 else -1 if high < 0 else 0
    return f"{np.mean(samples):.1f} [{low:.1f}, {high:.1f}]", sign


def exponent(results, ideal, small):
    [fit] = results.table("scaling").to_pylist()
    if fit["exponent"] is None:
        return fit["note"], UNTESTED
    text = "exponent {exponent:.2f} [{low:.2f}, {high:.2f}]".format(**fit)
    near = fit["small_step_exponent"] or fit["exponent"]
    if fit["small_step_exponent"]:
        text += f"; {near:.2f} [{fit['small_step_low']:.2f}, {fit['small_step_high']:.2f}] {small}"
    whole = abs(fit["exponent"] - ideal) <= 0.1
    return text, HOLDS if whole else PARTLY if abs(near - ideal) <= 0.1 else FAILS


def mountain_car(rates, batches):
    yield "The plateau is proportional to η (Fig. 3.1b)", *exponent(rates, 1, "for the three least")
    yield "It is proportional to 1 / B (Fig. 3.1d)", *exponent(batches, -1, "for the three largest")

    spreads = rates.sql(
        "select stddev(plateau_error) as spread, spread / avg(plateau_error) from learners "
        "group by learning_rate order by learning_rate"
    )
    spread, share = (column.to_numpy() for column in spreads.columns)
    yield (
        "Seeds differ most at the largest rate (§3.1)",
        f"the plateau's SD goes from {spread[0]:.2g} to {spread[-1]:.2g}, "
        f"which is {share[0]:.0%} and {share[-1]:.0%} of its mean",
        HOLDS if spread.argmax() == len(spread) - 1 else FAILS,
    )

    seeds, averaged, single = row(
        rates,
        """
        select max(seeds), sum(visit_share * miss ** 2), sum(visit_share * square) from (
            select state, count(*) as seeds, avg(learned - true_value) as miss,
                avg((learned - true_value) ** 2) as square
            from "values" join learners using (learner_id)
            where learning_rate = (select max(learning_rate) from learners) group by state
        ) join states using (state)
        """,
    )
    bias = (seeds * averaged / single - 1) / (seeds - 1)
    yield (
        "A larger rate biases the learned value (§3.1)",
        f"at the largest rate, averaging {seeds} seeds' values cuts the error from {single:.2g} "
        f"to {averaged:.2g}: {max(bias, 0):.0%} of it is bias",
        HOLDS if bias > 0.5 else FAILS,
    )

    true, q = row(
        rates,
        "select (select min(true_value) from true_values), min(best) "
        "from (select max(q_value) as best from q_values group by state)",
    )
    yield (
        "The policy's values reach -80, the Q table's only -40 (Fig. 2.2)",
        f"{true:.0f} and {q:.0f}",
        HOLDS if true < 1.5 * q else FAILS,
    )


def evolution(all_results):
    def each(query):
        return np.array([list(row(results, query)) for results in all_results], float)

    def over_jobs(samples):
        return interval(samples) if len(samples) > 1 else (f"{samples[0]:.1f}", None)

    def verdict(sign):
        return {1: HOLDS, None: UNTESTED}.get(sign, FAILS)

    shifts = each(
        "select max(shift) filter (baseline = 'start'), "
        "max(shift) filter (baseline = 'random_scores') from shifts"
    )
    (moved, _), (beyond, sign) = over_jobs(shifts[:, 0]), over_jobs(shifts[:, 1])
    yield (
        "Evolved fields lie nearer the rewards (Fig. 3.2, A.1)",
        f"the median field ends {moved} cm nearer, and {beyond} cm nearer than by drift",
        verdict(sign),
    )

    ratios = each(
        """
        select avg(score) filter (stage = 'final') / avg(score) filter (stage = 'initial'),
            avg(best_rate_score) filter (stage = 'final')
                / avg(best_rate_score) filter (stage = 'initial')
        from solutions where control = 'none'
        """
    ).mean(axis=0)
    yield (
        "Evolved fields learn faster (Fig. 3.2d)",
        f"their error is {ratios[0]:.2f}x the first fields', "
        f"and {ratios[1]:.2f}x with each at its own best rate",
        HOLDS if ratios.max() < 1 else PARTLY if ratios[0] < 1 else FAILS,
    )

    furthest = each(
        """
        with ends as (
            select control, stage, avg(furthest) as cm from (
                select control, stage, seed, max(reward_distance) as furthest from fields
                group by all
            ) group by all
        )
        select sum(case stage when 'final' then cm else -cm end) filter (control = 'none'),
            sum(case stage when 'final' then cm else -cm end) filter (control = 'random_scores')
        from ends
        """
    )
    (away, sign), (drift, _) = over_jobs(furthest[:, 0]), over_jobs(furthest[:, 1])
    beyond_drift = over_jobs(furthest[:, 0] - furthest[:, 1])[1] == 1
    yield (
        "The furthest fields move further away (§3.2)",
        f"the furthest ends {away} cm further, and {drift} cm under random scores",
        PARTLY if sign == 1 and not beyond_drift else verdict(sign),
    )


def majority(wins, judged):
    return UNTESTED if not judged else HOLDS if wins > judged / 2 else FAILS


def tally(results, policy, normalisation):
    return row(
        results,
        "select count(*) filter (faster_or_lower), count(effect), count(*) from effects "
        f"where policy = '{policy}' and normalisation = '{normalisation}'",
    )


def recordings(maps, uncontrolled, controlled):
    epochs, split, reachable = row(
        maps,
        "select count(*), count(*) filter (strong_components > 1), "
        "count(*) filter (rewards_reachable) from epochs",
    )
    yield (
        "Most chains are not strongly connected, and all reach the rewards (Table 3.1)",
        f"{split} of {epochs} are not, and {reachable} reach them",
        HOLDS if 2 * split > epochs == reachable else PARTLY if reachable == epochs else FAILS,
    )

    wins, judged, _ = tally(uncontrolled, "post", "raw")
    yield (
        "Post features learn faster or lower under the post policy, in 12 of 13 (Fig. 3.4)",
        f"post wins {wins} of {judged}",
        majority(wins, judged),
    )
    wins, judged, _ = tally(uncontrolled, "post", "peak")
    yield (
        "So they do with peak normalisation (Fig. A.3)",
        f"post wins {wins} of {judged}",
        majority(wins, judged),
    )
    for policy, figure in (("random", "3.3"), ("pre", "A.2")):
        wins, judged, _ = tally(uncontrolled, policy, "raw")
        yield (
            f"They do not under the {policy} policy (Fig. {figure})",
            f"post wins {wins} of {judged}",
            majority(judged - wins, judged),
        )

    wins, judged = row(
        uncontrolled,
        """
        select count(*) filter (post > pre), count(*) from (
            select avg(alignment) filter (epoch = 'post') as post,
                avg(alignment) filter (epoch = 'pre') as pre
            from thesis_alignment where policy = 'post' and normalisation = 'raw' group by recording
        )
        """,
    )
    yield (
        "C(k) rises faster for post features, in 8 of 13 (Fig. 3.5)",
        f"its mean over k is higher in {wins} of {judged}",
        majority(wins, judged),
    )

    found, total = row(
        controlled,
        'select count(*) filter (p_value <= 0.05), count(*) from effects where "primary"',
    )
    animals, mean, low, high, verdict = row(
        controlled,
        "select animals, mean, low, high, verdict from cohort "
        "where policy = 'post' and measure = 'net_effect' and left_out is null",
    )
    text = f"with controls, p ≤ 0.05 in {found} of {total}; the effect over {animals} animals is "
    text += f"{mean:.2f}" + ("" if low is None else f" [{low:.2f}, {high:.2f}]")
    yield (
        "Remapping helps TD learning (§4.9)",
        text,
        UNTESTED if low is None else {"Yes": HOLDS, "No": FAILS}.get(verdict, verdict),
    )


def table(title, claims):
    lines = [f"| {' | '.join(claim)} |" for claim in claims]
    return "\n".join(
        [f"### {title}", "", "| Claim | Measured | Verdict |", "|---|---|---|", *lines, ""]
    )


def page(results, synthetic):
    rats = "a synthetic cohort, which is no evidence about real rats" if synthetic else "your rats"
    evolved = [each for each in results.values() if each.job["kind"] == "evolve"]
    compared = ("table-3.1", "figures-3.3-3.5", "controlled")
    return "\n".join(
        [
            table("MountainCar", mountain_car(results["figure-3.1ab"], results["figure-3.1cd"])),
            table(f"Evolution, on the paths of {rats}", evolution(evolved)),
            table(f"Recordings of {rats}", recordings(*(results[name] for name in compared))),
        ]
    )
