"""Tables of the modular and memory-based methods."""

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import rounded, text_table, words
from olora_ray.analysis.report.registry import MODULES, table
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.tables.modules import additions, curriculum, internals
from olora_ray.analysis.tables.names import by_value


@table(
    "additions",
    additions,
    title="What each method adds",
    caption="At the end of the stream.",
    section=MODULES,
    place=1,
    by_name=True,
    in_terminal=False,
)
def _additions(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.sort_values(["method", "schedule"], key=by_value, kind="stable")
    numbers = {words(n): rounded(rows[n], ",.0f") for n in ("added_parameters", "stored_rows")}
    return text_table(rows, ["schedule", "task_order"], numbers, ["method"])


@table(
    "internals",
    internals,
    title="Routing and retrieval",
    caption="At the end of the stream, as means over tasks and seeds.",
    section=MODULES,
    place=2,
    by_name=True,
    in_terminal=False,
)
def _internals(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows[rows.part.isna()], ["method", "schedule", "task_order"])
    keys = ["task_order", "method", "schedule", "split", "measure"]
    rows = rows.groupby(keys, as_index=False).value.mean().sort_values(keys, key=by_value)
    names = ["schedule", "measure", "task_order", "split"]
    return text_table(rows, names, {"%": rounded(rows.value)}, ["method"])


@table(
    "curriculum",
    curriculum,
    title="Every attempt of the curriculum",
    caption="Accuracy is on validation.",
    section=MODULES,
    place=9,
    on_page=False,
    is_linked=True,
    in_terminal=False,
)
def _curriculum(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    names = ("progress", "novelty", "accuracy", "needed")
    numbers = {name: rounded(rows[name]) for name in names} | {"result": list(rows.result)}
    return text_table(rows, ["step", "task", "study"], numbers, ["position"])
