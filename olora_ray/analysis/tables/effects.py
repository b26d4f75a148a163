"""The effect of raising a setting, from stages that were alike in everything else.

A *family* is a set of such stages. Its effect is the mean, over all its pairs that differ in
the setting, of the accuracy under the higher value minus that under the lower. A stage with b
members below it and a above it enters that sum b - a times. So the pairs are never listed, and
a thousand siblings cost only a sort.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from olora_ray.analysis.frames import fingerprint
from olora_ray.analysis.results import CELL, Results, cached
from olora_ray.analysis.settings import PER_TASK, stage_column, tied_to
from olora_ray.analysis.stats.hardware import is_mixed
from olora_ray.analysis.stats.intervals import over_seeds
from olora_ray.analysis.stats.row_luck import row_luck
from olora_ray.analysis.stats.siblings import sibling_cells, sibling_outcomes
from olora_ray.analysis.tables.names import stage_forms
from olora_ray.domain.labels import Label
from olora_ray.methods import forms
from olora_ray.utils.errors import choose

STUDIED = {"lambda1": "λ1", "lambda2": "λ2", "rank": "rank"}
"""The settings whose effects are reported, with their names in a report."""
OUTCOMES = {"old": "old tasks", "new": "new task"}
TWINS, SIBLINGS = "twins", "siblings"

_PLACE = ["setup", "form", "split", "seed", "position", "task"]
_ALIKE = [*_PLACE, "context", "evaluations"]
_ESTIMATE = [
    "effect",
    "low",
    "high",
    "seeds",
    "p",
    "covers",
    "verdict",
    "seeds_needed",
    "rows_factor",
]
_SUPPORT = ["lower_value", "higher_value", "pairs", "orders", "mixed_hardware"]


def paired_effects(results: Results, by: str | None = None) -> pd.DataFrame:
    """Return the accuracy gained on the old tasks and the new one by raising λ1, λ2 or rank.

    `source` says what was compared:

    - "siblings": stages with one parent that differ in this setting alone: one task's effect.
    - "twins": runs of one order and seed that differ in this setting alone, compared at each
      position: the effect accumulated up to there. The higher one has the higher mean so far.

    All orders of a set-up are pooled, and `orders` counts them. `p` and `verdict` are corrected
    for all rows of the set-up. `mixed_hardware` counts the pairs in families whose runs differ in
    their device or processor.

    Args:
        by: None for the overall effect, "position" or "task".
    """
    slices = [] if by is None else [choose(by, ["position", "task"], "column", "by")]
    keys = ["setup", "setting", "form", "source", "split", *slices, "outcome"]
    families = _family_effects(results)
    if families.empty:
        return pd.DataFrame(columns=[*keys, *_ESTIMATE, *_SUPPORT])
    sizes = families.groupby(keys, as_index=False).agg(
        lower_value=("lower_value", "mean"),
        higher_value=("higher_value", "mean"),
        pairs=("pairs", "sum"),
        orders=("task_order", "nunique"),
        mixed_hardware=("mixed_hardware", "sum"),
    )
    first = {run.task_order: run.tasks[0] for run in results.runs.itertuples()}
    families = families.assign(first_task=families.task_order.map(first))
    luck = partial(_luck_of_families, results)
    return over_seeds(families, keys, "effect", results.margin, luck=luck).merge(sizes)


def best_supported(effects: pd.DataFrame) -> pd.DataFrame:
    """Keep one setting's rows of one constraint, source and split. No score decides which."""
    if effects.empty:
        return effects
    keys = ["form", "source", "split"]
    ranked = effects.assign(
        unusual=effects.form != forms.DEFAULT,
        # Pairs on the first task alone say nothing about forgetting.
        first_only=effects.outcome != OUTCOMES["old"],
        fewer=-effects.seeds,
        one_task=effects.source == SIBLINGS,
    ).sort_values(["unusual", "first_only", "fewer", "one_task", "split", "form"])
    return effects.merge(ranked.head(1)[keys])


@cached  # A report asks three times: overall, by position and by task.
def _family_effects(results: Results) -> pd.DataFrame:
    found = [
        _pair_means(families, setting).assign(setting=setting, source=source)
        for setting, source, families in _families(results)
        if not families.empty
    ]
    found = [rows for rows in found if not rows.empty]
    if not found:
        return pd.DataFrame()
    families = pd.concat(found, ignore_index=True)
    return families.assign(mixed_hardware=families.pairs * is_mixed(results, families.run_ids))


