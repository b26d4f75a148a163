"""The arms that the figures follow from task to task, with their accuracy matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.names import order_name

MOST_ARMS = 6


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
    split: str
    arms: list[Arm]

    @property
    def title(self) -> str:
        return order_name(self.name)

    @property
    def run_ids(self) -> list[str]:
        return [run_id for arm in self.arms for run_id in arm.run_ids]


def by_order(results: Results, arms: Sequence[pd.DataFrame]) -> list[FeaturedOrder]:
    """Group arms so that those of one order and split stand together.

    Args:
        arms: the rows of `Results.metrics` of each arm, with its name as `arm`.
    """
    orders = []
    for order in dict.fromkeys(order for arm in arms for order in sorted(arm.task_order)):
        own = [arm[arm.task_order == order] for arm in arms if order in set(arm.task_order)]
        shared = set.intersection(*(set(rows.split) for rows in own))
        for group in [own[:MOST_ARMS]] if shared else [[rows] for rows in own]:
            split = min(shared or group[0].split)
            shown = [_arm(results, rows[rows.split == split]) for rows in group]
            orders.append(FeaturedOrder(order, list(group[0].tasks.iloc[0]), split, shown))
    return orders


def _arm(results: Results, rows: pd.DataFrame) -> Arm:
    rows = rows.drop_duplicates("seed", keep="last").sort_values("seed")
    seeds = np.array([results.matrices[run.run_id, run.split] for run in rows.itertuples()])
    return Arm(rows.arm.iloc[0], list(rows.run_id), seeds.mean(axis=0), seeds)
