"""The best run of a `train` study on each order, over all its calls."""

from collections.abc import Collection

import pandas as pd

from olora_ray.analysis.results import Results


def best_runs(results: Results, current: Collection[str]) -> dict[str, str]:
    """Choose by validation accuracy, and then by the lowest seed. Never by test.

    Args:
        results: those of one study.
        current: ids of runs that say which model, rows and code count on their order. Runs on
            others do not compete with them. An order without one goes by its latest run.
    """
    runs = results.runs[results.runs.whole]
    on_validation = results.metrics[results.metrics.split == "validation"].set_index("run_id")
    accuracy = runs.run_id.map(on_validation.average_accuracy).astype(float).round(9)
    runs = runs.assign(accuracy=accuracy, is_current=runs.run_id.isin(current))
    return {str(order): _best_of(own) for order, own in runs.groupby("task_order", sort=False)}


def _best_of(runs: pd.DataFrame) -> str:
    setup = runs.sort_values("is_current", kind="stable").setup.iloc[-1]
    ranked = runs[runs.setup == setup].sort_values(["accuracy", "seed"], ascending=[False, True])
    return str(ranked.run_id.iloc[0])
