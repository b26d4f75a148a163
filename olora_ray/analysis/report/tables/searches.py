"""Tables of what a study cost, and of how its winners did on other orders."""

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import rounded, text_table, with_spread, words
from olora_ray.analysis.report.registry import SEARCH, table
from olora_ray.analysis.tables.searches import compute, transfer


@table(
    "transfer",
    transfer,
    title="Transfer across orders",
    caption="Mean ± standard deviation over seeds.",
    section=SEARCH,
    place=3,
    folded=True,
)
def _transfer(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.rename(columns={"task_order": "replayed_on"})
    texts = ["study", "found_on", "replayed_on", "split", "seeds"]
    return text_table(rows, texts, {"average accuracy": with_spread(rows, "average_accuracy")})


@table(
    "compute",
    compute,
    title="Compute",
    caption="Saved is what the reused stages would have cost if every run had started afresh.",
    section=SEARCH,
    place=5,
)
def _compute(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    return text_table(
        rows, ["study"], {words(name): rounded(rows[name], ",.0f") for name in rows.columns[2:]}
    )
