"""Whole runs compared with their twin of the same order and seed."""

import numpy as np
import pandas as pd

from olora_ray.analysis.intervals import over_seeds
from olora_ray.analysis.labels import by_value
from olora_ray.analysis.metrics import METRICS, matrix_metrics
from olora_ray.analysis.results import Results

ALL_ORDERS = "all"

CONFIRMATIONS = [
    ("winner", "best constant"),
    ("winner", "best O-LoRA constant"),
    ("winner", "published"),
    ("winner", "unconstrained"),
    ("best constant", "best O-LoRA constant"),
    ("best constant", "unconstrained"),
    ("best O-LoRA constant", "unconstrained"),
    ("published", "unconstrained"),
]

_RUN = ["setup", "study", "role", "task_order", "seed", "split"]
_COMPARISON = ["setup", "study", "role", "label", "against", "split", "metric"]


def comparisons(results: Results) -> pd.DataFrame:
    """Differences in each metric, `label` minus `against`, with paired t-intervals over seeds.

    It covers a search's confirmation runs and an ablation's variants. Where a study has several
    orders, `task_order` "all" is their mean, on the seeds that have finished every one. A
    variant that ends early is compared with its twin as both stood at that position.
    `constraint` and `against_constraint` name what each side trained under.
    """
    scored = results.metrics[results.metrics.status == "complete"]
    pairs = pd.concat([_confirmed(scored), _variants(results, scored)]).dropna(subset="difference")
    pairs = pairs.drop_duplicates([*_COMPARISON, "task_order", "seed"], keep="last")

    orders = pairs.groupby(_COMPARISON).task_order.transform("nunique").to_numpy()
    finished = pairs.groupby([*_COMPARISON, "seed"], dropna=False).task_order.transform("nunique")
    pooled = pairs[(orders > 1) & (finished.to_numpy() == orders)].assign(task_order=ALL_ORDERS)
    rows = over_seeds(pd.concat([pairs, pooled]), [*_COMPARISON, "task_order"], "difference")
    names = scored.groupby(["study", "role", "label"]).form.agg(lambda own: ", ".join(own.unique()))
    for column, label in {"constraint": "label", "against_constraint": "against"}.items():
        rows = rows.join(names.rename(column), on=["study", "role", label])
    rows = rows.sort_values("label", key=by_value, kind="stable")
    return rows.sort_values(["setup", "study", "role"], kind="stable", ignore_index=True)


def _confirmed(scored: pd.DataFrame) -> pd.DataFrame:
    values = scored[scored.role == "confirmation"].melt(
        [*_RUN, "label"], list(METRICS), var_name="metric"
    )
    references = values.rename(columns={"label": "against", "value": "reference"})
    planned = pd.DataFrame(CONFIRMATIONS, columns=["label", "against"], dtype="str")
    pairs = values.merge(planned).merge(references)
    return pairs.assign(difference=pairs.value - pairs.reference)


def _variants(results: Results, scored: pd.DataFrame) -> pd.DataFrame:
    def until(run_id: str, split: str, position: int) -> np.ndarray:
        matrix = results.matrices[run_id, split][: position + 1, :position]
        return np.array(list(matrix_metrics(matrix[1:], matrix[0]).values()))

    twins = scored[["run_id", "split", "label"]].set_axis(["twin_id", "split", "against"], axis=1)
    pairs = scored[(scored.role == "ablation") & (scored.run_id != scored.twin_id)].merge(twins)
    differences = [
        until(run.run_id, run.split, run.positions) - until(run.twin_id, run.split, run.positions)
        for run in pairs.itertuples()
    ]
    pairs[list(METRICS)] = np.reshape(differences, (-1, len(METRICS)))
    keys = [*_RUN, "label", "against"]
    return pairs.melt(keys, list(METRICS), var_name="metric", value_name="difference")
