"""Pick the runs that the figures follow. No test score has a say in the choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.arms import runs_of
from olora_ray.analysis.tables.names import order_name, readable
from olora_ray.domain.labels import Label
from olora_ray.methods.forms import UNCONSTRAINED

_CONFIRMED = [
    *(Label.WINNER, Label.UNCONSTRAINED, Label.BEST_CONSTANT, Label.BEST_OLORA_CONSTANT),
    Label.PUBLISHED,
]
"""The labels of confirmation runs, in the sequence in which they are picked."""


@dataclass(frozen=True, eq=False)
class Arm:
    """One schedule on one order, on one or more seeds."""

    name: str
    run_ids: list[str]
    matrix: np.ndarray
    """Mean accuracy by [position, task], from position 0."""
    by_seed: np.ndarray
    """Accuracy by [seed, position, task]."""


@dataclass(frozen=True, eq=False)
class FeaturedOrder:
    """An order, with the arms that its figures show side by side."""

    name: str
    tasks: list[str]
    study: str
    split: str
    arms: list[Arm]

    @property
    def title(self) -> str:
        return order_name(self.name)


def featured(results: Results) -> list[FeaturedOrder]:
    """Pick two arms for each order, from its latest study.

    For a search they are the winner and the least constrained run. For an ablation they are the
    base run and the variant whose λ1 is the furthest from it.
    """
    scored = results.metrics[results.metrics.whole]
    orders = []
    for _, rows in scored.groupby("task_order"):
        ranked = _ranked(results, rows)
        if ranked.empty:
            continue
        ranked = ranked[ranked.split == ranked.split.iloc[0]]
        leaders = ranked.drop_duplicates("recipe").head(2)
        alike = ["study", "role", "label", "recipe"]
        groups = [ranked.merge(leaders.iloc[[index]][alike]) for index in range(len(leaders))]
        orders.append(_featured_order(results, groups))
    return orders


def chosen(results: Results, names: Sequence[str]) -> list[FeaturedOrder]:
    """Group the arms that a user named, so that those of one order and split stand together."""
    arms = [runs_of(results, name) for name in dict.fromkeys(names)]
    has_several = len({arm.study.iloc[0] for arm in arms}) > 1
    arms = [
        arm.assign(name=name if "/" in name and has_several else arm.label)
        for name, arm in zip(dict.fromkeys(names), arms, strict=True)
    ]
    orders = []
    for order in dict.fromkeys(order for arm in arms for order in arm.task_order):
        own = [arm[arm.task_order == order] for arm in arms if order in set(arm.task_order)]
        shared = set.intersection(*(set(rows.split) for rows in own))
        for group in [own] if shared else [[rows] for rows in own]:
            split = min(shared or group[0].split)
            orders.append(_featured_order(results, [rows[rows.split == split] for rows in group]))
    return orders


def best_trials(scored: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows of `Results.metrics` that won their search, or lead an unfinished one."""
    searches = [scored.study, scored.task_order]
    accuracy = scored.average_accuracy.where(scored.searched & (scored.split == "validation"))
    leading = accuracy == accuracy.groupby(searches).transform("max")
    won = scored.won & scored.searched
    return won | (leading & ~won.groupby(searches).transform("any"))


def _ranked(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the runs of one order, with the one that most deserves a figure first."""
    best = best_trials(rows)
    confirmed = rows.label.where(rows.role == "confirmation")
    place = pd.Series(np.nan, rows.index).case_when(
        [
            *((confirmed == name, rank) for rank, name in enumerate(_CONFIRMED)),
            (best, 5),
            (rows.purpose == Label.BASE, 6),
            # Beside a search's winner, its run without the constraint says more than the baseline.
            (~rows.searched | (rows.role == "baseline") | (rows.purpose == Label.CONSTANT), 7),
        ]
    )
    strengths = results.stages.groupby("run_id").strength.mean()
    strength = rows.run_id.map(strengths).astype(float)
    names = rows.label.mask(
        rows.searched & (strength == 0) & rows.form.isin(["", UNCONSTRAINED]), "constant λ1 = 0"
    )
    distance = (strength - rows.twin_id.map(strengths).astype(float)).abs()
    rescaled = results.stages.run_id[results.stages.target_norm.notna()]
    rows = rows.assign(
        place=place,
        nearness=-distance.fillna(0),
        rescaled=rows.run_id.isin(rescaled),
        name=names.mask(best, "best so far").mask(best & rows.won, "winner"),
        # `runs` is sorted by the time of ending.
        latest=rows.index.to_series().groupby(rows.study).transform("max"),
        strength=strength,
    ).dropna(subset="place")
    keys = ["latest", "place", "split", "nearness", "strength", "rescaled", "label", "seed"]
    return rows.sort_values(keys, ascending=[key != "latest" for key in keys])


def _featured_order(results: Results, groups: list[pd.DataFrame]) -> FeaturedOrder:
    first = groups[0].iloc[0]
    names = [readable(group["name"].iloc[0]) for group in groups]
    arms = []
    for name, group in zip(names, groups, strict=True):
        run_ids = list(group.drop_duplicates("seed").run_id)
        seeds = np.array([results.matrices[run_id, first.split] for run_id in run_ids])
        unique = f"{name} {run_ids[0][:6]}" if names.count(name) > 1 else name
        arms.append(Arm(unique, run_ids, seeds.mean(axis=0), seeds))
    return FeaturedOrder(first.task_order, list(first.tasks), first.study, first.split, arms)
