"""Tables of what a study cost, and of how its winners did on other orders."""

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import rounded, text_table, with_spread, words
from olora_ray.analysis.report.registry import COST, EVIDENCE, frame, table
from olora_ray.analysis.tables.searches import compute, costs, transfer

frame("compute", compute)


@table(
    "transfer",
    transfer,
    title="Transfer across orders",
    caption="Mean ± standard deviation over seeds.",
    section=EVIDENCE,
    place=11,
)
def _transfer(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.rename(columns={"task_order": "replayed_on"})
    numbers = {"average accuracy": with_spread(rows, "average_accuracy")}
    return text_table(rows, ["found_on", "replayed_on", "study", "split"], numbers, ["seeds"])


@table(
    "costs",
    costs,
    title="Hours of training and scoring",
    caption="Summed over stages, so groups that ran side by side both count. Saved is what the "
    "reused stages would have cost if every run had started afresh.",
    section=COST,
    place=1,
)
def _costs(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    style = ",.2f" if rows.hours.max() >= 0.1 else ".4f"
    numbers = {words(name): rounded(rows[name], style) for name in ("hours", "hours_saved")}
    numbers |= {words(n): rounded(rows[n], ",d") for n in ("stages_trained", "stages_reused")}
    return text_table(rows, ["study", "part"], numbers, ["hardware"])
