"""How the time of `analyze` grows with the number of runs: python -m benchmarks.analysis_scaling

Every run is a whole stream of order 5 with random scores and a schedule of its own after a shared
start, so that there are siblings to pair. Half are search trials and half are ablation twins.
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime
from statistics import median

import numpy as np

from olora_ray.analysis import load, report
from olora_ray.analysis.report import chapters
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.domain.ids import digest
from olora_ray.store.files import Files
from olora_ray.store.tables import from_rows, write_part

TASKS = ORDERS[5]
VARIANTS = 10


def write_run(files: Files, number: int) -> None:
    random = np.random.default_rng(number)
    schedule = {
        "lambda1": [0.5] * len(TASKS),
        "lambda2": [0.0] * len(TASKS),
        "rank": [8] * len(TASKS),
    }
    name, value = [("lambda1", random.uniform(0, 5)), ("lambda2", random.random()), ("rank", 4)][
        number % 3
    ]
    seed, variant = divmod(number // 2, VARIANTS)
    if number % 2:
        start, seed, split = int(random.integers(len(TASKS))), 0, "validation"
        about = {"role": "trial", "label": "sample"}
    else:
        start, split = 0 if variant else len(TASKS), "test"
        about = {"role": "ablation", "label": f"variant {variant}" if variant else "base"}
        about |= {"twin_id": digest(2 * VARIANTS * seed)} if variant else {}
    schedule[name][start:] = [value] * (len(TASKS) - start)
    run_id, parent, stages, scores = digest(number), "untrained", [], []
    for position, task in enumerate(TASKS, 1):
        settings = {key: values[position - 1] for key, values in schedule.items()}
        stage_id = digest(parent, seed, settings)
        place = {"run_id": run_id, "position": position, "stage_id": stage_id}
        measured = {"overlap": random.random(), "update_norm": random.random(), "train_seconds": 9}
        stages.append({**place, **settings, **measured, "task": task, "parent_id": parent})
        scores += [
            {**place, "eval_task": old, "eval_id": old + split, "split": split, "accuracy": score}
            for old, score in zip(TASKS, random.uniform(50, 90, position), strict=False)
        ]
        parent = stage_id
    run = {
        **{"run_id": run_id, "study": about["role"], "method": "olora", "model": "none"},
        **{"task_order": "5", "tasks": TASKS, "seed": seed, "data_source": "generated"},
        **{"status": "complete", "positions": len(TASKS), "ended_at": datetime.now(UTC)},
    }
    for table, rows in {
        "stages": stages,
        "scores": scores,
        "runs": [run | about | schedule],
    }.items():
        write_part(files, table, run_id, from_rows(table, rows))


def seconds(location: str) -> tuple[float, float]:
    """Time the terminal's report, from reading the tables on, and then that plus the page."""
    start = time.perf_counter()
    results = load(location)
    report.terminal(parts := chapters(results))
    printed = time.perf_counter()
    report.page(results, parts)
    return printed - start, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        for location, count in zip((few, many), arguments.runs, strict=True):
            for number in range(count):
                write_run(Files(location), number)
        seconds(few)  # Imports and font caches are paid once.
        timings = [(seconds(few), seconds(many)) for _ in range(arguments.repeats)]
    for index, name in enumerate(["analyze", "analyze --html"]):
        small, large = (median(pair[size][index] for pair in timings) for size in (0, 1))
        print(
            f"{name}: {small:.1f} s for {arguments.runs[0]} runs, {large:.1f} s for "
            f"{arguments.runs[1]}; ratio {large / small:.1f}"
        )


if __name__ == "__main__":
    main()
