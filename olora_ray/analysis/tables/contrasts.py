"""The contrasts that a study was designed to make, corrected together for their number."""

from functools import partial

import numpy as np
import pandas as pd

from olora_ray.analysis.frames import preferred
from olora_ray.analysis.results import Results, cached
from olora_ray.analysis.stats.intervals import RowLuck, estimates, with_verdicts
from olora_ray.analysis.stats.pairing import CONFIRMATIONS, CONTRAST, luck_of_pairs, study_pairs
from olora_ray.analysis.tables.names import by_value
from olora_ray.analysis.tables.sweeps import TREND, sweeps, trend_pairs
from olora_ray.domain.accuracy_matrix import HEADLINE_METRICS
from olora_ray.domain.labels import Label

ALL_ORDERS = "all"
"""The `task_order` of a row that pools several orders."""

# Each tier's share of a study's 5% chance of a false finding. No score decides a row's tier.
_SHARES = {"first": 0.5, "headline": 0.4, "detail": 0.1}
_ARMS = ["setup", "study", "role", "label", "against"]
_RIVALS = [against for label, against in CONFIRMATIONS if label == Label.WINNER]


def comparisons(results: Results) -> pd.DataFrame:
    """Return the differences in each metric, `label` minus `against`, with 95% intervals.

    It covers a search's confirmation runs and an ablation's variants. Where a study has several
    orders, `task_order` "all" is the mean of all `pairs` of an order and a seed, and holds for
    those `orders`. A variant that ends early is compared with its twin as both stood at that
    position. `constraint` and `against_constraint` name what each side trained under. `p` and
    `verdict` are corrected for all contrasts of the study. `covers` says whether the interval
    counts the luck of the rows too, and `mixed_hardware` counts the pairs whose sides differ in
    their device, processor or precision.
    """
    rows = _contrasts(results)
    rows = rows[rows.role != TREND].drop(columns="tier")
    names = results.runs[results.runs.status == "complete"].groupby(["study", "role", "label"])
    forms = names.form.agg(lambda own: ", ".join(own.unique()))
    for column, label in {"constraint": "label", "against_constraint": "against"}.items():
        rows = rows.join(forms.rename(column), on=["study", "role", label])
    return rows.reset_index(drop=True)


def trends(results: Results) -> pd.DataFrame:
    """Return the trend of each sweep and metric: the `difference` along a line, within seeds."""
    rows = _contrasts(results)
    rows = rows[rows.role == TREND].drop(columns=["tier", "role"])
    return rows.rename(columns={"label": "sweep", "against": "span"}).reset_index(drop=True)


def main_effects(results: Results) -> pd.DataFrame:
    """Return what each setting did to forgetting, learning and average accuracy, over all orders.

    A sweep appears once, with its trend. Backward transfer is used where forgetting was not
    measured. Rows are on test where there are test scores, and no score decides their sequence.
    """
    rows = _contrasts(results)
    rows = rows[rows.tier != "detail"].drop(columns="tier")
    with_trend = rows.loc[rows.role == TREND, ["study", "label"]].rename(columns={"label": "sweep"})
    swept = sweeps(results).merge(with_trend.drop_duplicates())
    in_sweep = pd.MultiIndex.from_frame(rows[["study", "role", "label"]]).isin(
        list(zip(swept.study, swept.role, swept.label, strict=True))
    )
    confirmed = rows.study.isin(rows.study[rows.role == "confirmation"])
    rows = rows[~in_sweep & ~(confirmed & (rows.role == TREND))]
    latest = dict(zip(results.runs.study, range(len(results.runs)), strict=True))
    is_trend = rows.role == TREND
    # Of several sweeps of one weight, that with the most values comes first.
    values = swept.groupby(["sweep", "study"]).value.nunique().sort_values(kind="stable")
    widest = {sweep: study for sweep, study in values.index if sweep in ("λ1", "λ2")}
    is_weight = is_trend & (rows.study == rows.label.map(widest))
    keys = rows.assign(
        kind=np.select([is_weight, rows.role == "confirmation", is_trend], [0, 1, 2], 3),
        sweep=rows.label.where(is_trend, ""),
        age=-rows.study.map(latest).fillna(0),
        rival=rows.against.map({label: n for n, label in enumerate(_RIVALS)}),
    )
    places = keys.sort_values(["kind", "sweep", "age", "rival"], kind="stable").index
    return rows.loc[places].reset_index(drop=True)


