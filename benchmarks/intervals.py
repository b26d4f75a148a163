"""How often intervals hold, and advice errs, in simulated studies: python -m benchmarks.intervals

An arm answers a row rightly if the sum of these is above 0: its skill, the row's ease, what the arm
makes of that row on every seed, the luck of the seed, and noise. All but the skill are normal, so
the true accuracy on endless rows and seeds is known.
"""

import argparse
import tempfile
from datetime import UTC, datetime
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from olora_ray.analysis import Results, load
from olora_ray.analysis.report.advice import advise
from olora_ray.analysis.results import CELL, RowScores
from olora_ray.analysis.stats.intervals import estimates
from olora_ray.analysis.stats.row_luck import row_luck
from olora_ray.store.files import Files
from olora_ray.store.tables import from_rows, write_part

TASKS = ["first", "second", "third"]
SEEDS, ROWS = (3, 30), (50, 2000)
_STUDIES_AT_ONCE = 100


class Luck(NamedTuple):
    """Standard deviations, beside 1 for a row's ease."""

    of_rows: float
    of_seeds: float
    noise: float = 0.3

    def accuracy(self, skill: float) -> float:
        return 100 * float(ndtr(skill / np.linalg.norm([1, *self])))

    def answers(
        self, random: np.random.Generator, skills: list[float], seeds: int, rows: int
    ) -> np.ndarray:
        """Return (arms, seeds, tasks, rows): 1 for a right answer, and 0 for a wrong one."""
        shape = arms, _, tasks, _ = len(skills), seeds, len(TASKS), rows
        sums = self.noise * random.standard_normal(shape, np.float32)
        sums += random.normal(0, 1, (tasks, rows)) + np.reshape(skills, (-1, 1, 1, 1))
        sums += random.normal(0, self.of_rows, (arms, 1, tasks, rows))
        sums += random.normal(0, self.of_seeds, (arms, seeds, tasks, 1))
        return (sums > 0).astype(np.float32)


LUCKS = {"both": Luck(0.4, 0.1), "mostly rows": Luck(0.6, 0.02), "mostly seeds": Luck(0.15, 0.2)}


def coverage(luck: Luck, seeds: int, rows: int, studies: int) -> tuple[float, float]:
    """Return how often an interval holds the true difference: with the rows' luck, and without."""
    random, skills = np.random.default_rng([seeds, rows]), [0.6, 0.5]
    truth = luck.accuracy(skills[0]) - luck.accuracy(skills[1])
    held = []
    for _ in range(studies // _STUDIES_AT_ONCE):
        answers = np.stack(
            [luck.answers(random, skills, seeds, rows) for _ in range(_STUDIES_AT_ONCE)]
        )
        held.append([((t.low < truth) & (truth < t.high)).mean() for t in _intervals(answers)])
    both, alone = np.mean(held, axis=0)
    return both, alone


def _intervals(answers: np.ndarray) -> list[pd.DataFrame]:
    """Estimate the first arm minus the second in each study, with the rows' luck and without."""
    study, arm, seed, task = (index.ravel() for index in np.indices(answers.shape[:-1]))
    lines, ids = answers.reshape(len(study), -1), np.arange(answers.shape[-1])
    cells = pd.DataFrame({"study": study, "seed": seed, "eval_task": task, "eval_id": ""})
    cells = cells.assign(stage_id=cells.index, weight=(1 - 2 * arm) / len(TASKS))
    scores = {(cell, ""): (ids, line) for cell, line in enumerate(lines)}
    gaps = cells.assign(gap=100 * cells.weight * lines.mean(axis=1))
    gaps = gaps.groupby(["study", "seed"], as_index=False).gap.sum()
    lucks = (lambda pairs: row_luck(pairs.merge(cells), lambda _: scores)), None
    return [estimates(gaps, ["study"], "gap", luck=luck) for luck in lucks]


class _Simulated(Results):
    """The runs of a store, with other answers."""

    def __init__(self, like: Results, answers: np.ndarray) -> None:
        scores = like.scores.sort_values(["run_id", "eval_id"])
        lines, ids = answers.reshape(len(scores), -1), np.arange(answers.shape[-1])
        scores = scores.assign(accuracy=100 * lines.mean(axis=1, dtype=float))
        tables = like.runs, like.stages, scores, like.watched
        super().__init__(like.files, *tables, [], like.margin, {}, frozenset())
        cells = scores[CELL].itertuples(index=False, name=None)
        self._answers = {cell: (ids, line) for cell, line in zip(cells, lines, strict=True)}

    def row_scores(self, scores: pd.DataFrame) -> RowScores:
        return self._answers


def false_advice(luck: Luck, arms: int, seeds: int, rows: int, studies: int) -> float:
    """Return how often the advice calls one of some equal arms better than another."""
    random = np.random.default_rng([arms, seeds, rows])
    with tempfile.TemporaryDirectory() as folder:
        like = _ablation(folder, arms, seeds)
    runs = like.runs.assign(arm=like.runs.label)
    wrong = 0
    for _ in range(studies):
        results = _Simulated(like, luck.answers(random, [0.5] * arms, seeds, rows))
        wrong += bool(advise(results, runs, sorted(set(runs.arm))).rivals(beaten=True))
    return wrong / studies


def _ablation(folder: str, arms: int, seeds: int) -> Results:
    """Write the tables of an ablation whose run ids sort by arm, and then by seed."""
    tables: dict[str, list[dict[str, object]]] = {"stages": [], "scores": [], "runs": []}
    for arm, seed in product(range(arms), range(seeds)):
        run_id = f"{arm:03}-{seed:03}"
        place = {"run_id": run_id, "stage_id": run_id, "position": len(TASKS)}
        tables["stages"].append(place | {"task": TASKS[-1]})
        tables["scores"] += [
            place | {"eval_task": task, "eval_id": str(number), "split": "validation"}
            for number, task in enumerate(TASKS)
        ]
        tables["runs"].append(
            {"run_id": run_id, "study": "equal", "role": "ablation", "label": f"arm {arm}"}
            | {"method": "olora", "model": "none", "data_source": "generated", "plugins": []}
            | {"task_order": ",".join(TASKS), "tasks": TASKS, "positions": len(TASKS)}
            | {"seed": seed, "status": "complete", "ended_at": datetime.now(UTC)}
        )
    for table, own in tables.items():
        write_part(Files(folder), table, "equal", from_rows(table, own))
    return load(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="for each interval")
    parser.add_argument("--advised", type=int, default=200, help="studies for each advice")
    parser.add_argument("--arms", type=int, default=4)
    arguments = parser.parse_args()
    for seeds, rows in product(SEEDS, ROWS):
        print(f"{seeds} seeds, {rows} rows a task")
        for name, luck in LUCKS.items():
            both, alone = coverage(luck, seeds, rows, arguments.studies)
            print(f"  luck of {name}: covered {both:.1%}, and {alone:.1%} by seeds alone")
        wrong = false_advice(LUCKS["both"], arguments.arms, seeds, rows, arguments.advised)
        print(f"  one of {arguments.arms} equal arms called better: {wrong:.1%}", flush=True)


if __name__ == "__main__":
    main()
