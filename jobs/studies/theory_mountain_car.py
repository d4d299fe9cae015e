"""MountainCar's predicted plateau against simulation, over learning rates and discounts.

    python jobs/studies/theory_mountain_car.py DATA [--out runs/theory-mountain-car]

DATA holds mountain-car/q_table.npy (Bordelon, Masset, Kuo and Pehlevan 2023).
"""

import argparse
from pathlib import Path

import numpy as np

import tdray
from tdray.core.statistics import half_width
from tdray.report.layout import arrange
from tdray.report.style import BLACK, BLUE, GREY, RED, house_style, legend, new_figure

# Without discounting, rates above about 0.003 are unstable: the goal's bin takes 30% of all steps.
GRIDS = {
    "learning_rate": (10, [0.01, 0.02, 0.05, 0.1, 0.15, 0.2], 0.99, 1_000_000),
    "discount": (4, 0.002, [0.0, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99], 5_000_000),
}


def measure(data, out, axis, workers):
    seeds, rates, discounts, updates = GRIDS[axis]
    job = {
        "kind": "sweep",
        "seeds": seeds,
        "task": {"type": "mountain_car", "policy": data.resolve() / "mountain-car/q_table.npy"},
        "features": {"type": "fourier"},
        "td": {"learning_rate": rates, "discount": discounts, "updates": updates},
        "theory": {"models": ["mean"], "plateau": "exact", "spectrum": False},
    }
    table = tdray.run(job, out=out / axis, workers=workers, quiet=True).sql(f"""
        select {axis} as x, avg(plateau_error) as simulated, stddev_samp(plateau_error) as half,
            count(*) as seeds, predicted_error as exact, small_rate_error as small_rate,
            stable_rate, transient
        from learners join plateaus using (learning_rate, discount) join (
            select learning_rate, discount, final_error as transient from predicted_curves
        ) using (learning_rate, discount)
        where status = 'ok' group by all order by x
    """)
    columns = {name: np.asarray(table[name]) for name in table.column_names}
    columns["half"] = half_width(columns["half"], columns["seeds"])
    print(axis, *list(columns)[1:], sep="\t")
    for row in zip(*columns.values(), strict=True):
        print(*(f"{value:.4g}" for value in row), sep="\t")
    return columns


def draw(rates, discounts):
    figure, [[left, right]] = new_figure(1, 2, size=(3.0, 2.4))
    for name, colour, label in (("small_rate", RED, "first-order"), ("exact", BLUE, "exact")):
        gap, half = 100 * (rates["simulated"] / rates[name] - 1), 100 * rates["half"] / rates[name]
        left.errorbar(rates["x"], gap, half, fmt="o-", color=colour, label=f"{label} theory")
    left.axhspan(-10, 10, color=GREY, alpha=0.15, linewidth=0, label="within 10%")
    left.set(xscale="log", xlabel="learning rate", ylabel="simulated less predicted plateau (%)")
    left.set_title("discount = 0.99")
    legend(left)
    x, simulated = discounts["x"], discounts["simulated"]
    right.errorbar(x, simulated, discounts["half"], fmt="o", color=BLACK, label="simulated")
    right.plot(x, discounts["exact"], color=BLUE, label="exact theory", zorder=0)
    fine = np.linspace(0.02, x[-1], 100)
    right.plot(fine, simulated[-1] * (fine / x[-1]) ** 2, "--", color=GREY, label="discount²")
    right.set(yscale="log", xlabel="discount", ylabel="plateau (reward²)")
    right.set_title("learning rate = 0.002")
    legend(right)
    arrange(figure)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/theory-mountain-car"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    measured = [measure(options.data, options.out, axis, options.workers) for axis in GRIDS]
    with house_style():
        draw(*measured).savefig(options.out / "theory-mountain-car.png", dpi=110)
