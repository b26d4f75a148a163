"""Give each arm the one name that it has in every sentence, table and figure.

A name says what the arm is, as in "kfac (λ1 = 100)", because a label such as "base" means something
else in every study. A label that the user chose stays.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olora_ray.analysis.grouping import same_but_for_seed
from olora_ray.analysis.report.run_settings import Values, assignment, by_task, settings_of
from olora_ray.analysis.report.selection import best_trials, every_trial_failed
from olora_ray.analysis.report.wording import in_brackets
from olora_ray.analysis.results import Results
from olora_ray.analysis.settings import OF_CONSTRAINT
from olora_ray.analysis.tables.names import readable, readable_form, setting_name, title_of
from olora_ray.domain.labels import CONTENDERS, Label
from olora_ray.methods import forms
from olora_ray.runs.settings import ALPHA_PER_RANK
from olora_ray.settings.declarations import BUILT_IN
from olora_ray.utils.text import short

NO_CONSTRAINT = "no constraint"
BEST_SO_FAR = "best so far"

_IN_HEAD = (*forms.NAMED_BY[1:], "method", "update_norm")
"""The settings that the start of a description stands for."""


class Name(NamedTuple):
    """What an arm is called."""

    arm: str
    mention: str
    """The name as a sentence has it, with an article or in quotes."""
    settings: str
    """The settings that set it apart within its study."""


class _Description(NamedTuple):
    head: str
    """The constraint, or the method if it has none."""
    details: list[str]

    def __str__(self) -> str:
        return self.head + in_brackets(", ".join(self.details))

    def alone(self) -> Name:
        return Name(str(self), str(self), str(self))

    def as_the(self, role: str) -> Name:
        """Name an arm for its role in a search, as in "winner (kfac, λ1 = 100)"."""
        parts = self.details if self.head in role else [self.head, *self.details]
        name = role + in_brackets(", ".join(parts))
        return Name(name, f"the {name}", str(self))


def arm_names(results: Results) -> pd.DataFrame:
    """Return the `Name` of each run of one study, by run id."""
    runs = results.runs
    names = {run.run_id: _given(run.label) for run in runs.itertuples()}
    runs = runs[(runs.role != "imported") & (runs.whole | ~runs.searched)]
    if len(runs):
        describer = _Describer(results, runs)
        schedule = same_but_for_seed(runs, ignoring=["validation_rows", "precision"])
        runs = runs.assign(schedule=schedule)
        is_search = runs.searched | (runs.role == "confirmation")
        names |= _of_search(results, runs[is_search], describer)
        names |= _of_variants(runs[~is_search], describer)
    return pd.DataFrame(list(names.values()), list(names), Name._fields, "str")


def telling_settings(results: Results, run_id: str) -> Values:
    """Return the settings of a study's run that a reader must know to use it."""
    runs = results.runs[results.runs.whole]
    describer = _Describer(results, runs)
    own = describer.settings[run_id]
    usual = forms.OLORA | {"method": BUILT_IN["method"].default}
    chosen = [name for name, value in usual.items() if own.get(name, value) != value]
    wanted = ["method", "constraint", *chosen, "lambda1", "lambda2", "rank"]
    names = dict.fromkeys([*wanted, *describer.varied(own)])
    return {
        name: own[name]
        for name in names
        if name in own
        and _acts(name, own)
        and (name in (*chosen, "constraint") or name not in usual)
    }


class _Describer:
    """Describes runs of one study by what acts in them, and by what differs among them."""

    def __init__(self, results: Results, runs: pd.DataFrame) -> None:
        self.settings = settings_of(runs)
        stages = results.stages
        for run_id in stages.run_id[(stages.position == 1) & stages.lambda1_acts.eq(False)]:
            # The first task has nothing to protect, so its λ1 makes no schedule per-task.
            weights = self.settings.get(run_id, {}).get("lambda1")
            if isinstance(weights, list) and len(set(weights[1:])) == 1:
                self.settings[run_id]["lambda1"] = weights[1]
        # A default is worth naming where it is one value of a sweep, as rank 8 among others is.
        self._swept = set(re.findall(r"(\w+)=", " ".join(runs.label.unique())))
        self._is_trained = bool((runs.role == "train").any())
        alike = defaultdict(list)
        for run in runs.itertuples():
            alike[run.method, run.task_order].append(self.settings[run.run_id])
        self._varied = defaultdict[str, dict[str, None]](dict)
        for (method, _), group in alike.items():
            for name in dict.fromkeys(name for own in group for name in own):
                default = BUILT_IN[name].default if name in BUILT_IN else None
                if len({repr(own.get(name, default)) for own in group}) > 1:
                    self._varied[method][name] = None

    def varied(self, own: Values) -> list[str]:
        """List the settings that set a run apart from the others of its study."""
        names = [
            name
            for name in self._varied[own.get("method", "")]
            if name in own
            and (self._is_trained or name in self._swept or not _is_default(name, own[name]))
        ]
        names += ["energy"] if own.get("projection", "none") != "none" and "energy" in own else []
        return [name for name in names if name not in BUILT_IN or _decides_learning(name)]

    def __call__(self, runs: pd.DataFrame) -> _Description:
        each = [self.settings[run_id] for run_id in runs.run_id]
        last, form = each[-1], runs.form.iloc[-1]
        head = readable_form(form) or title_of(runs.method.iloc[-1])
        head = NO_CONSTRAINT if form == forms.UNCONSTRAINED else head
        head += ", norm-matched" if "update_norm" in last else ""
        weights = [name for name in ("lambda1", "lambda2") if any(own.get(name) for own in each)]
        details = []
        for name in dict.fromkeys([*weights, *self.varied(last)]):
            # A constraint's name says whether λ1 acts, and "no constraint" that no weight does.
            implied = ("lambda1", "lambda2") if form == forms.UNCONSTRAINED else ("lambda1",)
            is_said = name in _IN_HEAD or (form and name in implied and name not in weights)
            if not is_said and _acts(name, last):
                details += _detail(name, [own.get(name) for own in each])
        return _Description(head, details)


