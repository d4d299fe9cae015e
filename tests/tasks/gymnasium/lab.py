"""A user's folder: a job, the module that registers its environment, and those that it needs."""

import json

FILES = {
    "lab_envs.py": """
import gymnasium

BONUS = 0.0
gymnasium.register("Hall-v0", "mazes.hall:Hall", max_episode_steps=10)
""",
    "mazes/__init__.py": "",
    "mazes/hall.py": """
import importlib

import gymnasium

from . import sizes

scales = importlib.import_module("sca" + "les")


class Hall(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        import lab_envs
        from prizes import PRIZE

        self.place += 1
        over = self.place == sizes.END
        return self.place, over * (scales.SCALE * PRIZE + lab_envs.BONUS), over, False, {}
""",
    "mazes/sizes.py": "END = 2\n",
    "prizes.py": "PRIZE = 1.0\n",
    "scales.py": "SCALE = 1\n",
    "plots.py": "# nothing imports this\n",
}


def sweep(**task):
    return {
        "kind": "sweep",
        "task": {"type": "gymnasium", "reference_episodes": 4, **task},
        "features": {"type": "tabular"},
        "td": {"learning_rate": 5, "updates": 50},
    }


def write(folder, module="lab_envs", prize=1.0):
    """The path of the job, whose true values are 0.99 and 1 times the prize."""
    for name, text in (FILES | {"prizes.py": f"PRIZE = {prize}\n"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "job.json").write_text(json.dumps(sweep(id="Hall-v0", module=module)))
    return folder / "job.json"


def values(results):
    return results.sql("select true_value from true_values where state < 2 order by state")[
        0
    ].to_pylist()
