"""Correlations with forgetting. Nothing here is a controlled comparison."""

import math
from functools import partial

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.stats.intervals import over_seeds
from olora_ray.analysis.stats.row_luck import row_luck
from olora_ray.analysis.tables.effects import STUDIED
from olora_ray.domain.accuracy_matrix import HEADLINE_METRICS

PREDICTORS = {"overlap": "subspace overlap", "update_norm": "update size", "forecast": "forecast"}

# Any three points correlate strongly with something.
_FEWEST_POINTS = 4
_MARGIN = 0.1
"""A rank correlation that is too weak to matter."""


def interference(results: Results) -> pd.DataFrame:
    """Return which task hurts which: the change on `old_task` while `task` was learned.

    It is a mean over every stored stage of that task, whatever its settings.
    """
    changes = task_changes(results)
    changes = changes.assign(old_task=changes.eval_task)
    keys, luck = ["setup", "split", "task", "old_task"], partial(_luck_of_changes, results)
    return over_seeds(changes, keys, "change", results.margin, luck=luck)


def _luck_of_changes(results: Results, changes: pd.DataFrame) -> pd.DataFrame:
    """Measure the luck of the rows in `task_changes`. With `results` it is a `RowLuck`."""
    before = changes.assign(stage_id=changes.stage_before, weight=-changes.share)
    return row_luck(pd.concat([changes.assign(weight=changes.share), before]), results.row_scores)


def stage_drops(results: Results) -> pd.DataFrame:
    """Return the mean accuracy that each stage cost the old tasks, beside its predictors."""
    keys = ["setup", "split", "seed", "stage_id"]
    drops = -task_changes(results).groupby(keys, dropna=False).change.mean().rename("drop")
    # Of the runs that share a stage, only some may have asked for its forecast.
    stages = results.stages.sort_values("forecast", kind="stable").drop_duplicates("stage_id")
    return drops.reset_index().merge(stages[["stage_id", "position", "task", *PREDICTORS]])


def predictors(results: Results) -> pd.DataFrame:
    """Correlate the ranks of a stage's overlap, size and forecast with the accuracy it cost.

    Overlap grows with position whatever happens to accuracy, so `among` "same task" ranks only
    stages of one task and position against each other. Each seed gives one correlation, and
    the interval covers seeds alone.
    """
    found = _correlations(stage_drops(results))
    return over_seeds(found, ["setup", "split", "predictor", "among"], "correlation", _MARGIN, 1)


def forecast_lead(results: Results) -> pd.DataFrame:
    """Return the forecast's correlation minus each other predictor's, on the same stages."""
    found = _correlations(stage_drops(results).dropna(subset="forecast"))
    keys = ["setup", "split", "among"]
    own = found.loc[found.predictor == "forecast", [*keys, "seed", "correlation"]]
    others = found[found.predictor != "forecast"].rename(columns={"predictor": "against"})
    pairs = others.merge(own, on=[*keys, "seed"], suffixes=("", "_of_forecast"))
    pairs = pairs.assign(lead=pairs.correlation_of_forecast - pairs.correlation)
    return over_seeds(pairs, [*keys, "against"], "lead", _MARGIN, 2)


def _correlations(drops: pd.DataFrame) -> pd.DataFrame:
    """Return each predictor's rank correlation with the drop, for each seed."""
    keys = ["setup", "split", "seed"]
    found = []
    for predictor in PREDICTORS:
        rows = drops.dropna(subset=predictor)
        for among, within in {"all stages": [], "same task": ["position", "task"]}.items():
            groups = rows.groupby([*keys, *within], dropna=False)
            size = groups.stage_id.transform("size")
            ranks = groups[[predictor, "drop"]].rank().sub((size + 1) / 2, axis=0).div(size, axis=0)
            x, y = ranks[predictor], ranks["drop"]
            terms = rows[keys].assign(xy=x * y, xx=x * x, yy=y * y, free=1 - 1 / size)
            sums = terms.groupby(keys, dropna=False, as_index=False).sum()
            # `free` sums to the number of stages less one for each group that they are ranked in.
            sums = sums[(sums.free > _FEWEST_POINTS - 1.5) & (sums.xx * sums.yy > 0)]
            correlation = sums.xy / (sums.xx * sums.yy) ** 0.5
            found.append(sums.assign(predictor=predictor, among=among, correlation=correlation))
    return pd.concat(found)


def importances(results: Results) -> pd.DataFrame:
    """Correlate the ranks of a setting's mean over the tasks with each metric, over trials.

    A sampler moves several settings at once and favours what did well, so these are hints.
    """
    scored = results.metrics
    trials = scored[scored.searched & (scored.split == "validation")]
    trials = trials.drop_duplicates(["study", "recipe", "seed"]).drop(columns=list(STUDIED))
    stages = results.stages.assign(lambda1=results.stages.strength)
    trials = trials.merge(stages.groupby("run_id", as_index=False)[list(STUDIED)].mean())
    keys = ["setup", "study", "task_order"]
    rows = []
    for key, group in trials[trials.status == "complete"].groupby(keys):
        matrix = group[[*STUDIED, *HEADLINE_METRICS]].corr("spearman", min_periods=_FEWEST_POINTS)
        for setting in STUDIED:
            values = matrix.loc[setting, HEADLINE_METRICS]
            if not all(map(math.isnan, values)):
                rows.append((*key, setting, len(group), *values))
    return pd.DataFrame(rows, columns=[*keys, "setting", "trials", *HEADLINE_METRICS])


def task_changes(results: Results) -> pd.DataFrame:
    """Return each old task's change in accuracy across each stage. A reused stage counts once."""
    cells = results.cells
    keys = ["run_id", "position", "split", "eval_task"]
    before = cells[keys].assign(
        position=cells.position + 1, before=cells.accuracy, stage_before=cells.stage_id
    )
    after = cells[cells.eval_task != cells.task]
    own = results.runs.loc[results.runs.own_setup, ["run_id", "setup", "seed"]]
    own["first_task"] = results.runs.tasks.str[0] if len(own) else ""
    changes = after.merge(before, on=keys).merge(own, on="run_id")
    changes = changes.drop_duplicates(["setup", "stage_id", "split", "eval_task"])
    return changes.assign(change=changes.accuracy - changes.before)
