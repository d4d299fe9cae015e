"""Run the jobs of Sutton and Barto's figures, draw them on the book's axes, and check its claims.

python jobs/textbook/figures.py [--out runs/textbook] [--workers 0]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tdray

# The book's RMS error is over the live states, each counted once.
RMS = "sqrt(summed_error / (select count(*) filter (valid) from states))"


def columns(results, query):
    return [np.asarray(column) for column in results.sql(query).columns]


def lines(ax, names, x, y, label):
    """Draw a line for each name, and return each one's x and y."""
    drawn = {name: (x[names == name], y[names == name]) for name in dict.fromkeys(names.tolist())}
    for name, line in drawn.items():
        ax.plot(*line, label=label.format(name), linewidth=1)
    ax.legend(fontsize=7, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.2), frameon=False)
    return drawn


def example_6_2(ax, results):
    query = f"""select if(n_step = 1, 'TD ', 'MC ') || learning_rate, update, avg({RMS})
        from curves join learners using (learner_id) where (n_step = 1) = (learning_rate >= 0.05)
        group by all order by all"""
    drawn = lines(ax, *columns(results, query), "{}")
    ax.set(xlabel="episodes", ylabel="RMS error", ylim=(0, 0.25))
    td, mc = (np.array([y for n, (_, y) in drawn.items() if k in n]) for k in ("TD", "MC"))
    better = int((td.min(axis=0) < mc.min(axis=0))[1:].sum())
    return f"the best TD curve is below the best Monte Carlo one after {better} of 100 episodes"


def first_ten_episodes(ax, results, key):
    """A setting at which any seed diverged is left out."""
    query = f"""select {key}, learning_rate, avg({RMS})
        from learners left join curves using (learner_id) where update > 0 or status != 'ok'
        group by all having bool_and(status = 'ok') order by all"""
    names, rates, errors = columns(results, query)
    drawn = lines(ax, names, rates, errors, "n = {}" if key == "n_step" else "λ = {}")
    ax.set(xlabel="learning rate", ylabel="RMS error, first 10 episodes", ylim=(0.25, 0.55))
    best, (first, *_, last) = errors.argmin(), (y.min() for _, y in drawn.values())
    return (
        f"the best is {key} = {names[best]:g} at a rate of {rates[best]:g}, with {errors[best]:.3f}"
        f"; the two extremes reach {first:.3f} and {last:.3f}"
    )


def figure_9_2_left(ax, results):
    query = """select if(n_step = 1, 'TD(0)', 'Monte Carlo'), state, learned
        from "values" join learners using (learner_id) order by all"""
    true = columns(results, "select state, true_value from true_values order by 1")
    ax.plot(*true, "k:", label="true value")
    lines(ax, *columns(results, query), "{}")
    ax.set(xlabel="state", ylabel="value")
    query = """select sqrt(plateau_error), sqrt(floor_error)
        from learners join plateaus using (n_step) order by n_step"""
    (td, mc), (td_floor, mc_floor) = columns(results, query)
    return f"TD ends at {td:.3f} (floor {td_floor:.3f}), Monte Carlo at {mc:.3f} ({mc_floor:.3f})"


def root_value_error(ax, results, name, books_rate):
    query = f"""select {name}, update, avg(sqrt(value_error))
        from curves join learners using (learner_id)
        where abs(learning_rate / ({books_rate}) - 1) < 1e-9 group by all order by all"""
    drawn = lines(ax, *columns(results, query), "{}")
    ax.set(xlabel="episodes", ylabel="root value error", ylim=(0, 0.42))
    return "after 5,000 episodes: " + ", ".join(f"{n} {y[-1]:.3f}" for n, (_, y) in drawn.items())


PANELS = {
    "example-6.2": (example_6_2,),
    "figure-7.2": (first_ten_episodes, "n_step"),
    "figure-9.2-left": (figure_9_2_left,),
    "figure-9.2-right": (first_ten_episodes, "n_step"),
    "figure-9.5": (
        root_value_error,
        "feature_set || ' ' || basis_order",
        "if(feature_set = 'cosine', 5e-5, 1e-4)",
    ),
    "figure-9.10": (root_value_error, "'tilings = ' || tilings", "1e-4 / tilings"),
    "figure-12.6": (first_ten_episodes, "trace_decay"),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("runs/textbook"))
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    figure = Figure((13, 7.5), layout="constrained")
    *axes, spare = figure.subplots(2, 4).flat
    spare.remove()
    for ax, (name, (draw, *settings)) in zip(axes, PANELS.items(), strict=True):
        began, job = time.process_time(), Path(__file__).with_name(f"{name}.toml")
        results = tdray.run(job, options.out / name, workers=options.workers, quiet=True)
        seconds = time.process_time() - began
        ax.set_title(name.replace("-", " ").capitalize())
        print(f"{name} ({seconds:.0f} s of CPU): {draw(ax, results, *settings)}", flush=True)
    figure.savefig(options.out / "textbook.png", dpi=90)
