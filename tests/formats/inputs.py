"""The files that the pinned commands name. Their text is hashed, so it must never change."""

import json

PLUGIN = """
import random

from olora_ray import api
from olora_ray.methods.seqlora import SeqLoRA


@api.constraint("mine", looks_back=True, settings={"power": api.Setting(2.0, per_task=True)})
def mine(old, stage):
    past = old.update()
    return lambda new: (new.update() * past).abs().pow(stage.settings.power).sum()


@api.method("slow", settings={"pace": 0.5}, space={"pace": {"linear": [0.1, 0.9]}})
class Slow(SeqLoRA):
    pass


@api.strategy("draws", settings={"salt": 1})
def draws(problem, executor, salt):
    draw = random.Random(problem.seed_for("points", salt))
    problem.evaluate(executor, [{name: draw.random() for name in problem.dimensions}])


@api.metric("start", settings={"letters": 3})
def start(prediction, answer, letters):
    return float(prediction[:letters] == answer[:letters])
"""
SPACE = """
lambda1: {log: [0.1, 10], zero: true, shape: ramp}
rank: {choice: [2, 4]}
penalty: {choice: [l1, squared]}
target_modules: {choice: [[q], [q, v]]}
epochs: {linear: [1, 3]}
overrides: {2: {lambda2: {linear: [0, 0.5]}}}
"""
PLAN = """
base: {lambda1: 1}
vary: {rank: [2, 4]}
grid: {lambda2: [0.1], factor: [A, B]}
variants: {matched: {lambda1: 0, update_norm: base}, other: {method: seqlora}}
"""
COLOURS = "red", "green", "blue"


def write_inputs(folder):
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "space.yaml").write_text(SPACE)
    (folder / "plan.yaml").write_text(PLAN)
    for task in ("labels", "texts", "plugged"):
        (folder / "own" / task).mkdir(parents=True)
        for part, numbers in {"train": range(30), "test": range(30, 39)}.items():
            rows = "".join(f"thing {n} of {task},{COLOURS[n % 3]}\n" for n in numbers)
            (folder / "own" / task / f"{part}.csv").write_text(f"text,label\n{rows}")
    (folder / "own/labels.yaml").write_text(f"labels: {json.dumps(COLOURS)}\n")
    (folder / "own/texts.yaml").write_text("metric: rouge_l\n")
    (folder / "own/plugged.yaml").write_text("metric: start\n")
