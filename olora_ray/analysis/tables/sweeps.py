"""Runs that differ in the value of one setting, and the trend along those values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from olora_ray.analysis.frames import equal_rows
from olora_ray.analysis.results import Results, cached
from olora_ray.analysis.settings import DEFAULT_METHOD, NUMERIC, OF_CONSTRAINT, PER_TASK, tied_to
from olora_ray.analysis.stats.hardware import is_mixed
from olora_ray.analysis.stats.pairing import DIFFERENCE
from olora_ray.analysis.tables.names import setting_name
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.domain.labels import Label
from olora_ray.methods import forms

TREND = "trend"
"""The `role` of a contrast along a sweep."""
TRAINED = "runs of train"
"""The `study` of a sweep over runs of `train`, each call of which is a study of its own."""

_POINT = [
    *("setup", "study", "setting", "sweep", "value", "run_id", "role", "label", "split"),
    *("task_order", "first_task", "seed", *METRICS, "positions"),
]


@cached
def sweeps(results: Results) -> pd.DataFrame:
    """Return a row for each run and split of each sweep, with the `value` of its `setting`.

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
    found = [points for setting in NUMERIC for points in _sweeps_of(setting, scored)]
    if not found:
        return pd.DataFrame(columns=_POINT)
    points = pd.concat(found, ignore_index=True)
    points["number"] = points.groupby(["alike", "kind"]).ngroup()
    number = points.groupby(["setup", "study", "sweep"]).number.rank(method="dense").astype(int)
    names = points.sweep + (" #" + number.astype("str")).where(number > 1, "")
    return points.assign(sweep=names)[_POINT]


def trend_pairs(results: Results) -> pd.DataFrame:
    """Fit a line through a sweep's scores, and return its change from the first value to the last.

    There is a row for each metric, order and seed that has all the values. They are spaced evenly,
    which suits a sweep over powers of ten.
    """
    rows = []
    keys = ["setup", "study", "sweep", "split"]
    for (setup, study, sweep, split), points in sweeps(results).groupby(keys, sort=False):
        values = np.unique(points.value)
        places = np.linspace(-0.5, 0.5, len(values))
        factors = places / (places @ places)
        about = setup, study, TREND, sweep, f"{values[0]:g} to {values[-1]:g}", split
        for unit, own in points.groupby(["task_order", "first_task", "seed"]):
            if len(own) == len(values):
                line = own.sort_values("value")
                changes = zip(METRICS, factors @ line[list(METRICS)].to_numpy(float), strict=True)
                rest = False, False, tuple(line.run_id), tuple(factors), line.positions.iloc[0]
                rows += [(*about, metric, *unit, change, *rest) for metric, change in changes]
    pairs = pd.DataFrame(rows, columns=DIFFERENCE).dropna(subset="difference")
    return pairs.assign(mixed_hardware=np.array(is_mixed(results, pairs.run_ids), bool))


def _sweeps_of(setting: str, scored: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the runs of each sweep of one setting."""
    values = scored[setting].map(_constant).astype(float)
    if values.nunique() < 2:
        return
    runs = scored.assign(value=values, setting=setting).dropna(subset="value")
    form = OF_CONSTRAINT if setting == "lambda1" else []
    varied = [setting, *form, *tied_to(setting)]
    others = [name for name in PER_TASK if name not in varied]
    runs = runs.assign(
        alike=equal_rows(runs[others].map(_schedule_text).assign(context=runs.context))
    )
    for (_, study, _), group in runs.groupby(["setup", "study", "alike"], sort=False):
        # At λ1 = 0 no constraint acts, so such a run starts the sweep of every constraint.
        is_unconstrained = (group.value == 0) & bool(form)
        kinds = pd.Series(equal_rows(group[[*form, "context"]].map(_schedule_text)), group.index)
        for kind in kinds[~is_unconstrained].unique():
            points = group[is_unconstrained | (kinds == kind)]
            points = points.drop_duplicates(["split", "task_order", "seed", "value"], keep="last")
            if points.value.nunique() >= (2 if study == TRAINED else 3):
                yield points.assign(sweep=_sweep_name(setting, points), kind=kind)


def _sweep_name(setting: str, points: pd.DataFrame) -> str:
    """Name the setting, with the constraint or else the method unless it is the default one."""
    name, method = setting_name(setting), points.method.iloc[0]
    form = points.form.iloc[points.value.argmax()]
    if form not in ("", forms.DEFAULT, forms.UNCONSTRAINED):
        return f"{name} ({form})"
    return name if method in ("", DEFAULT_METHOD) else f"{name} ({method})"


def _constant(values: np.ndarray | None) -> float | None:
    """Return the value of a per-task setting, if all tasks have the same."""
    return None if values is None or len(set(values)) > 1 else float(values[0])


def _schedule_text(values: object) -> str:
    """Write per-task values as text. A constant reads the same on orders of any length."""
    listed = list(map(repr, values.tolist())) if isinstance(values, np.ndarray) else [repr(values)]
    return listed[0] if len(set(listed)) == 1 else ",".join(listed)
