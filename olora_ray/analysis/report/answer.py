"""The opening: at most five sentences, and the notes that go with them.

Which contrasts are stated, and in what sequence, never depends on a score.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.advice import advice
from olora_ray.analysis.report.chapter import Chapter, one_split
from olora_ray.analysis.report.seed_command import command_for
from olora_ray.analysis.report.wording import CONTRAST, METRIC_NAMES, count, figure, listed, rival
from olora_ray.analysis.stats.intervals import HIGHER, LOWER, SAME, SMALL
from olora_ray.analysis.tables.correlations import PREDICTORS
from olora_ray.analysis.tables.names import readable, readable_form
from olora_ray.analysis.tables.sweeps import TREND
from olora_ray.domain.accuracy_matrix import matrix_metrics
from olora_ray.domain.labels import Label

GENERATED = "These runs used generated stand-in tasks: their numbers say nothing about real data."
_MOST_STATED = 3
_MOST_LEVELS = 4


def sentences(chapter: Chapter) -> list[str]:
    """The answer that these runs give to "which settings curb forgetting?"."""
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
    # Of a long list of variants, none has a claim to be singled out.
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


def notes(chapter: Chapter) -> list[str]:
    """What a reader of the sentences has to know."""
    said = []
    if outdated := next(filter(None, chapter.results.runs.outdated), None):
        said.append(
            f"These runs stand apart because they used {outdated}. Its files, prompt or code "
            "changed before later runs, so the two are never averaged."
        )
    if "backward_transfer" in (metrics := set(chapter.headline.metric)):
        said.append(
            "Where runs were not scored on the old tasks along the way, backward transfer stands "
            "in for forgetting."
            + (" Rows marked † show it negated." if "forgetting" in metrics else "")
        )
    by_metric = chapter.results.scores.groupby("metric").eval_task.nunique()
    if set(by_metric.index) - {"exact"}:
        kinds = [f"{name} on {count(tasks, 'task')}" for name, tasks in by_metric.items()]
        said.append(f"Accuracy stands for each task's own metric, from 0 to 100: {listed(kinds)}.")
    return [*said, *_forecast(chapter)]


def more_seeds(chapter: Chapter) -> list[tuple[str, str]]:
    """For each study with an open verdict: the first such, and the command that would settle it."""
    if (rows := chapter.headline[chapter.headline.study != ""]).empty:
        return []
    rows = rows.assign(name=wording.names_of(rows), first=pd.factorize(rows.study)[0])
    rows = rows.assign(contrast=pd.factorize(rows["name"])[0], place=_places(rows))
    rows = rows.dropna(subset="seeds_needed").sort_values(["first", "contrast", "place"])
    return [
        (
            f"{row.name} needs {wording.seeds_needed(row)} seeds for {METRIC_NAMES[row.metric]}",
            command_for(chapter.results, row.study, row.seeds_needed),
        )
        for row in rows.drop_duplicates("study").itertuples()
    ]


def _places(rows: pd.DataFrame) -> "pd.Series[int]":
    return rows.metric.map(list(METRIC_NAMES).index)


def _contrast(rows: pd.DataFrame, chapter: Chapter, *, is_first: bool) -> str:
    measures = list(rows.iloc[_places(rows).argsort()].itertuples())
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
    changes = [
        f"{METRIC_NAMES[own.metric]} by {figure(own, '95% interval ' * (is_first and not n))}"
        for n, own in enumerate(measures)
    ]
    basis = f"{'by the trend within' if row.role == TREND else 'over'} {wording.support(row)}"
    return f"{subject} changed {listed(changes)}, {basis}: {_verdicts(measures)}."


def _verdicts(measures: list[Any]) -> str:
    """Those of one kind are said together. Of open ones, the first gives the seeds needed."""
    alike = defaultdict(list)
    for row in measures:
        alike[row.verdict].append(METRIC_NAMES[row.metric])
    moves = {HIGHER: "clearly rose", LOWER: "clearly fell"}
    moves |= {v: f"moved by under{v.removeprefix(SMALL)} points" for v in alike if SMALL in v}
    parts = [f"{listed(names)} {moves[v]}" for v, names in alike.items() if v in moves]
    if first := next((row for row in measures if row.verdict not in moves), None):
        needed = f"; {METRIC_NAMES[first.metric]} would take {wording.seeds_needed(first)} seeds"
        parts.append("too few seeds to say" + " more" * bool(parts) + needed * pd.notna(first.low))
    return ", ".join(parts)


def _others(rows: pd.DataFrame, follows: bool) -> str:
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
    row = next(chapter.headline.itertuples())
    first, second = (
        f"a search of {count(stages, 'stage')}" if stages else "no search"
        for stages in (row.search_stages, row.against_search_stages)
    )
    yield f"“{readable(row.label)}” had {first}, and “{readable(row.against)}” had {second}."


def _constraint(chapter: Chapter, row: Any) -> str:
    runs = chapter.results.runs
    forms = runs.form[(runs.study == row.study) & (runs.purpose == Label.WINNER)].unique()
    return ", ".join(readable_form(form) for form in forms if form not in ("", "olora"))


def _levels(chapter: Chapter) -> Iterator[str]:
    """Where the leading schedule of each order ended."""
    runs = chapter.results.runs.set_index("run_id")
    for stream in chapter.streams:
        imported = runs.role[stream.arms[0].run_ids[0]] == "imported"
        for arm in stream.arms if imported or chapter.chosen else stream.arms[:1]:
            seeds = pd.DataFrame([matrix_metrics(rows[1:], rows[0]) for rows in arm.seeds])
            mean = seeds.mean(skipna=False)
            if pd.isna(mean.average_accuracy):
                continue
            text = (
                f"On {stream.title}, “{arm.name}” ended at {mean.average_accuracy:.2f} average "
                f"{stream.split} accuracy"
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


def _forecast(chapter: Chapter) -> Iterator[str]:
    rows = one_split(chapter.frames["forecast_lead"], ["setup"])
    if (rows.among == "same task").any():
        rows = rows[rows.among == "same task"]
    verdicts = {HIGHER: "better than", LOWER: "worse than"}
    parts = [
        f"{verdicts.get(row.verdict, 'not clearly better or worse than')} "
        f"{PREDICTORS[row.against]} (rank correlation {row.lead:+z.2f}"
        + (")" if pd.isna(row.low) else f", 95% interval {row.low:+z.2f} to {row.high:+z.2f})")
        for row in rows.itertuples()
    ]
    if parts:
        first = next(rows.itertuples())
        among = first.among.replace("same task", "stages of the same task")
        yield (
            f"The forecast ranks what a stage forgets {' and '.join(parts)}; among "
            f"{among}, {count(first.seeds, 'seed')}."
        )
