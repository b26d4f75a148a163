"""Analyse the Parquet tables of a store, with neither torch nor Ray.

`load` reads a store. The other functions take what it returns, and give data frames:

    results = load("~/olora_results")
    paired_effects(results, by="task")

Inside this package, `report` imports `tables`, which imports `stats`, which imports the modules
at the top.
"""

from olora_ray.analysis.loading import load
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.arms import compare
from olora_ray.analysis.tables.contrasts import comparisons, main_effects, trends
from olora_ray.analysis.tables.correlations import importances, interference, predictors
from olora_ray.analysis.tables.diagnostics import hidden_drift, loss_changes
from olora_ray.analysis.tables.earlier import earlier_tasks
from olora_ray.analysis.tables.effects import paired_effects
from olora_ray.analysis.tables.modules import additions, curriculum, internals
from olora_ray.analysis.tables.paper import paper_table
from olora_ray.analysis.tables.searches import compute, transfer
from olora_ray.analysis.tables.summaries import run_metrics, summary
from olora_ray.analysis.tables.sweeps import sweeps
from olora_ray.analysis.tables.watching import evaluated, watched

__all__ = [
    "Results",
    "additions",
    "compare",
    "comparisons",
    "compute",
    "curriculum",
    "earlier_tasks",
    "evaluated",
    "hidden_drift",
    "importances",
    "interference",
    "internals",
    "load",
    "loss_changes",
    "main_effects",
    "paired_effects",
    "paper_table",
    "predictors",
    "run_metrics",
    "summary",
    "sweeps",
    "transfer",
    "trends",
    "watched",
]
