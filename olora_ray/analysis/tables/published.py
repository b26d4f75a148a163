"""What the O-LoRA paper (Wang et al. 2023, arXiv 2310.14152) reports, and when it applies."""

import pandas as pd

from olora_ray.data.benchmarks.olora import ORDERS

BLOCKS = {"mean 1–3": ["1", "2", "3"], "mean 4–6": ["4", "5", "6"]}
"""The paper averages the short orders and the long ones apart."""

COLUMNS = [name for mean, orders in BLOCKS.items() for name in (*orders, mean)]

AVERAGE_ACCURACY = {
    "SeqFT": (18.9, 24.9, 41.7, 28.5, 7.4, 7.4, 7.5, 7.4),
    "SeqLoRA": (44.6, 32.7, 53.7, 43.7, 2.3, 0.6, 1.9, 1.6),
    "IncLoRA": (66.0, 64.9, 68.3, 66.4, 63.3, 58.5, 61.7, 61.2),
    "Replay": (55.2, 56.9, 61.3, 57.8, 55.0, 54.6, 53.1, 54.2),
    "EWC": (48.7, 47.7, 54.5, 50.3, 45.3, 44.5, 45.6, 45.1),
    "LwF": (54.4, 53.1, 49.6, 52.3, 50.1, 43.1, 47.4, 46.9),
    "L2P": (60.3, 61.7, 61.1, 60.7, 57.5, 53.8, 56.9, 56.1),
    "LFPT5": (67.6, 72.6, 77.9, 72.7, 70.4, 68.2, 69.1, 69.2),
    "O-LoRA": (75.4, 75.7, 76.3, 75.8, 72.3, 64.8, 71.6, 69.6),
    "ProgPrompt": (75.2, 75.0, 75.1, 75.1, 78.0, 77.7, 77.9, 77.9),
    "PerTaskFT": (70.0, 70.0, 70.0, 70.0, 78.1, 78.1, 78.1, 78.1),
    "MTL": (80.0, 80.0, 80.0, 80.0, 76.5, 76.5, 76.5, 76.5),
}
"""T5-large on the test split, in the order of `COLUMNS`."""


def comparable(scored: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `Results.metrics` may stand beside the published figures."""
    as_published = (
        scored.model.isin(["google-t5/t5-large", "t5-large"])
        & scored.init_adapter.isna()
        & scored.prelude.isna()
        & (scored.data_source == "benchmark")
        & scored.train_rows.isna()
        & scored.test_rows.isna()
        & (scored.max_source_tokens == 512)
        & scored.name_dataset.eq(True)
        & scored.own_setup
    )
    return (
        (as_published | (scored.role == "imported"))
        & (scored.split == "test")
        & scored.task_order.isin(list(map(str, ORDERS)))
    )