@cached
def pairs_of(results: Results) -> pd.DataFrame:
    """Return the differences behind each contrast: one for each order and seed."""
    pairs = pd.concat([study_pairs(results), trend_pairs(results)], ignore_index=True)
    pairs = pairs.astype({"difference": float, "same": bool, "mixed_hardware": bool})
    is_adaptive = pairs.study.isin(results.adaptive) & (pairs.role == "confirmation")
    pairs = pairs.assign(of_order=pairs.task_order, adaptive=is_adaptive)
    has_several = pairs.groupby(CONTRAST).task_order.transform("nunique") > 1
    return pd.concat([pairs, pairs[has_several].assign(task_order=ALL_ORDERS)], ignore_index=True)


def estimates_with_support(
    pairs: pd.DataFrame, keys: list[str], luck: RowLuck | None
) -> pd.DataFrame:
    """Return `estimates`, with the number of `pairs` and the names of their `orders`."""
    support = pairs.groupby(keys, as_index=False).agg(
        pairs=("seed", "size"), orders=("of_order", set), mixed_hardware=("mixed_hardware", "sum")
    )
    support["orders"] = pd.array([" ".join(sorted(own)) for own in support.orders], "str")
    return estimates(pairs, keys, "difference", luck=luck).merge(support)


@cached
def _contrasts(results: Results) -> pd.DataFrame:
    return judged_by_study(pairs_of(results), results.margin, partial(luck_of_pairs, results))


def judged_by_study(
    pairs: pd.DataFrame, margin: float, luck: RowLuck | None = None
) -> pd.DataFrame:
    """Turn paired differences into contrasts, with verdicts that are corrected within a study."""
    rows = estimates_with_support(pairs, [*CONTRAST, "task_order"], luck)
    rows = rows.assign(tier=_tiers(rows))
    tested = rows.p.notna().groupby([rows.setup, rows.study, rows.tier]).transform("sum")
    weights = rows.tier.map(_SHARES).astype(float) / tested.clip(lower=1)
    rows = with_verdicts(rows, "difference", ["setup", "study"], margin, weights)
    rows = rows.sort_values("label", key=by_value, kind="stable")
    return rows.sort_values(["setup", "study", "role"], kind="stable", ignore_index=True)


def _tiers(rows: pd.DataFrame) -> "pd.Series[str]":
    """Put each contrast into one of the tiers of `_SHARES`."""

    def if_possible(wanted: "pd.Series[bool]", keys: list[str]) -> "pd.Series[bool]":
        return preferred(wanted, [rows[key] for key in keys])

    is_winner = (rows.role == "confirmation") & (rows.label == Label.WINNER)
    stands_in = (rows.metric == "backward_transfer") & if_possible(
        rows.metric == "forgetting", _ARMS
    )
    is_headline = (
        (rows.metric.isin(HEADLINE_METRICS) | stands_in)
        & if_possible(rows.split == "test", _ARMS)
        & if_possible(rows.task_order == ALL_ORDERS, [*_ARMS, "split", "metric"])
        & (is_winner | (rows.role != "confirmation"))
    )
    is_main = is_winner & (rows.metric == "average_accuracy")
    is_main &= if_possible(rows.against == Label.UNCONSTRAINED, ["setup", "study"])
    is_search = is_winner.groupby([rows.setup, rows.study]).transform("any")
    is_first = is_main | ((rows.role == TREND) & ~is_search)
    return pd.Series(
        np.select([is_headline & is_first, is_headline], ["first", "headline"], "detail"),
        rows.index,
        "str",
    )