def _luck_of_families(results: Results, families: pd.DataFrame) -> pd.DataFrame:
    """Measure the luck of the rows in families' effects. With `results` it is a `RowLuck`."""
    place = ["source", "split", "position", "outcome"]
    members = families[["estimate", "unit", "share", *place, "run_ids", "factors"]]
    members = members.explode(["run_ids", "factors"]).rename(columns={"run_ids": "run_id"})
    cells = pd.concat(
        own[own.run_id.isin(members.run_id)].assign(source=source)
        for source, own in {TWINS: results.cells, SIBLINGS: sibling_cells(results)}.items()
    )
    cells["outcome"] = (cells.eval_task == cells.task).map(
        {True: OUTCOMES["new"], False: OUTCOMES["old"]}
    )
    cells["tasks"] = cells.groupby(["run_id", *place]).eval_task.transform("size")
    terms = members.astype({"run_id": "str", "factors": float}).merge(
        cells[["run_id", *place, "eval_task", *CELL, "tasks"]]
    )
    terms["weight"] = terms.share * terms.factors / terms.tasks
    return row_luck(terms, results.row_scores)


def _families(results: Results) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each studied setting and source, with the stages that have a `family` there."""
    stages, siblings = (
        rows[rows.own_setup] for rows in (results.outcomes, sibling_outcomes(results))
    )
    # A search's path and samples were steered by the very scores that would be compared.
    fixed = ~stages.searched | stages.label.isin([Label.CONSTANT, Label.SWEEP, Label.PUBLISHED])
    unsteered = stages[fixed & (stages.status == "complete")]
    for setting in STUDIED:
        if stages["strength" if setting == "lambda1" else setting].nunique() < 2:
            continue
        varied = [setting, *tied_to(setting)]
        held_equal = [stage_column(name) for name in PER_TASK if name not in varied]
        twins = _accumulated(_as_trained(unsteered, setting), setting, held_equal)
        yield setting, TWINS, _varying(twins, setting, ["task_order", "history"])
        shared = ["parent_id", *held_equal]
        yield setting, SIBLINGS, _varying(_as_trained(siblings, setting), setting, shared)


def _as_trained(stages: pd.DataFrame, setting: str) -> pd.DataFrame:
    """Name each stage's constraint, and blank λ1 where it could not act."""
    # The effect of λ1 belongs to the constraint that it weighs, also on the side where it is 0.
    named = stages.assign(lambda1=1.0) if setting == "lambda1" else stages
    return stages.assign(form=stage_forms(named), lambda1=stages.strength)


def _accumulated(stages: pd.DataFrame, setting: str, held_equal: list[str]) -> pd.DataFrame:
    """Replace the setting by its mean so far, and hash all else so far into `history`."""
    runs = [stages.run_id, stages.split]
    history = fingerprint(stages[["position", *held_equal]]).groupby(runs).cumsum()
    mean = stages[setting].groupby(runs).cumsum() / stages[setting].notna().groupby(runs).cumsum()
    return stages.assign(history=history, **{setting: mean})


def _varying(stages: pd.DataFrame, setting: str, shared: list[str]) -> pd.DataFrame:
    """Number the families, and keep those that hold at least two values of the setting."""
    family = stages.groupby([*_ALIKE, *shared], dropna=False, sort=False).ngroup()
    stages = stages.assign(family=family).dropna(subset=setting)
    stages = stages.drop_duplicates(["family", "stage_id"])
    return stages[stages.groupby("family")[setting].transform("nunique") > 1]


def _pair_means(families: pd.DataFrame, setting: str) -> pd.DataFrame:
    """Return the mean over the pairs of each family, for the old tasks and for the new one."""
    about = ["family", "run_id", setting]
    rows = families.melt(about, list(OUTCOMES), "outcome", "accuracy").dropna()
    values = rows.groupby(["family", "outcome"])[setting]
    below = values.rank(method="min") - 1
    above = values.transform("size") - values.rank(method="max")
    terms = rows[["family", "outcome"]].assign(
        effect=(below - above) * rows.accuracy,
        lower_value=above * rows[setting],
        higher_value=below * rows[setting],
        pairs=below.astype(int),
    )
    groups = terms.groupby(["family", "outcome"], as_index=False)
    run_ids = rows.run_id.to_numpy(object)
    factors = ((below - above) / groups.pairs.transform("sum")).to_numpy()
    members = [at for _, at in sorted(groups.indices.items())]
    sums = groups.sum().assign(
        run_ids=pd.Series([tuple(run_ids[at]) for at in members], dtype=object),
        factors=pd.Series([tuple(factors[at]) for at in members], dtype=object),
    )
    sums = sums[sums.pairs > 0]
    means = ["effect", "lower_value", "higher_value"]
    sums[means] = sums[means].div(sums.pairs, axis=0)
    places = families.drop_duplicates("family")[["family", "task_order", *_PLACE]]
    return sums.assign(outcome=sums.outcome.map(OUTCOMES)).merge(places)
