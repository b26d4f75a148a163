"""Tables of a study's arms: their scores, their differences, and the evidence for the advice."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import MISSING, interval_columns, rounded, text_table
from olora_ray.analysis.report.notes import featured_tasks
from olora_ray.analysis.report.registry import EVIDENCE, OPENING, TASKS, Subject, table
from olora_ray.analysis.report.studies import MOST_TRIALS, ReportedStudy, Search, Trials, Variants
from olora_ray.analysis.report.wording import METRIC_NAMES, count
from olora_ray.analysis.stats.intervals import SAME

_HEADINGS = {
    "average_accuracy": "average",
    "forgetting": "forgetting",
    "learning_accuracy": "learning",
}
_ESTIMATE = ["difference", "low", "high", "verdict", "covers"]


def arm_rows(study: ReportedStudy, arms: Sequence[str]) -> pd.DataFrame:
    """Return a row for each of these arms, with its means and its differences from the reference.

    The columns that start with `validation` hold its difference from the advised arm.
    """
    runs, scored = study.runs.groupby("arm"), study.scored.groupby("arm")
    rows = scored[list(METRIC_NAMES)].mean(skipna=False).reindex(arms).rename_axis("arm")
    contrasts, evidence = study.contrasts.set_index("arm"), study.advice.evidence
    for metric in METRIC_NAMES:
        rows = rows.join(
            contrasts.loc[contrasts.metric == metric, _ESTIMATE].add_prefix(f"{metric}_")
        )
    if not evidence.empty:
        rows = rows.join(evidence.set_index("arm")[_ESTIMATE].add_prefix("validation_"))
    counts = {
        "seeds": scored.seed.nunique(),
        "runs": runs.size(),
        "failed": (study.runs.status == "failed").groupby(study.runs.arm).sum(),
        "mixed_hardware": contrasts.mixed_hardware.groupby("arm").max(),
    }
    return rows.assign(
        **{name: own.reindex(arms).fillna(0).astype(int) for name, own in counts.items()},
        is_advised=rows.index == study.advice.arm,
        reference=study.reference,
        orders=runs.task_order.agg(lambda own: " ".join(sorted(set(own)))),
        split=study.split,
        forgetting_from=study.forgetting_from,
        settings=runs.settings.last(),
        caveat=runs.caveat.last(),
        study=study.name,
        setup=runs.setup.last(),
        arms_in_study=len(study.arms),
    ).reset_index()


def _title(study: ReportedStudy) -> str:
    if isinstance(study, Trials):
        return f"The best trials in study {study.name}"
    arms = "winner and its rivals" if isinstance(study, Search) else "arms"
    return f"The {arms} in study {study.name}"


def _opening(chapter: Chapter) -> Iterator[Subject]:
    study = chapter.subject
    if study.arms:
        yield Subject("", _title(study), arm_rows(study, study.opening_arms))


def _whole_studies(chapter: Chapter) -> Iterator[Subject]:
    """List the other studies, and the subject too if the opening had no room for all its arms."""
    for number, study in enumerate(chapter.studies):
        arms = study.arms[:MOST_TRIALS] if isinstance(study, Trials) else study.arms
        if len(arms) > (0 if number else len(study.opening_arms)):
            yield Subject(str(number + 1), _title(study), arm_rows(study, arms), study=number)


def _trials(chapter: Chapter) -> Iterator[Subject]:
    if isinstance(study := chapter.subject, Search) and len(arms := study.trials.arms) > 1:
        yield Subject("", _title(study.trials), arm_rows(study.trials, arms[:MOST_TRIALS]))


def _caption(rows: pd.DataFrame, chapter: Chapter) -> str:
    first = rows.iloc[0]
    parts = [f"Means on {first.split}."]
    verdicts = rows.filter(regex="_verdict$").stack().dropna()
    if len(verdicts):
        parts.append(f"Δ is the arm minus {first.reference}, on the same seeds.")
        parts.append(wording.luck_covered(rows.filter(regex="^(?!validation).*_covers$").stack()))
        shown = rows.filter(regex="^(?!validation).*_verdict$").stack().dropna()
        if marks := wording.marks_explained(shown[shown != SAME], chapter.results.margin):
            parts.append(f"Marks allow for the number of comparisons: {marks}.")
    if first.forgetting_from != "forgetting":
        parts.append(
            "Forgetting counts from just after each task, as scores in between are lacking."
        )
    if hidden := first.arms_in_study - len(rows):
        parts.append(f"It leaves out {count(hidden, 'more arm')}.")
    return " ".join(filter(None, parts))


def _whole_caption(rows: pd.DataFrame, chapter: Chapter) -> str:
    if "validation_verdict" not in rows:
        return _caption(rows, chapter)
    return (
        f"{_caption(rows, chapter)} The advice rests on “validation”: the arm's average accuracy "
        "there, minus that of the advised arm."
    )


@table("arms", None, title="{}", caption=_caption, section=OPENING, place=2, for_each=_opening)
@table("trials", None, title="{}", caption=_caption, section=EVIDENCE, place=2, for_each=_trials)
def _arms(rows: pd.DataFrame, _: Chapter, *, with_evidence: bool = False) -> pd.DataFrame:
    numbers = {}
    for metric, heading in _HEADINGS.items():
        if metric == "average_accuracy" or rows[metric].notna().any():
            numbers[heading] = rounded(rows[metric], "z.1f")
        if rows[f"{metric}_verdict"].notna().any():
            numbers[f"Δ {heading}"] = _differences(rows, metric)
    if with_evidence and "validation_verdict" in rows:
        numbers["validation"] = _differences(rows, "validation")
    if rows.seeds.any():
        numbers["seeds"] = rounded(rows.seeds, "d")
    rows = rows.assign(notes=[_notes(row) for row in rows.itertuples()], task_order=rows.orders)
    details = ["task_order", "notes"] if rows.orders.nunique() > 1 else ["notes"]
    return text_table(rows, ["arm"], numbers, details)


@table(
    "study",
    None,
    title="{}",
    caption=_whole_caption,
    section=EVIDENCE,
    place=3,
    for_each=_whole_studies,
)
def _study(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    return _arms(rows, chapter, with_evidence=True)


def _differences(rows: pd.DataFrame, prefix: str) -> list[str]:
    own = rows[[f"{prefix}_{name}" for name in _ESTIMATE]].set_axis(_ESTIMATE, axis=1)
    return ["" if pd.isna(row.verdict) else _difference(row) for row in own.itertuples()]


def _difference(row: Any) -> str:
    if row.verdict == SAME:
        return "same runs"
    return f"{wording.with_interval(row)} {wording.mark(row.verdict)}"


def _notes(row: Any) -> str:
    notes = {
        "advised": row.is_advised,
        f"failed in {row.failed} of {count(row.runs, 'run')}": row.failed,
        f"{count(row.mixed_hardware, 'pair')} across hardware": row.mixed_hardware,
        row.caveat: pd.notna(row.caveat) and row.caveat,
    }
    return "; ".join(note for note, holds in notes.items() if holds)


def _evidence(chapter: Chapter) -> Iterator[Subject]:
    study = chapter.subject
    if isinstance(study, Variants) and study.advice.arm and not study.advice.evidence.empty:
        rows = study.advice.evidence.drop(columns="label").assign(setup=chapter.setup)
        yield Subject("", study.advice.arm, rows)


def _evidence_caption(rows: pd.DataFrame, chapter: Chapter) -> str:
    study = chapter.subject
    scores = study.results.scores
    sizes = scores.examples[scores.split == "validation"].dropna()
    each = f", with up to {count(int(sizes.max()), 'row')} a task" if len(sizes) else ""
    parts = [f"Each arm's average accuracy on validation{each}, minus that of the advised arm."]
    parts.append(wording.luck_covered(rows.covers))
    parts += [f"No candidate: {arm}, which {why}." for arm, why in study.advice.left_out.items()]
    return " ".join(parts)


@table(
    "advice",
    None,
    title="Why {} is advised",
    caption=_evidence_caption,
    section=EVIDENCE,
    place=1,
    for_each=_evidence,
)
def _advice(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    columns = interval_columns(rows, "difference")
    numbers = {name: columns[name] for name in ("difference", "95% interval")}
    numbers["standing"] = list(rows.is_beaten.map({True: "beaten", False: "level"}))
    numbers["seeds"] = columns["seeds"]
    needs = [
        "" if row.is_beaten or pd.isna(row.seeds_needed) else wording.to_settle(row)
        for row in rows.itertuples()
    ]
    mixed = [f"{count(n, 'pair')} across hardware" if n else "" for n in rows.mixed_hardware]
    rows = rows.assign(to_settle_it=needs, notes=mixed)
    return text_table(rows, ["arm"], numbers, ["to_settle_it", "notes"])


def _tasks(chapter: Chapter) -> Iterator[Subject]:
    yield Subject("", chapter.subject.name, featured_tasks(chapter.subject))


def _tasks_caption(rows: pd.DataFrame, _: Chapter) -> str:
    text = f"Mean {rows.split.iloc[0]} accuracy just after the task was trained, and at the end."
    if rows.most_common.isna().all():
        return f"{text} The score of the most common answer was not recorded for these runs."
    return f"{text} A task that never passes its most common answer was not learned."


@table(
    "tasks",
    None,
    title="Each task in study {}",
    caption=_tasks_caption,
    section=TASKS,
    place=1,
    for_each=_tasks,
)
def _task_scores(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    tasks = rows.groupby("task", sort=False).most_common.mean()
    arms = [arm for arm in chapter.subject.featured if arm in set(rows.arm)]
    numbers = {}
    for arm in arms:
        own = rows[rows.arm == arm].set_index("task").reindex(tasks.index)
        ends = zip(rounded(own.just_after, "z.1f"), rounded(own.at_end, "z.1f"), strict=True)
        numbers[arm] = [last if first == MISSING else f"{first} → {last}" for first, last in ends]
    numbers["most common answer"] = [
        "unknown" if text == MISSING else text for text in rounded(tasks, "z.1f")
    ]
    never = rows[rows.is_learned.eq(False).fillna(False)].groupby("task").arm.agg(list)
    notes = never.map(
        lambda own: "not learned" + ("" if len(own) == len(arms) else f" by {own[0]}")
    )
    named = tasks.to_frame().assign(notes=notes).reset_index()
    return text_table(named, ["task"], numbers, ["notes"])
