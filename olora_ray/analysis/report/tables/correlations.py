"""Tables of correlations with forgetting."""

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter, has_forecast
from olora_ray.analysis.report.columns import (
    BY_CHANCE,
    interval_columns,
    rounded,
    text_table,
    words,
)
from olora_ray.analysis.report.registry import CORRELATIONS, table
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.stats.intervals import HIGHER, LOWER
from olora_ray.analysis.tables.correlations import (
    PREDICTORS,
    forecast_lead,
    importances,
    interference,
    predictors,
)
from olora_ray.analysis.tables.effects import STUDIED
from olora_ray.domain.accuracy_matrix import HEADLINE_METRICS


@table(
    "interference",
    interference,
    title="Which task hurts which",
    caption="Change in an old task's accuracy while a task was learned, worst first. " + BY_CHANCE,
    section=CORRELATIONS,
    place=2,
    on_page=False,
    in_terminal=False,
)
def _interference(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows, ["task", "old_task"]).sort_values("change")
    return text_table(rows, ["task", "old_task"], interval_columns(rows, "change"), ["split"])


@table(
    "predictors",
    predictors,
    title="What predicts forgetting?",
    caption="Rank correlation with the old-task accuracy that a stage lost. Overlap grows with "
    "position anyway, so trust the rows that compare stages of the same task.",
    section=CORRELATIONS,
    place=4,
    on_page=has_forecast,
    in_terminal=False,
)
def _predictors(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    verdicts = {HIGHER: "goes with more loss", LOWER: "goes with less loss"}
    rows = rows.assign(
        predictor=rows.predictor.map(PREDICTORS), verdict=rows.verdict.replace(verdicts)
    )
    return text_table(
        rows, ["predictor", "among", "split"], interval_columns(rows, "correlation", "+z.2f")
    )


@table(
    "forecast_lead",
    forecast_lead,
    title="Does the forecast predict it better?",
    caption="The forecast's rank correlation minus the other's, on the stages that have a "
    "forecast.",
    section=CORRELATIONS,
    place=5,
    on_page=has_forecast,
    in_terminal=False,
)
def _forecast_lead(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    verdicts = {HIGHER: "the forecast is better", LOWER: "the forecast is worse"}
    rows = rows.assign(against=rows.against.map(PREDICTORS), verdict=rows.verdict.replace(verdicts))
    return text_table(rows, ["against", "among", "split"], interval_columns(rows, "lead", "+z.2f"))


@table(
    "importances",
    importances,
    title="Correlations over search trials",
    caption="Rank correlation of a setting's mean with each validation metric. The sampler "
    "moved several settings at once, so these are not effects.",
    section=CORRELATIONS,
    place=6,
    on_page=False,
    in_terminal=False,
)
def _importances(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(setting=rows.setting.map(STUDIED))
    numbers = {words(name): rounded(rows[name], "+z.2f") for name in HEADLINE_METRICS}
    return text_table(rows, ["setting", "study", "task_order"], numbers, ["trials"])
