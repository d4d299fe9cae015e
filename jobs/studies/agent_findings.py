"""The reference run and the four findings of Kumar et al. (2025), each with a verdict.

    python jobs/studies/agent_findings.py [--out DIR] [--workers N] [--seeds N]

Every job is jobs/agent.toml with the changes below. A run that is stopped goes on where it was.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import tdray
from tdray.core.statistics import half_width

JOB = Path(__file__).parents[1] / "agent.toml"
FIRST_SEED = 1000  # no test or example uses these
TRIALS, REWARD = 50_000, 150
NEAR = 10  # cm: two widths of the reward
# Their code's steps a trial and mean width (cm), and their notebooks' scores.
REFERENCE = {2000: (29.7, 13.5), 10_000: (22.4, 14.7), 50_000: (22.1, 14.8)}
ALL = "centres, widths, amplitudes"
ADAPTING = {"nothing": 27.7, "widths": 47.6, "amplitudes": 47.0, ALL: 42.7, "centres": 15.9}
NOISES = {0: 18.8, 5e-4: 33.1}  # none, and the best of their five
WIDTHS = [10, 5, 2.5]  # cm: the three that their study of noise tries
COUNTS = [4, 8, 16, 32, 64, 128, 256, 512]


def interval(samples):
    mean, half = np.mean(samples), half_width(np.std(samples, ddof=1), len(samples))
    return mean - half, mean + half


def shown(samples):
    low, high = interval(samples)
    return f"{np.mean(samples):.2f} ({low:.2f} to {high:.2f})"


def by_seed(results, table, measure, where, *values):
    """One number for each agent, in the order of their seeds."""
    query = f"""
        select {measure} from {table} t join agents a using (agent_id)
        where {where} group by seed order by seed
    """
    return np.array(results.sql(query, values)[0].to_pylist())


def verdict(claims):
    failed = [claim for claim, holds in claims.items() if not holds]
    print(f"Verdict: {'DOES NOT HOLD: ' + '; '.join(failed) if failed else 'holds'}\n", flush=True)


def reference(results):
    print("The reference run, with 64 fields. Steps are means over the 100 trials up to each")
    claims, where = {}, "count = 64 and trial = ?"
    for trial, theirs in REFERENCE.items():
        for table, column, wanted in zip(
            ("trials", "agent_fields"), ("steps", "width"), theirs, strict=True
        ):
            ours = by_seed(results, table, f"avg(t.{column})", where, trial)
            print(f"  trial {trial:,}, {column}: {shown(ours)}; theirs {wanted}")
            claims[f"{column} within 10% at {trial:,}"] = abs(ours.mean() / wanted - 1) < 0.1
    verdict(claims)


def gathering(results):
    print(f"1. Fields gather at the reward ({REWARD} cm): where the summed activity peaks")
    claims, x = {}, np.linspace(0, 200, 2001)[:, None]
    for count in COUNTS:
        measure = "list([x, t.width, t.peak])"
        fields = by_seed(results, "agent_fields", measure, "count = ? and trial = ?", count, TRIALS)
        summed = [np.exp(-0.5 * ((x - c) / s) ** 2) @ a for c, s, a in fields.swapaxes(1, 2)]
        peaks = x[np.argmax(summed, axis=1), 0]
        near = np.sum(abs(peaks - REWARD) < NEAR)
        print(f"  {count} fields: {shown(peaks)} cm; within {NEAR} cm in {near} of {len(peaks)}")
        print(f"      distance from the reward: {shown(abs(peaks - REWARD))} cm")
        claims[f"{count} fields"] = interval(abs(peaks - REWARD))[1] < NEAR
    verdict(claims)


def growth(results):
    print("2. Fields grow, and shift against the direction of travel: means of 64 fields")
    print("  their reference run: width 4.8 cm and x -2.1 cm; their notebook: about 4.7 cm")
    changes = {}
    for column in ("width", "x"):
        measure = f"avg(t.{column}) filter (trial = {TRIALS}) - avg(t.{column}) filter (trial = 0)"
        changes[column] = by_seed(results, "agent_fields", measure, "count = 64")
        print(f"  change of {column}: {shown(changes[column])} cm")
    verdict({"growth": interval(changes["width"])[0] > 0, "shift": interval(changes["x"])[1] < 0})


def gains(results, key, theirs, where):
    """Print the scores at each value of `key`, and return the intervals of gains on the first.

    Their score favours the slower of two agents that finish, so the steps saved count too.
    """
    found = {}
    for measure, sign in (("summed_return", 1), ("steps", -1)):
        mean, chosen = f"avg(t.{measure})", f"{where} and {key} = ?"
        scores = {value: by_seed(results, "trials", mean, chosen, value) for value in theirs}
        first = next(iter(scores.values()))
        for value, own in scores.items():
            known = f"; theirs {theirs[value]}" * (measure == "summed_return")
            change = "" if own is first else f"; change {shown(own - first)}"
            print(f"  {measure}, {key} {value}: {shown(own)}{known}{change}")
        found[measure] = {value: interval(sign * (own - first)) for value, own in scores.items()}
    return found


def ablation(results):
    for width in WIDTHS:
        print(f"3. With 16 fields of {width} cm, what adapts matters: means over the last tenth")
        where, claims = f"trial > {0.9 * TRIALS} and width = {width}", {}
        for measure, gain in gains(results, "adapt", ADAPTING, where).items():
            for parts in ("widths", "amplitudes", ALL):
                claims[f"{parts} help ({measure})"] = gain[parts][0] > 0
            claims[f"centres alone do harm ({measure})"] = gain["centres"][1] < 0
        verdict(claims)


def noise(results):
    print("4. Noise helps when the reward moves: means over the trials after the first move")
    found = gains(results, "noise", NOISES, "phase > 0")
    verdict({f"it helps ({measure})": gain[5e-4][0] > 0 for measure, gain in found.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/agent-findings"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seeds", type=int, default=16)
    options = parser.parse_args()
    shared = {"seeds": list(range(FIRST_SEED, FIRST_SEED + options.seeds)), "agent.trials": TRIALS}

    def run(name, changes):
        keys = {"workers": options.workers, "report": False, "quiet": True}
        results = tdray.run(JOB, options.out / name, overrides=shared | changes, **keys)
        [(diverged,)] = results.rows("select count(*) from agents where status != 'ok'")[1]
        if diverged:
            raise SystemExit(f"{diverged} agents of {name} diverged, so the seeds are not paired")
        return results

    start = time.monotonic()
    print(f"Means over {options.seeds} seeds, with 95% t intervals. Gains are paired by seed.\n")
    counts = run("counts", {"features.count": COUNTS, "record": list(REFERENCE)})
    for finding in (reference, gathering, growth):
        finding(counts)
    adapt = [[] if parts == "nothing" else parts.split(", ") for parts in ADAPTING]
    ablation(run("adapt", {"features.count": 16, "features.width": WIDTHS, "agent.adapt": adapt}))
    phases = [{"trials": TRIALS, "rewards": [site]} for site in (100, 175, 75, 150)]
    noise(run("noise", {"features.count": 128, "agent.noise": list(NOISES), "phase": phases}))
    print(
        f"{time.monotonic() - start:.0f} s, and {time.process_time():.0f} s of this process's CPU"
    )


if __name__ == "__main__":
    main()
