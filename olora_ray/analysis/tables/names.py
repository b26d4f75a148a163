"""What runs, settings and constraints are called in a table, and how rows are sorted."""

import re
from typing import Any

import pandas as pd

from olora_ray.methods import METHODS, forms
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
    """Spell a label as a paper would: "λ1 = 5" for "lambda1=5"."""

    def spelled(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name in ("method", "constraint"):
            return _TITLES.get(value, value)
        return f"{setting_name(name)} = {_TITLES.get(value, value)}"

    return _ASSIGNMENT.sub(spelled, label)


def readable_form(form: str) -> str:
    """Spell the name of a constraint as its paper does."""
    return re.sub(r"\w+", lambda word: _TITLES.get(word[0], word[0]), form)


def title_of(method: str) -> str:
    return METHODS[method].title if method in METHODS else method


def stage_forms(stages: pd.DataFrame) -> "pd.Series[str]":
    """Name the constraint of each stage, as `forms.name_of` names that of a run.

    An unconstrained stage is named for the constraint that its λ1 would weigh, because it is the
    zero point of that constraint's sweep. A method that has no constraint gives its own name.
    """
    stages = stages.assign(
        lambda1=stages.lambda1 > 0,
        constraint=stages.constraint.fillna(stages.method).replace("", forms.DEFAULT),
        projection=stages.projection.fillna("none"),
    )
    # Thousands of stages have only a few forms between them, so each form is named once.
    number = stages.groupby(list(forms.NAMED_BY), dropna=False).ngroup()
    examples = stages[list(forms.NAMED_BY)].set_axis(number)[~number.duplicated().to_numpy()]
    names = {key: _stage_form(stage) for key, stage in examples.to_dict("index").items()}
    form = number.map(names).astype("str")
    return form.mask(stages.target_norm.notna(), form + ", norm-matched")


def _stage_form(stage: dict[Any, Any]) -> str:
    run = {name: [value] for name, value in stage.items()}
    name = forms.name_of(run)
    return forms.name_of(run | {"lambda1": [1]}) if name == forms.UNCONSTRAINED else name


def order_name(order: str) -> str:
    return f"order {order}" if order.isdigit() else order.replace(",", " → ")


def schedule_names(scored: pd.DataFrame) -> "pd.Series[str]":
    """Return each run's label, with its study or run id if the label is ambiguous."""
    names = scored.label
    first_study = scored.groupby(["label", "recipe"]).study.transform("first")
    first_run = scored.groupby(["label", "recipe"]).run_id.transform("first")
    for detail in (first_study, first_run):
        groups = scored.assign(name=names).groupby(["setup", "method", "name", "task_order"])
        clash = groups.recipe.transform("nunique") > 1
        names = names.mask(clash, scored.label + " (" + detail + ")")
    return names


def by_value(labels: "pd.Series[str]") -> "pd.Series[int]":
    """Rank labels for `sort_values`, so that a sweep reads rank=2, rank=4, rank=16."""
    ordered = sorted(labels.dropna().unique(), key=_text_and_numbers)
    return labels.map({label: place for place, label in enumerate(ordered)})


def by_study(runs: pd.DataFrame) -> pd.DataFrame:
    """Sort runs by study, with an ablation's variants by value after their base run."""
    places = runs.assign(
        study=pd.factorize(runs.study)[0],
        label=by_value(runs.label.where(runs.twin_id.notna(), "")),
    )
    return runs.loc[places.sort_values(["study", "label"], kind="stable").index]


def _text_and_numbers(label: str) -> list[str | float]:
    parts = re.split(r"(?:(?<==)|(?<== ))(\d+\.?\d*(?:e[-+]?\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
