"""Compare any two arms, also across studies. An arm is named `STUDY/LABEL`, or by a run id."""

from functools import partial

import pandas as pd

from olora_ray.analysis.grouping import same_but_for_seed
from olora_ray.analysis.results import Results
from olora_ray.analysis.stats.intervals import with_verdicts
from olora_ray.analysis.stats.pairing import arm_pairs, luck_of_pairs
from olora_ray.analysis.tables.contrasts import estimates_with_support
from olora_ray.analysis.tables.names import readable
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.domain.labels import Label
from olora_ray.utils.errors import InputError, quote, suggest


def compare(results: Results, first: str, second: str) -> pd.DataFrame:
    """Compare two arms, paired by order and seed. It returns one row for each metric.

    Each arm is `STUDY/LABEL` or a run id, and `difference` is `first` minus `second`. The split is
    test if both have it. `search_stages` and `against_search_stages` count the stages that each
    arm's study searched through on these orders. `p` and `verdict` are corrected for the number of
    metrics.
    """
    one, other = runs_of(results, first), runs_of(results, second)
    pairs = pairs_between(results, first, second)
    if pairs.empty:
        raise InputError(
            f"{first} and {second} share no order, seed and split, so they make no pair.\n"
            f"The first has {_seeds_and_orders(one)}. The second has {_seeds_and_orders(other)}.\n"
            "`olora-ray show RUN` gives the command that replays a run: give it the other's --seed."
        )
    rows = judged_together(results, pairs)
    orders = set(pairs.task_order)
    rows = rows.sort_values("metric", key=lambda names: names.map(METRICS.index), ignore_index=True)
    return rows.assign(
        search_stages=_search_stages(results, one, orders),
        against_search_stages=_search_stages(results, other, orders),
        setup=one.setup.iloc[0],
        against_setup=other.setup.iloc[0],
    )


def judged_together(results: Results, pairs: pd.DataFrame) -> pd.DataFrame:
    """Turn the differences of `arm_pairs` into contrasts, whose verdicts are one family."""
    keys, luck = ["label", "against", "split", "metric"], partial(luck_of_pairs, results)
    rows = estimates_with_support(pairs.assign(of_order=pairs.task_order), keys, luck)
    rows = with_verdicts(rows.assign(family=0), "difference", ["family"], results.margin)
    return rows.drop(columns="family")


def pairs_between(results: Results, first: str, second: str) -> pd.DataFrame:
    """Return the differences behind `compare`: one for each metric, order and seed."""
    one, other = (runs_of(results, name).assign(label=name) for name in (first, second))
    pairs = arm_pairs(results, one, other)
    is_adaptive = not results.adaptive.isdisjoint([*one.study, *other.study])
    return pairs[pairs.split == pairs.split.min()].assign(adaptive=is_adaptive)


def runs_of(results: Results, name: str) -> pd.DataFrame:
    """Return an arm's rows of `Results.metrics`.

    There is one for each order, seed and split, and for each precision that it was trained in.
    """
    study, slash, label = name.partition("/")
    scored = results.metrics
    if not slash:
        for study in results.runs.study[results.runs.label == name]:
            raise InputError(f"{name} is a label, which needs its study, as in {study}/{name}.")
        own = scored[scored.run_id == results.run(name).run_id]
        if own.empty:
            raise InputError(f"run {name} has no scores.")
        return own
    if study not in set(results.runs.study):
        raise InputError(f"{name}: there is no study {quote(study)}.\n{_hint(study, results)}")
    scored = scored[(scored.study == study) & scored.whole]
    own = scored[scored.label.map(_normalised) == _normalised(label)]
    if own.empty and _normalised(label) == Label.WINNER:
        # The search was not confirmed, or the study is one of `train`.
        own = scored[scored.recipe.isin(scored.recipe[scored.won])]
    if own.empty:
        hint = suggest(label, scored.label) if len(scored) else "None of its runs is whole."
        raise InputError(f"{name}: study {study} has no whole run called {quote(label)}.\n{hint}")
    own = own if own.searched.all() else own[~own.searched]
    own = own[own.setup == own.setup.iloc[-1]]
    schedules = pd.Series(same_but_for_seed(own, ignoring=["precision"]), own.index)
    if (most := schedules.groupby(own.task_order).nunique().max()) > 1:
        raise InputError(
            f"{name} stands for {most} different schedules.\n"
            f"Name one by its run id, from `olora-ray list {study}`."
        )
    return own.drop_duplicates(["task_order", "seed", "split", "precision"], keep="last")


def _normalised(label: str) -> str:
    """Normalise a label, so that its stored and its printed spelling both match."""
    return readable(label).replace(" ", "").casefold()


def _hint(study: str, results: Results) -> str:
    return suggest(study, results.runs.study) if len(results.runs) else "No run has ended yet."


def _seeds_and_orders(runs: pd.DataFrame) -> str:
    seeds = ", ".join(map(str, sorted(set(runs.seed.dropna())))) or "none"
    orders, splits = (" and ".join(runs[name].unique()) for name in ("task_order", "split"))
    return f"seeds {seeds} on order {orders} ({splits})"


def _search_stages(results: Results, arm: pd.DataFrame, orders: set[str]) -> int:
    """Count the stages of the search behind an arm. A schedule that was given has none."""
    if arm.label.iloc[0] in (Label.PUBLISHED, Label.UNCONSTRAINED):
        return 0
    runs = results.runs
    trials = runs[runs.searched & runs.study.isin(arm.study) & runs.task_order.isin(orders)]
    return int(results.stages.stage_id[results.stages.run_id.isin(trials.run_id)].nunique())
