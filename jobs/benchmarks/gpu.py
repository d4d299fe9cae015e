"""Check every form of the update on a GPU against the CPU, then time sweeps and generations there.

    pip install '.[cuda]' && python jobs/benchmarks/gpu.py

With --rehearse, the GPU's code path runs on the CPU, which checks it but times nothing.
"""

import argparse
import sys

import common
import generation
import jax
import numpy as np
import shapes
from jax.tree_util import Partial
from scipy import sparse

from tdray.features.fourier import Fourier
from tdray.features.place import Place
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.tasks.mountain_car.settings import MountainCar
from tdray.td.learners import SharedEpisodes

TOLERANCE = 1e-4
GPU_SWEEPS = [
    shapes.Shape(0, 2500, 350, 1, 64, 64),
    shapes.Shape(50, 2500, 350, 1, 256, 16),
    shapes.Shape(2000, 2500, 350, 4, 512, 2),
]


def scaled(base, parameters):
    return base * parameters


def cases():
    """Each is a name, a way to make the process, a batch size, and what to run on its trial."""
    chain = Gridworld(**common.GRIDWORLD).build(Arena(**common.ARENA))
    place, few = (Place(count=n).matrix(chain.states) for n in (50, 3))
    tiles = sparse.random_array((len(chain.states), 500), density=0.01, rng=0, format="csr")
    car = MountainCar().build(None)
    fourier = Fourier().factor(car.states)
    candidates = np.random.default_rng(0).uniform(0.5, 1, (40, 50))
    yield "MountainCar, Fourier", car, 1, lambda trial: trial.run(fourier, [0.01, 0.2])
    yield "sparse features", chain, 2, lambda trial: trial.run(tiles, [0.1, 1])
    yield "place fields", chain, 1, lambda trial: trial.run(place, [0.1, 1])
    yield "a large batch", chain, 32, lambda trial: trial.run(place, [0.1, 1])
    yield "many rates", chain, 1, lambda trial: trial.run(few, np.linspace(0.1, 1, 500))
    function = Partial(scaled, place)
    yield "a population", chain, 1, lambda trial: trial.run_population(function, candidates, 0.1)


def check(device):
    worst = 0.0
    for name, task, batch_size, run in cases():
        values = []
        for where, for_gpu in ((jax.devices("cpu")[0], False), (device, True)):
            with jax.default_device(where):
                settings = {"seed": 0, "discount": 0.99, "batch_size": batch_size, "updates": 300}
                values.append(
                    run(SharedEpisodes(task.process(350), for_gpu=for_gpu, **settings)).values
                )
        gap = np.abs(values[0] - values[1]).max() / np.abs(values[0]).max()
        print(f"{name}: differs from the CPU by {gap:.1e}", flush=True)
        worst = np.maximum(worst, gap)
    return worst <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse, device = parser.parse_args().rehearse, jax.devices()[0]
    if device.platform == "cpu" and not rehearse:
        sys.exit("JAX sees no GPU. Install tdray's cuda extra, on a machine that has one.")
    print(f"On {device.device_kind}, with JAX {jax.__version__}")
    if not check(device):
        sys.exit(f"The results differ by more than {TOLERANCE}.")
    if not rehearse:
        for shape in GPU_SWEEPS:
            shapes.compare(shape, seconds=20)
        for shape in generation.SHAPES[:1] + generation.GPU_SHAPES:
            generation.compare(*shape)


if __name__ == "__main__":
    main()
