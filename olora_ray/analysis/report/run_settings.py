"""A stored run's settings as plain Python values, and in words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from olora_ray.analysis.report.wording import listed
from olora_ray.analysis.results import plugin_settings
from olora_ray.analysis.tables.names import setting_name
from olora_ray.settings.declarations import BUILT_IN

Values = dict[str, Any]
"""Settings by name. A per-task setting is a list only if its tasks differ."""

_MOST_EXCEPTIONS = 2


def settings_of(runs: pd.DataFrame) -> dict[str, Values]:
    """Return by run id the settings that some rows of `Results.runs` have, but for hardware's."""
    names = [name for name, spec in BUILT_IN.items() if spec.scope != "hardware"]
    records = runs.set_index("run_id")[[*names, *plugin_settings(runs)]].to_dict("index")
    return {
        run_id: {name: v for name, value in run.items() if (v := _plain(name, value)) is not None}
        for run_id, run in records.items()
    }


def by_task(name: str, value: Any) -> bool:
    """Tell whether a value of `settings_of` differs from task to task."""
    return isinstance(value, list) and (name not in BUILT_IN or BUILT_IN[name].per_task)


def assignment(name: str, value: Any) -> str:
    """Write a setting in a few words: "λ1 = 5", or "λ1 by task"."""
    if by_task(name, value):
        return f"{setting_name(name)} by task"
    return f"{setting_name(name)} = {_text(value)}"


def spelled_out(settings: Mapping[str, Any], tasks: Sequence[str]) -> str:
    """Write settings with their values, as in "λ1 = 50 but 0.1 for yelp; rank = 8"."""
    return "; ".join(
        _per_task(name, value, tasks) if by_task(name, value) else assignment(name, value)
        for name, value in settings.items()
    )


def _per_task(name: str, values: list[Any], tasks: Sequence[str]) -> str:
    ((usual, _),) = Counter(values).most_common(1)
    others = [
        f"{_text(v)} for {task}" for task, v in zip(tasks, values, strict=False) if v != usual
    ]
    if len(others) <= _MOST_EXCEPTIONS:
        return f"{assignment(name, usual)}, but {listed(others)}"
    if all(isinstance(value, int | float) for value in values):
        return f"{setting_name(name)} from {min(values):g} to {max(values):g}, by task"
    return assignment(name, values)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        values = [_plain(name, one) for one in value]
        return values[0] if by_task(name, values) and len(set(map(repr, values))) == 1 else values
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    # pandas makes floats of counts that stand beside a null.
    return int(value) if isinstance(value, float) and value.is_integer() else value
