"""Whether λ1, chosen for each new task with no old rows, does as well as λ1 chosen with them."""

from contextlib import ExitStack

import pandas as pd

from benchmarks.later.bench import KFAC, Bench, show, with_interval
from olora_ray import api

TASKS = ["MNLI", "dbpedia", "QQP", "yahoo", "agnews"]
FIRST = 2
"""How many tasks are learned before the first search, at the default λ1."""
WEIGHTS = [3, 30, 300]
"""The values of λ1 that each search tries."""


def stream(bench: Bench, seed: int, *, keeps_rows: bool) -> tuple[float, list[float]]:
    """Search task by task. Return the average test accuracy at the end, and each choice."""
    (space := bench.work / "weights.yaml").write_text(f"lambda1: {{choice: {WEIGHTS}}}")
    settings, chosen = KFAC | {"train_rows": 192, "test_rows": 1}, []
    with ExitStack() as folders:
        data = folders.enter_context(bench.only(TASKS[:FIRST]))
        run_id = bench.train(TASKS[:FIRST], settings, data=data, seed=seed).run_ids[0]
        for task in TASKS[FIRST:]:
            if not keeps_rows:
                folders.close()
            data = folders.enter_context(bench.only([task]))
            search = {"space": space, "trials": len(WEIGHTS) + 1, "confirm": 0}
            search |= {"study": f"{task}-{seed}-{'with' if keeps_rows else 'without'}"}
            best = api.tune(
                tasks=task, data=data, after=run_id, **search, **bench.keywords({})
            ).best
            run_id = best.run_id
            chosen += best.settings["lambda1"]
    where = {"results": bench.work / "results", "data": bench.data, "local": True}
    scores = api.evaluate(run_id, tasks=TASKS, settings={"test_rows": 300}, **where)
    return scores.accuracy.mean(), chosen


def run(bench: Bench) -> None:
    rows = {}
    for seed in bench.seeds:
        (kept, theirs), (gone, ours) = (stream(bench, seed, keeps_rows=k) for k in (True, False))
        rows[seed] = {"with old rows": kept, "without": gone, "λ1 with": theirs, "λ1 without": ours}
    show(table := pd.DataFrame.from_dict(rows, orient="index"))
    print("Without minus with:", with_interval(table["without"] - table["with old rows"]))
