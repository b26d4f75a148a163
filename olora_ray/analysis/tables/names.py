"""What runs are called in a table, and in which order they stand."""

import re

import pandas as pd

from olora_ray.methods import METHODS
from olora_ray.settings.declarations import BUILT_IN

_GREEK = {"lambda1": "λ1", "lambda2": "λ2"}
_TITLES = {name: spec.title for name, spec in METHODS.items()} | {
    "nlora": "N-LoRA",
    "ella": "ELLA",
    "clora": "CLoRA",
    "inflora": "InfLoRA",
}
_ASSIGNMENT = re.compile(rf"\b({'|'.join(BUILT_IN)})=([^,]*)")


def setting_name(setting: str) -> str:
    return _GREEK.get(setting, setting.replace("_", " "))


def readable(label: str) -> str:
    """As a paper would have it: "λ1 = 5" for "lambda1=5"."""

    def spelled(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name in ("method", "constraint"):
            return _TITLES.get(value, value)
        return f"{setting_name(name)} = {_TITLES.get(value, value)}"

    return _ASSIGNMENT.sub(spelled, label)


def readable_form(form: str) -> str:
    """The name of a constraint, as its paper spells it."""
    return re.sub(r"\w+", lambda word: _TITLES.get(word[0], word[0]), form)


def order_name(order: str) -> str:
    return f"order {order}" if order.isdigit() else order.replace(",", " → ")


def schedule_names(scored: pd.DataFrame) -> "pd.Series[str]":
    """Each run's label, lengthened where one label stands for different settings."""
    names = scored.label
    first_study = scored.groupby(["label", "recipe"]).study.transform("first")
    first_run = scored.groupby(["label", "recipe"]).run_id.transform("first")
    for detail in (first_study, first_run):
        cells = scored.assign(name=names).groupby(["setup", "method", "name", "task_order"])
        clash = cells.recipe.transform("nunique") > 1
        names = names.mask(clash, scored.label + " (" + detail + ")")
    return names


def by_value(labels: "pd.Series[str]") -> "pd.Series[int]":
    """A key for `sort_values`, so that a sweep reads rank=2, rank=4, rank=16."""
    ordered = sorted(labels.dropna().unique(), key=_parts)
    return labels.map({label: place for place, label in enumerate(ordered)})


def by_study(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of each study together, and an ablation's variants by value, after their base."""
    places = runs.assign(
        study=pd.factorize(runs.study)[0],
        label=by_value(runs.label.where(runs.twin_id.notna(), "")),
    )
    return runs.loc[places.sort_values(["study", "label"], kind="stable").index]


def _parts(label: str) -> list[str | float]:
    parts = re.split(r"(?<==)(\d+\.?\d*(?:e[-+]?\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
