"""Bring the rows that an earlier version wrote into line with today's."""

from typing import Any

import numpy as np
import pandas as pd

from olora_ray.methods import METHODS, forms
from olora_ray.settings.declarations import StageSettings


def upgraded(runs: pd.DataFrame) -> pd.DataFrame:
    """A setting that came later gets the value that those runs had, so that they pool with new
    ones. "published" is kept for the paper's O-LoRA."""
    is_older = runs.constraint.notna() & runs.projection.isna()
    runs = runs.copy()
    for name in ("projection", "energy"):
        values = [np.full(len(tasks), getattr(StageSettings, name)) for tasks in runs.tasks]
        runs[name] = runs[name].mask(is_older, pd.Series(values, runs.index, object))
    for name in ("statistics_rows", "statistics_rank"):
        runs[name] = runs[name].mask(is_older, getattr(StageSettings, name))
    caveats = runs.method.map({name: spec.caveat for name, spec in METHODS.items()})
    rows = runs.to_dict("records")
    is_other = [row["constraint"] is not None and not _is_olora(row) for row in rows]
    misnamed = (runs.label == "published") & pd.Series(is_other, runs.index, bool)
    return runs.assign(
        method_version=runs.method_version.fillna(1).astype(int),
        plugins=pd.Series([[] if p is None else list(p) for p in runs.plugins], runs.index, object),
        chat_template=runs.chat_template.eq(True),
        caveat=runs.caveat.fillna(caveats).fillna(""),
        label=runs.label.mask(misnamed, "at the published λ values"),
    )


def lambda1_acts(stages: pd.DataFrame, runs: pd.DataFrame) -> "pd.Series[bool]":
    """As recorded, or else as it was then: not on the first task, unless something came before."""
    then = (stages.position > 1) | stages.constraint.isin(["nlora", "clora"])
    then |= stages.run_id.isin(runs.run_id[runs.init_adapter.notna() | runs.prelude.notna()])
    return stages.lambda1_acts.where(stages.lambda1_acts.notna(), then).astype(bool)


def _is_olora(run: dict[Any, Any]) -> bool:
    return all(
        pd.isna(run[name]).all() if value is None else set(run[name]) == {value}
        for name, value in forms.OLORA.items()
    )
