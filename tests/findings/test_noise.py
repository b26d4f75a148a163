"""The simulation that judges the strategies is as noisy as t5-small was."""

from pathlib import Path

import numpy as np

from benchmarks.simulation import LUCK, FlatStream, Simulation
from olora_ray import analysis
from olora_ray.search.noise import USUAL_POINTS
from olora_ray.search.problem import run_all

ROOT = Path(__file__).parents[2]


def measured():
    """By constraint: how far a task just after it is learned, and a run, vary between seeds."""
    results = analysis.load(ROOT / "findings/orders")
    runs = results.runs.query("label in ['base', 'olora', 'kfac']")
    cells = results.cells.query("split == 'test'").merge(runs[["run_id", "label", "task_order"]])
    learned = cells[cells.eval_task == cells.task].groupby(["label", "task_order", "task"])
    final = cells[cells.position == 15].groupby(["label", "task_order", "run_id"]).accuracy.mean()
    variances = learned.accuracy.var(), final.groupby(["label", "task_order"]).var()
    return [np.sqrt(own.groupby("label").mean()) for own in variances]


def simulated():
    stream = FlatStream(0)
    stream.ceiling[:] = 60
    problem = stream.problem(1)
    [runs] = run_all(Simulation(stream), [problem.runs(problem.space.base, "", seeds=range(60))])
    tasks = list(enumerate(stream.order.tasks, start=1))
    learned = [[run.answers("validation", p)[task].accuracy for p, task in tasks] for run in runs]
    final = [run.accuracy("validation") for run in runs]
    return np.var(learned, axis=0, ddof=1).mean() ** 0.5, np.std(final, ddof=1)


def test_the_simulated_noise_lies_within_the_measured_and_the_page_has_both():
    assert LUCK == USUAL_POINTS
    page = (ROOT / "docs/results/search.md").read_text()
    for real, made in zip(measured(), simulated(), strict=True):
        assert real.min() - 0.1 < made < real.max()
        assert (
            f"| {real['base']:.1f} | {real['olora']:.1f} | {real['kfac']:.1f} | {made:.1f} |"
            in page
        )
