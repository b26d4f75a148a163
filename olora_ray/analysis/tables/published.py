"""What the O-LoRA paper (Wang et al. 2023, arXiv 2310.14152) reports, and when it applies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from olora_ray.analysis.settings import PER_TASK, WHOLE_RUN
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.methods import METHODS, own_optimizer
from olora_ray.runs.schedules import published as published_schedule
from olora_ray.settings.declarations import BUILT_IN, StageSettings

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
"""T5-large on the test split, with one figure for each of `COLUMNS`."""

_MODEL_NAMES = ("google-t5/t5-large", "t5-large")
_SETTINGS = {
    **{
        name: getattr(StageSettings, name, BUILT_IN[name].default)
        for name in (*WHOLE_RUN, *PER_TASK)
        if name not in ("method", "model", "watch_rows")
    },
    **{"validation_rows": 0, "truncation": "tail", "precision": "bf16"},
    **{"data_source": "benchmark", "init_adapter": None},
}
"""How the authors trained: with our defaults, but for the values that are written here."""


def comparable(scored: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows of `Results.metrics` that had the paper's model, all its rows and its prompts.

    Imported logs record none of this, and are taken to be the authors' own runs.
    """
    as_published = (
        scored.model.isin(_MODEL_NAMES)
        & scored.init_adapter.isna()
        & scored.after_run.isna()
        & scored.prelude.isna()
        & (scored.data_source == "benchmark")
        & scored.train_rows.isna()
        & (scored.validation_rows == 0)
        & scored.test_rows.isna()
        & (scored.max_source_tokens == _SETTINGS["max_source_tokens"])
        & scored.name_dataset.eq(True)
        & scored.own_setup
    )
    return (
        (as_published | (scored.role == "imported"))
        & (scored.split == "test")
        & scored.task_order.isin(list(map(str, ORDERS)))
    )


def departures(runs: pd.DataFrame) -> "pd.Series[str]":
    """Name what each run did differently from the paper, as in "rank=4, truncation=passage"."""
    texts = [", ".join(_departures(run)) for run in runs.to_dict("records")]
    return pd.Series(texts, runs.index, "str")


def _departures(run: dict[Any, Any]) -> Iterator[str]:
    if run["role"] == "imported":
        return
    if run["model"] not in _MODEL_NAMES:
        yield f"model={run['model']}"
    in_paper = _SETTINGS | {"optimizer": own_optimizer(run["method"])}
    if method := METHODS.get(run["method"]):
        in_paper |= method.defaults
        if method.published_schedules:
            in_paper |= published_schedule(Order.of(list(run["tasks"])))
    for name, expected in in_paper.items():
        values = _listed(run.get(name))
        # A setting is null where it is unset, or where the method does not have it.
        if all(map(pd.isna, values)):
            continue
        wanted = _listed(expected)
        if name not in PER_TASK:
            if sorted(values) != sorted(wanted):
                yield f"{name}={'+'.join(map(_text, values))}"
        elif len(set(values)) == 1:
            if set(values) != set(wanted):
                yield f"{name}={_text(values[0])}"
        elif values != wanted:
            yield f"own {name} for each task"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, np.ndarray | list | tuple) else [value]


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)
