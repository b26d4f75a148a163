"""What raising a setting did, from stages that were alike in everything else.

A *family* is a set of such stages. Its effect is the mean, over all its pairs that differ in
the setting, of the accuracy under the higher value minus that under the lower. A stage with b
members below it and a above it enters that sum b - a times, so the pairs are never listed and
a thousand siblings cost a sort.
"""

from collections.abc import Iterator
from functools import lru_cache

import pandas as pd

from olora_ray.analysis.results import Results, fingerprint
from olora_ray.analysis.stats.intervals import over_seeds
from olora_ray.analysis.stats.siblings import comparable_outcomes
from olora_ray.domain.labels import Label
from olora_ray.utils.errors import choose

SETTINGS = {"lambda1": "λ1", "lambda2": "λ2", "rank": "rank"}
OUTCOMES = {"old": "old tasks", "new": "new task"}
TWINS, SIBLINGS = "twins", "siblings"

_NUMBERS = [
    *SETTINGS,
    *("alpha", "learning_rate", "epochs", "batch_size", "dropout", "lora_dropout"),
    *("max_grad_norm", "subspace_rank", "energy"),
]
_PLACE = ["setup", "form", "split", "seed", "position", "task"]
_ALIKE = [*_PLACE, "context", "evaluations"]
_ESTIMATE = ["effect", "low", "high", "seeds", "p", "verdict", "seeds_needed"]
_SUPPORT = ["lower_value", "higher_value", "pairs", "orders"]


def paired_effects(results: Results, by: str | None = None) -> pd.DataFrame:
    """Points of accuracy gained on the old tasks and on the new one by raising λ1, λ2 or rank.

    `source` says what was compared:

    - "siblings": stages with one parent that differ in this setting alone: one task's effect.
    - "twins": runs of one order and seed that differ in this setting alone, compared at each
      position: the effect accumulated up to there. The higher one has the higher mean so far.

    All orders of a set-up are pooled, and `orders` counts them. `p` and `verdict` are corrected
    for all rows of the set-up.

    Args:
        by: None for the overall effect, "position" or "task".
    """
    slices = [] if by is None else [choose(by, ["position", "task"], "column", "by")]
    keys = ["setup", "setting", "form", "source", "split", *slices, "outcome"]
    families = _family_effects(results)
    if families is None:
        return pd.DataFrame(columns=[*keys, *_ESTIMATE, *_SUPPORT])
    sizes = families.groupby(keys, as_index=False).agg(
        lower_value=("lower_value", "mean"),
        higher_value=("higher_value", "mean"),
        pairs=("pairs", "sum"),
        orders=("task_order", "nunique"),
    )
    first = {run.task_order: run.tasks[0] for run in results.runs.itertuples()}
    families = families.assign(first_task=families.task_order.map(first))
    return over_seeds(families, keys, "effect", results.margin).merge(sizes)


def best_supported(effects: pd.DataFrame) -> pd.DataFrame:
    """One setting's rows from one source and split, picked by design and never by outcome."""
    if effects.empty:
        return effects
    keys = ["form", "source", "split"]
    ranked = effects.assign(
        unusual=effects.form != "olora",
        # Pairs on the first task alone say nothing about forgetting.
        first_only=effects.outcome != OUTCOMES["old"],
        fewer=-effects.seeds,
        one_task=effects.source == SIBLINGS,
    ).sort_values(["unusual", "first_only", "fewer", "one_task", "split", "form"])
    return effects.merge(ranked.head(1)[keys])


def form_of(stages: pd.DataFrame) -> "pd.Series[str]":
    """The kind of constraint, in words. The same λ1 means something else under each."""
    form = stages.constraint.fillna(stages.method).replace("", "olora")
    form = form.mask(stages.penalty == "squared", form + ", squared")
    form = form.mask(stages.factor == "B", form + ", on B")
    projects = stages.projection.fillna("none") != "none"
    form = form.mask(
        projects, form + " + " + stages.projection.replace("random", "random projection")
    )
    return form.mask(stages.target_norm.notna(), form + ", norm-matched")


@lru_cache(maxsize=1)  # A report asks three times: overall, by position and by task.
def _family_effects(results: Results) -> pd.DataFrame | None:
    stages, siblings = (
        rows[rows.own_setup].assign(form=form_of, lambda1=lambda own: own.strength)
        for rows in (results.outcomes, comparable_outcomes(results))
    )
    found = [
        _pair_means(families, setting).assign(setting=setting, source=source)
        for setting, source, families in _families(stages, siblings)
        if not families.empty
    ]
    found = [rows for rows in found if not rows.empty]
    return pd.concat(found, ignore_index=True) if found else None


def _families(
    stages: pd.DataFrame, siblings: pd.DataFrame
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    # A search's path and samples were steered by the very scores that would be compared.
    fixed = ~stages.searched | stages.label.isin([Label.CONSTANT, Label.SWEEP, Label.PUBLISHED])
    streams = stages[fixed & (stages.status == "complete")]
    so_far = [streams.run_id, streams.split]
    for setting in SETTINGS:
        if stages[setting].nunique() < 2:
            continue
        # Alpha follows the rank, or stays: either way the pair is about rank.
        varied = ("rank", "alpha") if setting == "rank" else (setting,)
        others = [name for name in _NUMBERS if name not in varied]
        history = fingerprint(streams[["position", "form", "target_norm", *others]])
        values = streams[setting].groupby(so_far)
        twins = streams.assign(
            history=history.groupby(so_far).cumsum(),
            **{setting: values.cumsum() / streams[setting].notna().groupby(so_far).cumsum()},
        )
        yield setting, TWINS, _varying(twins, setting, ["task_order", "history"])
        yield setting, SIBLINGS, _varying(siblings, setting, ["parent_id", "target_norm", *others])


def _varying(stages: pd.DataFrame, setting: str, shared: list[str]) -> pd.DataFrame:
    """The stages, each once, of the families that hold two values of the setting."""
    family = stages.groupby([*_ALIKE, *shared], dropna=False, sort=False).ngroup()
    stages = stages.assign(family=family).dropna(subset=setting)
    stages = stages.drop_duplicates(["family", "stage_id"])
    return stages[stages.groupby("family")[setting].transform("nunique") > 1]


def _pair_means(families: pd.DataFrame, setting: str) -> pd.DataFrame:
    """One row per family and outcome that has a pair."""
    rows = families.melt(["family", setting], list(OUTCOMES), "outcome", "accuracy").dropna()
    values = rows.groupby(["family", "outcome"])[setting]
    below = values.rank(method="min") - 1
    above = values.transform("size") - values.rank(method="max")
    terms = rows[["family", "outcome"]].assign(
        effect=(below - above) * rows.accuracy,
        lower_value=above * rows[setting],
        higher_value=below * rows[setting],
        pairs=below.astype(int),
    )
    sums = terms.groupby(["family", "outcome"], as_index=False).sum().query("pairs > 0")
    means = ["effect", "lower_value", "higher_value"]
    sums[means] = sums[means].div(sums.pairs, axis=0)
    about = families.drop_duplicates("family")[["family", "task_order", *_PLACE]]
    return sums.assign(outcome=sums.outcome.map(OUTCOMES)).merge(about)
