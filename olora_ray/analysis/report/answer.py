"""The answer that opens a chapter, in at most five sentences.

No score decides which contrasts are stated, or in what sequence.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.advice import advice
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.wording import (
    CONTRAST,
    METRIC_NAMES,
    count,
    listed,
    rival,
    with_interval,
)
from olora_ray.analysis.stats.intervals import HIGHER, LOWER, SAME, SMALL
from olora_ray.analysis.tables.names import readable, readable_form
from olora_ray.analysis.tables.sweeps import TREND
from olora_ray.domain.accuracy_matrix import matrix_metrics
from olora_ray.domain.labels import Label
from olora_ray.methods import forms

GENERATED = "These runs used generated stand-in tasks: their numbers say nothing about real data."
_MOST_STATED = 3
_MOST_LEVELS = 4


def sentences(chapter: Chapter) -> list[str]:
    """Say which settings curb forgetting, as far as a chapter's runs can tell."""
    rows = chapter.headline
    if rows.empty:
        levels = list(_levels(chapter))[:_MOST_LEVELS]
        if not levels:
            return ["No run has been scored on its whole order yet."]
        return [
            *levels,
            "No two runs here are known to differ in one setting alone, so they cannot show "
            "which settings curb forgetting; tune and ablate make such pairs.",
        ]
    rows = rows.assign(name=wording.names_of(rows))
    contrasts = [own for _, own in rows.groupby(CONTRAST, sort=False)]
    # Where an ablation has many variants, there is no fair way to pick a few for a sentence each.
    variants = rows[rows.role == "ablation"].groupby("study").label.nunique()
    crowded = variants.index[variants > _MOST_STATED]
    is_crowded = [
        own.role.iloc[0] == "ablation" and own.study.iloc[0] in crowded for own in contrasts
    ]
    stated = [n for n, skipped in enumerate(is_crowded) if not skipped][:_MOST_STATED]
    said = [_contrast(contrasts[n], chapter, is_first=n == stated[0]) for n in stated]
    if others := [own for n, own in enumerate(contrasts) if n not in stated]:
        said.append(_others(pd.concat(others), bool(stated)))
    return [*said, *(_budgets(chapter) if chapter.compared is not None else advice(chapter))]


def _contrast(rows: pd.DataFrame, chapter: Chapter, *, is_first: bool) -> str:
    """State one contrast. The first sentence also says what the brackets hold."""
    measures = list(rows.iloc[wording.metric_places(rows).argsort()].itertuples())
    row = measures[0]
    if row.role == TREND:
        subject = f"Raising {row.name}"
    else:
        label = f"“{readable(row.label)}”"
        if row.role == "confirmation":
            label = "the search's winner" + wording.in_brackets(_constraint(chapter, row))
        against = "the base run" if row.against == Label.BASE else rival(row.against)
        study = f" of “{row.study}”" if row.name.endswith(f"({row.study})") else ""
        subject = f"Against {against}{study}, {label}"
    if row.verdict == SAME:
        return f"{subject} made no difference: they are the same runs."
    changes: list[str] = []
    for own in measures:
        lead = "95% interval " if is_first and not changes else ""
        changes.append(f"{METRIC_NAMES[own.metric]} by {with_interval(own, lead)}")
    basis = f"{'by the trend within' if row.role == TREND else 'over'} {wording.support(row)}"
    return f"{subject} changed {listed(changes)}, {basis}: {_verdicts(measures)}."


def _verdicts(measures: list[Any]) -> str:
    """Word the verdicts, with equal ones together and the seeds that the first open one needs."""
    alike = defaultdict(list)
    for row in measures:
        alike[row.verdict].append(METRIC_NAMES[row.metric])
    moves = {HIGHER: "clearly rose", LOWER: "clearly fell"}
    moves |= {v: f"moved by under{v.removeprefix(SMALL)} points" for v in alike if SMALL in v}
    parts = [f"{listed(names)} {moves[v]}" for v, names in alike.items() if v in moves]
    if first := next((row for row in measures if row.verdict not in moves), None):
        text = "too few seeds to say more" if parts else "too few seeds to say"
        if pd.notna(first.low):
            text += f"; {METRIC_NAMES[first.metric]} would take {wording.seeds_needed(first)} seeds"
        parts.append(text)
    return ", ".join(parts)


def _others(rows: pd.DataFrame, follows: bool) -> str:
    """Sum up the contrasts that got no sentence. `follows` says whether any did get one."""
    kept = rows[rows.metric.isin(["forgetting", "backward_transfer"])]
    better, worse = (
        list(kept["name"][kept.verdict == kept.metric.map(verdicts)])
        for verdicts in (
            {"forgetting": LOWER, "backward_transfer": HIGHER},
            {"forgetting": HIGHER, "backward_transfer": LOWER},
        )
    )
    parts = [f"{_quoted(better) if better else 'none'} clearly cut forgetting"]
    parts += [f"{_quoted(worse)} clearly raised it"] if worse else []
    if left := kept.seeds_needed.count():
        parts.append(f"{left} {'has' if left == 1 else 'have'} too few seeds to say")
    number = count(rows["name"].nunique(), "other contrast" if follows else "contrast")
    return f"In the table's {number}, {listed(parts)}."


def _quoted(names: list[str]) -> str:
    return listed([f"“{name}”" for name in names], 3)


def _budgets(chapter: Chapter) -> Iterator[str]:
    """Say how large a search each of two compared arms had."""
    row = next(chapter.headline.itertuples())
    first, second = (
        f"a search of {count(stages, 'stage')}" if stages else "no search"
        for stages in (row.search_stages, row.against_search_stages)
    )
    yield f"“{readable(row.label)}” had {first}, and “{readable(row.against)}” had {second}."


def _constraint(chapter: Chapter, row: Any) -> str:
    """Name the constraint of a search's winner, unless it is the default one."""
    runs = chapter.results.runs
    used = runs.form[(runs.study == row.study) & (runs.purpose == Label.WINNER)].unique()
    return ", ".join(readable_form(form) for form in used if form not in ("", forms.DEFAULT))


def _levels(chapter: Chapter) -> Iterator[str]:
    """Say at what accuracy the leading schedule of each order ended."""
    runs = chapter.results.runs.set_index("run_id")
    for order in chapter.featured_orders:
        imported = runs.role[order.arms[0].run_ids[0]] == "imported"
        for arm in order.arms if imported or chapter.chosen else order.arms[:1]:
            seeds = pd.DataFrame([matrix_metrics(rows[1:], rows[0]) for rows in arm.by_seed])
            mean = seeds.mean(skipna=False)
            if pd.isna(mean.average_accuracy):
                continue
            text = (
                f"On {order.title}, “{arm.name}” ended at {mean.average_accuracy:.2f} average "
                f"{order.split} accuracy"
            )
            if pd.notna(mean.forgetting):
                text += (
                    f", with learning accuracy {mean.learning_accuracy:.1f} and forgetting "
                    f"{mean.forgetting:.1f}"
                )
            if runs.searched[arm.run_ids[0]]:
                yield f"{text}; it was picked on these same rows, so expect less on new ones."
            else:
                yield f"{text} ({count(len(arm.run_ids), 'run' if imported else 'seed')})."
