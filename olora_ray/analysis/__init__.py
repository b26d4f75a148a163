"""Answers from the Parquet tables alone, with neither torch nor Ray.

`load` reads a results location. The other functions take what it returns, and give data frames:

    results = load("~/olora_results")
    paired_effects(results, by="task")
"""

from olora_ray.analysis.loading import load
from olora_ray.analysis.results import Results, run_metrics
from olora_ray.analysis.tables.arms import compare
from olora_ray.analysis.tables.contrasts import comparisons, main_effects, trends
from olora_ray.analysis.tables.correlations import importances, interference, predictors
from olora_ray.analysis.tables.diagnostics import hidden_drift, loss_changes
from olora_ray.analysis.tables.effects import paired_effects
from olora_ray.analysis.tables.modules import additions, curriculum, internals
from olora_ray.analysis.tables.summaries import compute, paper_table, summary, transfer
from olora_ray.analysis.tables.sweeps import sweeps
from olora_ray.analysis.tables.watching import evaluated, watched

__all__ = [
    "Results",
    "additions",
    "compare",
    "comparisons",
    "compute",
    "curriculum",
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
