"""Plug-ins as users write them."""

import textwrap
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"

PENALTY = """
from olora_ray import api

@api.constraint("mine", looks_back=True, settings={"power": api.Setting(2, low=1, high=4)})
def mine(old, stage):
    past = old.update()
    return lambda new: 1.0 * (new.update() * past).abs().pow(stage.settings.power).sum()
"""

METRIC = """
from olora_ray import api

@api.metric("half", settings={"floor": 0.5})
def half(prediction, answer, floor):
    return 1.0 if prediction == answer else floor
"""

STRATEGY = """
from olora_ray import api

@api.strategy("corners", settings={"corner": 1.0})
def corners(problem, executor, corner):
    points = [dict.fromkeys(problem.dimensions, unit) for unit in (0.0, corner)]
    problem.evaluate(executor, points[: problem.streams])
"""


def saved(path, *parts):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(textwrap.dedent, parts)))
    return path
