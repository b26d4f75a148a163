"""Which runs are alike: in their set-up, in all but their schedule, or in all but their seed."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from olora_ray.analysis.frames import equal_rows
from olora_ray.analysis.results import plugin_settings
from olora_ray.analysis.settings import PER_TASK, WHOLE_RUN
from olora_ray.settings.declarations import BUILT_IN

_ORIGINS = [
    *("model_revision", "encoder_revision", "extractor_revision", "init_adapter"),
    *("after_run", "data_source", "method_version", "plugins"),
]
"""The columns that decide what a run learns, and are not settings."""
_SOURCE_NAMES = {"generated": "generated data", "benchmark": "the benchmark"}


def setups(runs: pd.DataFrame) -> "pd.Series[str]":
    """Name the set-up of each run. The runs are sorted by their time of ending.

    Confirmation may train on the rows that a search had to hold out. The trials then take the
    set-up of their study's latest confirmation, so that the study stays in one piece. They are
    scored on validation and it is scored on test, so the two are still never pooled.
    """
    is_confirmation = (runs.role == "confirmation") & ~runs.searched
    confirmed_with = runs.validation_rows.where(is_confirmation).groupby(runs.study)
    held_out = confirmed_with.transform("last").where(runs.searched).fillna(runs.validation_rows)
    names = map(
        _setup_name, runs.assign(validation_rows=held_out, model=_models(runs)).itertuples()
    )
    return pd.Series(list(names), runs.index, dtype="str")


def same_context(runs: pd.DataFrame, ignoring: Collection[str] = ()) -> np.ndarray:
    """Give the same number to runs that differ at most in order, schedule, seed and `ignoring`."""
    of_plugins = runs[plugin_settings(runs)].astype(object)
    columns = [name for name in (*WHOLE_RUN, *_ORIGINS) if name not in ignoring]
    return equal_rows(runs[columns].join(of_plugins.where(of_plugins.notna(), None)))


def same_but_for_seed(runs: pd.DataFrame, ignoring: Collection[str] = ()) -> np.ndarray:
    """Give the same number to runs that differ at most in their seed and `ignoring`."""
    return equal_rows(
        runs[["task_order", "scoring", *PER_TASK]].assign(
            context=same_context(runs, ignoring),
            # The norm-matched control copies its twin's norms, which differ from seed to seed.
            update_norm=[bool(np.any(pd.notna(norms))) for norms in runs.update_norm],
            # Logs hold no settings, so no two imported runs are known to be alike.
            imported=runs.run_id.where(runs.role == "imported"),
        )
    )


def _models(runs: pd.DataFrame) -> "pd.Series[str]":
    """Name each run's model, with the start of its revision if the name has stood for several."""
    is_ambiguous = runs.groupby("model").model_revision.transform("nunique") > 1
    revision = runs.model_revision.fillna("unknown").astype("str").str[:7]
    return runs.model.mask(is_ambiguous, runs.model + "@" + revision)


def _setup_name(run: Any) -> str:
    if run.role == "imported":
        return "imported logs"
    name: str = run.model
    if pd.notna(run.init_adapter):
        name += f" with adapter {run.init_adapter[:8]}"
    if pd.notna(run.after_run):
        name += f" after run {'@'.join(part[:8] for part in run.after_run.split('@'))}"
    if pd.notna(run.prelude):
        name += f" after {run.prelude}"
    name += f" on {_SOURCE_NAMES.get(run.data_source, run.data_source)}"
    limits = {"training": run.train_rows, "test": run.test_rows}
    # With no limit on the training rows, each row that is held out is one fewer to train on.
    usual = (0, BUILT_IN["validation_rows"].default)
    if pd.isna(run.train_rows) and run.validation_rows not in usual:
        limits = {"validation": run.validation_rows, **limits}
    if sizes := [f"{rows:.0f} {split}" for split, rows in limits.items() if pd.notna(rows)]:
        name += f", up to {' and '.join(sizes)} rows a task"
    if run.validation_rows == 0:
        name += ", with no rows held out"
    return name