def _detail(name: str, values: list[Any]) -> list[str]:
    """Word one setting of an arm, from its value in each of the arm's runs."""
    if len(set(map(repr, values))) == 1:
        return [assignment(name, values[0])]
    if name in BUILT_IN and not BUILT_IN[name].per_task:
        return []
    return [
        f"{setting_name(name)} by {'task' if any(by_task(name, v) for v in values) else 'order'}"
    ]


def _acts(name: str, own: Values) -> bool:
    if name == "alpha":
        return not np.array_equal(own["alpha"], np.multiply(own.get("rank", 0), ALPHA_PER_RANK))
    if name == "energy":
        return bool(own.get("projection", "none") != "none")
    return name not in OF_CONSTRAINT or bool(own.get("lambda1"))


def _is_default(name: str, value: Any) -> bool:
    value = tuple(value) if isinstance(value, list) else value  # As the declarations have it.
    return name in BUILT_IN and name != "lambda1" and value == BUILT_IN[name].default


def _decides_learning(name: str) -> bool:
    return BUILT_IN[name].scope != "measurement"


def _given(label: str, settings: str = "") -> Name:
    return Name(readable(label), f"“{short(readable(label), 60)}”", settings)


def _of_variants(runs: pd.DataFrame, describe: _Describer) -> dict[str, Name]:
    """Name the runs of an ablation, or those of several calls of `train`."""
    of_order = runs.groupby(["study", "label", "task_order"]).schedule.rank(method="dense")
    arms = [
        own for _, own in runs.groupby(["study", "label", of_order.where(runs.role == "train", 0)])
    ]
    names = [_of_variant(own, describe(own)) for own in arms]
    taken = [name.arm for name in names]
    found: dict[str, Name] = {}
    for own, name in zip(arms, names, strict=True):
        run = next(own.itertuples())
        if taken.count(name.arm) > 1 and run.label != Label.BASE:
            apart = run.study if runs.study.nunique() > 1 else run.run_id[:6]
            name = _given(
                f"{name.arm}, {apart}" if run.role == "train" else run.label, name.settings
            )
        found |= dict.fromkeys(own.run_id, name)
    return found


def _of_variant(runs: pd.DataFrame, description: _Description) -> Name:
    run = next(runs.itertuples())
    says_no_more = (Label.BASE, Label.UNCONSTRAINED, run.form, run.method, description.head)
    # A plan's `vary` and `grid` make labels such as "rank=2", or "rank=2 at 3" for one position.
    is_automatic = re.fullmatch(r"\w+=\S+(, \w+=\S+)*", run.label)
    if run.role == "train" or is_automatic or run.label in says_no_more:
        return description.alone()
    return _given(run.label, str(description))


def _of_search(results: Results, runs: pd.DataFrame, describe: _Describer) -> dict[str, Name]:
    """Name a search's runs. A trial takes the name under which its schedule was confirmed."""
    confirmed, trials = runs[~runs.searched], runs[runs.searched]
    best = trials[trials.run_id.isin(results.metrics.run_id[best_trials(results.metrics)])]
    roles = {label: confirmed[confirmed.label == label] for label in CONTENDERS}
    names = {label: _in_role(label, describe(own)) for label, own in roles.items() if len(own)}
    found = {run: name for label, name in names.items() for run in roles[label].run_id}

    by_schedule: dict[int, Name] = {}

    def offer(schedules: Iterable[int], name: Name) -> None:
        by_schedule.update({key: name for key in schedules if key not in by_schedule})

    if len(best) and not every_trial_failed(runs):
        role = Label.WINNER if best.won.any() else BEST_SO_FAR
        offer(best.schedule, names.get(Label.WINNER) or describe(best).as_the(role))
    for label in sorted(names, key=lambda label: label != Label.UNCONSTRAINED):
        offer(roles[label].schedule, names[label])
    if len(baseline := trials[trials.role == "baseline"]):
        offer(baseline.schedule, _in_role(Label.PUBLISHED, describe(baseline)))
    for key, own in trials[trials.purpose.isin([Label.CONSTANT, Label.SWEEP])].groupby("schedule"):
        offer([key], describe(own).alone())
    for run in trials.itertuples():
        number = run.run_id[:6] if pd.isna(run.trial) else run.trial
        offer([run.schedule], Name(f"trial {number}", f"trial {number}", ""))
    return found | {run.run_id: by_schedule[run.schedule] for run in trials.itertuples()}


def _in_role(label: str, description: _Description) -> Name:
    if label == Label.UNCONSTRAINED and description.head == NO_CONSTRAINT:
        return description.alone()
    return description.as_the("published schedule" if label == Label.PUBLISHED else str(label))
