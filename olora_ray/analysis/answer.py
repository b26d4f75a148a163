"""The opening sentences.

One interval in twenty misses by chance, so they never search the tables for what stands out.
They state the same few contrasts every time: what raising λ1, λ2 and rank did overall, the
winner against its rivals, and the variants of small ablations.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from olora_ray.analysis.chapters import Chapter, one_split
from olora_ray.analysis.correlations import PREDICTORS
from olora_ray.analysis.effects import OUTCOMES, SETTINGS, SIBLINGS, TWINS, best_supported
from olora_ray.analysis.featured import order_name
from olora_ray.analysis.intervals import DESCRIPTIVE, HIGHER, LOWER, UNCLEAR
from olora_ray.analysis.metrics import matrix_metrics
from olora_ray.analysis.pairing import ALL_ORDERS

GENERATED = (
    "These runs used generated stand-in tasks. Their numbers show what a report looks like, "
    "and say nothing about real data."
)
_REFERENCES = {
    "best constant": "the best constant λ1",
    "best O-LoRA constant": "O-LoRA's best constant",
    "published": "the published schedule",
    "unconstrained": "no constraint",
}
_BASES = {
    TWINS: "runs alike in all else",
    SIBLINGS: "sibling stages",
}
_MOST_VARIANTS = _MOST_ORDERS = 3
_MOST_ABLATIONS = 2


def sentences(chapter: Chapter) -> list[str]:
    """The answer that these runs give to "which settings curb forgetting?"."""
    contrasts = [*_settings(chapter), *_confirmation(chapter), *_variants(chapter)]
    contrasts += _forecast(chapter)
    is_long = contrasts and len(chapter.streams) > _MOST_ORDERS
    said = contrasts if is_long else [*contrasts, *_levels(chapter)]
    if not said:
        return ["No run has been scored on its whole order yet."]
    if outdated := next(filter(None, chapter.results.runs.outdated), None):
        said.append(
            f"These runs stand apart because they used {outdated}. Its files, prompt or code "
            "changed before later runs, so the two are never averaged."
        )
    if not contrasts:
        said.append(
            "No two runs here are known to differ in one setting alone, so they cannot show "
            "which settings curb forgetting. The commands tune and ablate make such pairs."
        )
    return said


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def _levels(chapter: Chapter) -> Iterator[str]:
    """Where the leading schedule of each order ended."""
    for stream in chapter.streams:
        runs = chapter.results.runs.set_index("run_id")
        imported = runs.role[stream.arms[0].run_ids[0]] == "imported"
        for arm in stream.arms if imported or chapter.chosen else stream.arms[:1]:
            matrices = [chapter.results.matrices[run, stream.split] for run in arm.run_ids]
            seeds = pd.DataFrame([matrix_metrics(rows[1:], rows[0]) for rows in matrices])
            mean = seeds.mean(skipna=False)
            if pd.isna(mean.average_accuracy):
                continue
            name = f"“{arm.name}”"
            if arm.name == "base":
                name = _base(chapter, runs.study[arm.run_ids[0]], alone=name)
            text = (
                f"On {stream.title}, {name} ended at {mean.average_accuracy:.2f} average "
                f"{stream.split} accuracy"
            )
            if pd.notna(mean.forgetting):
                text += (
                    f", with learning accuracy {mean.learning_accuracy:.1f} and forgetting "
                    f"{mean.forgetting:.1f}"
                )
            if runs.searched[arm.run_ids[0]]:
                yield f"{text}. It was picked on these same rows, so expect less on new ones."
            else:
                yield f"{text} ({count(len(arm.run_ids), 'run' if imported else 'seed')})."


def _by_study(chapter: Chapter, role: str) -> Iterator[pd.DataFrame]:
    """Each study's differences in average accuracy, on test and over all its orders.

    The latest study comes first.
    """
    rows = chapter.frames["comparisons"]
    rows = one_split(rows[(rows.role == role) & (rows.metric == "average_accuracy")], ["study"])
    studies = chapter.results.runs.study
    for study in studies[studies.isin(rows.study)][::-1].unique():
        own = rows[rows.study == study]
        pooled = own[own.task_order == ALL_ORDERS]
        yield own if pooled.empty else pooled


def _confirmation(chapter: Chapter) -> Iterator[str]:
    if (rows := next(_by_study(chapter, "confirmation"), None)) is None:
        return
    rows = rows[rows.label == "winner"]
    runs, names = chapter.results.runs, _REFERENCES
    if runs.lambda1[runs.study.isin(rows.study)].isna().all():
        names = names | {"best constant": "the best constant schedule"}
    for against, name in names.items():
        for row in rows[rows.against == against].itertuples():
            winner = (
                "the winner"
                if row.constraint in ("", "olora")
                else f"the winner ({row.constraint})"
            )
            yield f"Against {name}, {winner} {_contrast(row, 'fresh seed')}"


def _variants(chapter: Chapter) -> Iterator[str]:
    studies = list(_by_study(chapter, "ablation"))
    stated = [rows for rows in studies if len(rows) <= _MOST_VARIANTS][:_MOST_ABLATIONS]
    for rows in stated:
        for row in rows.itertuples():
            base = _base(chapter, row.study, alone="its base run")
            yield f"Against {base}, “{row.label}” {_contrast(row, 'seed')}"
    if left := sum(map(len, studies)) - sum(map(len, stated)):
        yield (
            f"Under “Paired runs” {'stands' if left == 1 else 'stand'} "
            f"{count(left, 'more variant' if stated else 'variant')}, each beside its base run. "
            "There are too many to single one out."
        )


def _forecast(chapter: Chapter) -> Iterator[str]:
    rows = one_split(chapter.frames["forecast_lead"], ["setup"])
    if (rows.among == "same task").any():
        rows = rows[rows.among == "same task"]
    verdicts = {HIGHER: "better than", LOWER: "worse than"}
    parts = [
        f"{verdicts.get(row.verdict, 'not clearly better or worse than')} "
        f"{PREDICTORS[row.against]} (rank correlation {row.lead:+z.2f}"
        + (
            ")"
            if row.verdict == DESCRIPTIVE
            else f", 95% interval {row.low:+z.2f} to {row.high:+z.2f})"
        )
        for row in rows.itertuples()
    ]
    if parts:
        first = next(rows.itertuples())
        among = first.among.replace("same task", "stages of the same task")
        yield (
            f"The forecast ranks what a stage forgets {' and '.join(parts)}; among "
            f"{among}, {_support(first, 'seed')}."
        )


def _base(chapter: Chapter, study: str, alone: str) -> str:
    return f"the base run of “{study}”" if chapter.has_several_bases else alone


def _contrast(row: Any, seed: str) -> str:
    where = "mean of the orders" if row.task_order == ALL_ORDERS else order_name(row.task_order)
    change = _change(row, row.difference, f"average {row.split} accuracy")
    return f"{change}; {where}, {_support(row, seed)}."


def _settings(chapter: Chapter) -> Iterator[str]:
    effects = chapter.frames["effects"]
    for setting, name in SETTINGS.items():
        rows = best_supported(effects[effects.setting == setting])
        if rows.empty:
            continue
        nouns = {OUTCOMES["old"]: "old-task accuracy", OUTCOMES["new"]: "new-task accuracy"}
        rows = rows.sort_values("outcome", ascending=False)  # The old tasks come first.
        changes = " and ".join(
            _change(row, row.effect, nouns[row.outcome]) for row in rows.itertuples()
        ).replace(" and went with ", " and ")
        first = next(rows.itertuples())
        form = "" if first.form == "olora" else f" under “{first.form}”"
        pooled = f"pooled over {first.orders} orders, " if first.orders > 1 else ""
        yield (
            f"Raising {name}{form}, on average from {first.lower_value:.2g} to "
            f"{first.higher_value:.2g}, {changes}; {_BASES[first.source]}, {first.split} split, "
            f"{pooled}{_support(first, 'seed')}."
        )


def _change(row: Any, mean: float, what: str) -> str:
    if row.verdict == DESCRIPTIVE:
        return f"went with {mean:+z.1f} points of {what}"
    if row.low == row.high == 0:  # As when a search ends on its best constant.
        return f"had exactly the same {what}"
    interval = f"95% interval {row.low:+z.1f} to {row.high:+z.1f}"
    if row.verdict == UNCLEAR:
        return f"made no clear difference to {what} ({mean:+z.1f} points, {interval})"
    return f"{'gained' if mean > 0 else 'lost'} {abs(mean):.1f} points of {what} ({interval})"


def _support(row: Any, seed: str) -> str:
    return DESCRIPTIVE if row.verdict == DESCRIPTIVE else count(row.seeds, seed)
