"""Pair whole runs of the same order and seed, and take the differences of their metrics."""

import numpy as np
import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.stats.hardware import is_mixed, same_hardware_first
from olora_ray.analysis.stats.metric_cells import metric_cells
from olora_ray.analysis.stats.row_luck import row_luck
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.domain.labels import CONTENDERS, REPLACED, TRANSFERRED, Label

CONFIRMATIONS = [
    (Label.WINNER, Label.UNCONSTRAINED),
    (Label.WINNER, Label.BEST_CONSTANT),
    (Label.WINNER, Label.BEST_OLORA_CONSTANT),
    (Label.WINNER, Label.PUBLISHED),
    (Label.BEST_CONSTANT, Label.BEST_OLORA_CONSTANT),
    (Label.BEST_CONSTANT, Label.UNCONSTRAINED),
    (Label.BEST_OLORA_CONSTANT, Label.UNCONSTRAINED),
    (Label.PUBLISHED, Label.UNCONSTRAINED),
]
"""The labels that a search's confirmation compares, as (label, against)."""
CONTRAST = ["setup", "study", "role", "label", "against", "split", "metric"]
"""The columns that tell one contrast from another."""
DIFFERENCE = [
    *(*CONTRAST, "task_order", "first_task", "seed", "difference", "same", "mixed_hardware"),
    *("run_ids", "factors", "positions"),
]
"""The columns of a table of paired differences. A difference is the sum of its `factors` times the
metric of its `run_ids`, as those runs stood after so many `positions`."""


def study_pairs(results: Results) -> pd.DataFrame:
    """Return a row for each metric of each pair that a confirmation or an ablation has made."""
    scored = results.metrics[results.metrics.status == "complete"]
    pairs = pd.concat(
        [_confirmation_pairs(scored), _pairs_across_orders(scored), _variant_pairs(scored)]
    )
    found = differences(results, pairs)
    return same_hardware_first(found, [*CONTRAST, "task_order", "seed"])


def arm_pairs(results: Results, runs: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Pair any rows of `Results.metrics` with `others` of the same order, seed and split.

    Their labels become `label` and `against`.
    """
    found = differences(results, runs.merge(as_reference(others, ["task_order", "seed", "split"])))
    return same_hardware_first(found, ["label", "against", "split", "metric", "task_order", "seed"])


def luck_of_pairs(results: Results, pairs: pd.DataFrame) -> pd.DataFrame:
    """Measure the luck of the rows in paired differences. With `results` it is a `RowLuck`."""
    columns = ["estimate", "unit", "share", "split", "positions", "metric", "run_ids", "factors"]
    sides = pairs[columns].explode(["run_ids", "factors"]).rename(columns={"run_ids": "run_id"})
    sides = sides.astype({"run_id": "str", "factors": float, "positions": int})
    terms = sides.merge(metric_cells(results, sides))
    terms["weight"] *= terms.factors * terms.share
    return row_luck(terms, results.row_scores)


def differences(results: Results, pairs: pd.DataFrame) -> pd.DataFrame:
    """Subtract from each run's metrics those of its `reference`, at the run's last position.

    Args:
        pairs: rows of `Results.metrics`, with a run id as `reference` and its name as `against`.
    """
    last = results.stages.drop_duplicates("run_id", keep="last").set_index("run_id").stage_id

    def until(run_id: str, split: str, position: int) -> np.ndarray:
        return np.array(list(results.until(run_id, split, position).metrics().values()))

    gaps = [
        until(run.run_id, run.split, run.positions) - until(run.reference, run.split, run.positions)
        for run in pairs.itertuples()
    ]
    sides = list(zip(pairs.run_id, pairs.reference, strict=True))
    pairs = pairs.reset_index(drop=True).assign(
        run_ids=pd.Series(sides, dtype=object),
        factors=pd.Series([(1.0, -1.0)] * len(sides), dtype=object),
        mixed_hardware=np.array(is_mixed(results, sides), bool),
        first_task=[tasks[0] for tasks in pairs.tasks],
        same=pairs.run_id.map(last).to_numpy() == pairs.reference.map(last).to_numpy(),
        **dict(zip(METRICS, np.reshape(gaps, (-1, len(METRICS))).T, strict=True)),
    )
    keys = [name for name in DIFFERENCE if name not in ("metric", "difference")]
    return pairs.melt(keys, list(METRICS), "metric", "difference").dropna(subset="difference")


def as_reference(runs: pd.DataFrame, shared: list[str]) -> pd.DataFrame:
    """Prepare runs as the second side of pairs, to be merged with the first on `shared`."""
    names = {"run_id": "reference", "label": "against"}
    return runs[[*shared, *names]].rename(columns=names)


def _confirmation_pairs(scored: pd.DataFrame) -> pd.DataFrame:
    runs = scored[scored.role == "confirmation"]
    wanted = pd.DataFrame(CONFIRMATIONS, columns=["label", "against"], dtype="str")
    shared = ["setup", "study", "task_order", "seed", "split"]
    return runs.merge(wanted).merge(as_reference(runs, shared))


def _pairs_across_orders(scored: pd.DataFrame) -> pd.DataFrame:
    """Pair the winner of a search for an order with the same settings in other orders."""
    runs = scored[(scored.role == "confirmation") & ~scored.searched]
    is_other = ~runs.label.isin(CONTENDERS) & ~runs.label.str.startswith((REPLACED, TRANSFERRED))
    others = as_reference(runs[is_other], ["setup", "study", "seed", "split"])
    return runs[runs.label == Label.WINNER].merge(others)


def _variant_pairs(scored: pd.DataFrame) -> pd.DataFrame:
    variants = scored[(scored.role == "ablation") & (scored.run_id != scored.twin_id)]
    return variants.assign(reference=variants.twin_id).merge(as_reference(scored, ["split"]))
