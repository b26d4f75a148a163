"""Runs that differ in the value of one setting, and the trend along those values."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from olora_ray.analysis.results import Results, equal_rows
from olora_ray.analysis.stats.pairing import DIFFERENCE
from olora_ray.analysis.tables.names import setting_name
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.domain.labels import Label
from olora_ray.methods import forms
from olora_ray.store.tables import PER_TASK_COLUMNS

TREND = "trend"
"""The `role` of a contrast along a sweep."""
TRAINED = "runs of train"
"""Stands for their studies, since each call of `train` is one of its own."""

_SWEPT = (
    *("lambda1", "lambda2", "rank", "energy", "subspace_rank", "learning_rate", "epochs"),
    *("batch_size", "dropout", "lora_dropout"),
)
_FORM = ["constraint", "penalty", "factor", "subspace_rank"]
_POINT = [
    *("setup", "study", "setting", "sweep", "value", "run_id", "role", "label", "split"),
    *("task_order", "first_task", "seed", *METRICS),
]


@lru_cache(maxsize=4)
def sweeps(results: Results) -> pd.DataFrame:
    """A row for each run and split of each sweep, with the `value` of its `setting`.

    A sweep is three or more runs of a study, or two of `train`, that give a setting one value for
    all tasks and are alike in all else. `sweep` names it, with its constraint if that is not
    O-LoRA's.
    """
    scored = results.metrics[results.metrics.whole & results.metrics.own_setup]
    is_fixed = scored.purpose.isin([Label.CONSTANT, Label.SWEEP])
    scored = scored[scored.role.isin(["ablation", "train"]) | is_fixed]
    scored = scored.assign(
        study=scored.study.mask(scored.role == "train", TRAINED),
        first_task=[tasks[0] for tasks in scored.tasks],
    )
    found = [points for setting in _SWEPT for points in _along(setting, scored)]
    if not found:
        return pd.DataFrame(columns=_POINT)
    points = pd.concat(found, ignore_index=True)
    points["number"] = points.groupby(["alike", "kind"]).ngroup()
    number = points.groupby(["setup", "study", "sweep"]).number.rank(method="dense").astype(int)
    names = points.sweep + (" #" + number.astype("str")).where(number > 1, "")
    return points.assign(sweep=names)[_POINT]


def trend_pairs(results: Results) -> pd.DataFrame:
    """For each order and seed that has all values: the change along a straight line through them.

    The values are spaced evenly, as a sweep over decades means them to be.
    """
    rows = []
    keys = ["setup", "study", "sweep", "split"]
    for (setup, study, sweep, split), points in sweeps(results).groupby(keys, sort=False):
        values = np.unique(points.value)
        places = np.linspace(-0.5, 0.5, len(values))
        about = setup, study, TREND, sweep, f"{values[0]:g} to {values[-1]:g}", split
        for unit, own in points.groupby(["task_order", "first_task", "seed"]):
            if len(own) == len(values):
                scores = own.sort_values("value")[list(METRICS)].to_numpy(dtype=float)
                changes = zip(METRICS, places @ scores / (places @ places), strict=True)
                rows += [(*about, metric, *unit, change, False) for metric, change in changes]
    return pd.DataFrame(rows, columns=DIFFERENCE).dropna(subset="difference")


def _along(setting: str, scored: pd.DataFrame) -> Iterator[pd.DataFrame]:
    values = scored[setting].map(_constant).astype(float)
    if values.nunique() < 2:
        return
    runs = scored.assign(value=values, setting=setting).dropna(subset="value")
    form = _FORM if setting == "lambda1" else []
    # Alpha follows the rank, or stays: either way the sweep is about rank.
    varied = [setting, *form, *["alpha"] * (setting == "rank")]
    others = [name for name in PER_TASK_COLUMNS if name not in varied]
    runs = runs.assign(alike=equal_rows(runs[others].map(_short).assign(context=runs.context)))
    for (_, study, _), group in runs.groupby(["setup", "study", "alike"], sort=False):
        # At λ1 = 0 the form of the penalty is nothing, so that run starts the sweep of each.
        is_free = (group.value == 0) & bool(form)
        kinds = pd.Series(equal_rows(group[[*form, "context"]].map(_short)), group.index)
        for kind in kinds[~is_free].unique():
            points = group[is_free | (kinds == kind)]
            points = points.drop_duplicates(["split", "task_order", "seed", "value"], keep="last")
            if points.value.nunique() >= (2 if study == TRAINED else 3):
                strongest = points.form.iloc[points.value.argmax()]
                method = "" if points.method.iloc[0] == "olora" else points.method.iloc[0]
                under = method if strongest in ("", "olora", forms.UNCONSTRAINED) else strongest
                name = setting_name(setting) + f" ({under})" * bool(under)
                yield points.assign(sweep=name, kind=kind)


def _constant(values: np.ndarray | None) -> float | None:
    return None if values is None or len(set(values)) > 1 else float(values[0])


def _short(values: object) -> str:
    """Equal for a setting that is the same constant on orders of any length."""
    listed = list(map(repr, values.tolist())) if isinstance(values, np.ndarray) else [repr(values)]
    return listed[0] if len(set(listed)) == 1 else ",".join(listed)
