"""Tables of what raising a setting did, from twins and siblings."""

from functools import partial

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import BY_CHANCE, interval_columns, rounded, text_table
from olora_ray.analysis.report.registry import RESULTS, table
from olora_ray.analysis.tables.effects import STUDIED, paired_effects


@table(
    "effects",
    paired_effects,
    title="What raising a setting did",
    caption="Points of accuracy under the higher value minus the lower. Siblings show one "
    "task's effect, twins the effect accumulated along the stream.",
    section=RESULTS,
    place=10,
    on_page=False,
)
def _effects(rows: pd.DataFrame, _: Chapter, by: tuple[str, ...] = ()) -> pd.DataFrame:
    rows = rows.assign(setting=rows.setting.map(STUDIED))
    rows = rows.sort_values(["setting", "form", "source", "split", *by], kind="stable")
    raised = {"from": rounded(rows.lower_value, ".3g"), "to": rounded(rows.higher_value, ".3g")}
    counts = {name: rounded(rows[name], ",d") for name in ("pairs", "orders")}
    numbers = interval_columns(rows, "effect") | raised | counts
    return text_table(rows, ["setting", "form", "source", "split", *by, "outcome"], numbers)


@table(
    "effects_by_position",
    partial(paired_effects, by="position"),
    title="Effects by position",
    caption=BY_CHANCE,
    section=RESULTS,
    place=11,
    on_page=False,
    in_terminal=False,
)
def _effects_by_position(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    return _effects(rows, chapter, by=("position",))


@table(
    "effects_by_task",
    partial(paired_effects, by="task"),
    title="Effects by task",
    caption=BY_CHANCE,
    section=RESULTS,
    place=12,
    on_page=False,
    in_terminal=False,
)
def _effects_by_task(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    return _effects(rows, chapter, by=("task",))
