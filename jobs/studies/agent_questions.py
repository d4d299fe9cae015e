"""Two questions that join the agents to the rest of tdray.

    python jobs/studies/agent_questions.py [evolved] [compare] [--out DIR] [--workers N]

evolved: do evolved fields make an actor-critic learn faster?
compare: does `compare` detect an agent's remapping, and stay quiet if its fields are fixed?
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from agent_findings import ALL, JOB, by_seed, shown

import tdray
from tdray.experiments.agent.simulated import write_agents

SEEDS = list(range(2000, 2016))  # no test or example uses these
COUNTS, RATES = (16, 64), [0.01, 0.1, 1]
ANIMALS, CELLS = 8, 22  # every third field is a cell
FEWER = {"compare.secondary_draws": 19, "compare.shams": 2}  # the verdict rests on neither


def evolved(run, out):
    """The search of jobs/evolve.toml, on the agents' track, against its first fields."""
    print("Mean steps a trial over the first 5,000 trials. Differences are paired by seed.")
    track = tdray.load_job(JOB).arena.model_dump()
    for count in COUNTS:
        changes = {"seeds": SEEDS, "arena": track, "task.rewards": [150], "features.count": count}
        search = run(JOB.with_name("evolve.toml"), out / f"evolve-{count}", overrides=changes)
        source = {"type": "evolved", "results": search.location}
        features = [source | {"name": stage, "stage": stage} for stage in ("initial", "final")]
        features.append({"type": "place", "name": "even", "count": count})
        grid = {"trials": 5000, "adapt": [[], ALL.split(", ")], "learning_rate": RATES}
        changes = {"seeds": SEEDS, "features": features, "agent": grid}
        agents = run(JOB, out / f"evolved-{count}", overrides=changes)
        print(search.summary, agents.summary.splitlines()[0], sep="\n")
        for adapt, rate in product(("nothing", ALL), RATES):
            where = "feature_set = ? and adapt = ? and learning_rate = ?"
            even, first, last = (
                by_seed(agents, "trials", "avg(t.steps)", where, stage, adapt, rate)
                for stage in ("even", "initial", "final")
            )
            print(
                f"  {count} fields, adapting {adapt}, rate {rate}: even {shown(even)}, "
                f"first {shown(first)}, evolved {shown(last)}, difference {shown(last - first)}",
                flush=True,
            )


def compare(run, out):
    """Each agent is an animal, recorded before its first trial and after its last."""
    changes = {"seeds": SEEDS[:ANIMALS], "agent.adapt": [[], ALL.split(", ")]}
    agents = run(JOB, out / "agents", overrides=changes)
    print(agents.summary)
    for name, adapt in (("adapting", ALL), ("fixed", "nothing")):
        if not (job := out / f"{name}-recordings/job.toml").exists():
            write_agents(
                job.parent, agent=agents, where={"adapt": adapt}, cells=CELLS, recordings=ANIMALS
            )
        results = run(job, out / name, overrides=FEWER)
        print(f"\nAgents with {name} fields")
        query = """
            select measure, animals, mean, low, high, verdict from cohort
            where policy = 'post' and left_out is null and mean is not null order by measure
        """
        for row in results.sql(query).to_pylist():
            text = "  {measure}: {mean:.4f} ({low:.4f} to {high:.4f}) over {animals}: {verdict}"
            print(text.format(**row))
        query = 'select count(*) filter (p_value <= 0.05), count(*) from effects where "primary"'
        print("  p <= 0.05 in {} of {}".format(*next(results.rows(query)[1])), flush=True)


def main():
    questions = {"evolved": evolved, "compare": compare}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", help="by default both")
    parser.add_argument("--out", type=Path, default=Path("runs/agent-questions"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    run = partial(tdray.run, workers=options.workers, report=False, quiet=True)
    for name in options.questions or questions:
        questions[name](run, options.out)


if __name__ == "__main__":
    main()
