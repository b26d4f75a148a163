"""What to run next: the commands that would settle a study's open questions, with their cost."""

from collections.abc import Iterable, Iterator
from itertools import count, islice, product
from typing import Any, NamedTuple

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.advice import copies_norms
from olora_ray.analysis.report.commands import Flags, has_flag, study_command, train_commands
from olora_ray.analysis.report.studies import Ablation, ReportedStudy, Search, Trials
from olora_ray.analysis.report.wording import METRIC_NAMES
from olora_ray.analysis.stats.intervals import OPEN, TOO_FEW_ROWS
from olora_ray.analysis.tables.names import readable_form
from olora_ray.analysis.tables.searches import hardware_names
from olora_ray.domain.labels import CONTENDERS, Label

MOST_SUGGESTED = 50
"""A question that needs more seeds than this is not worth a command."""
_FEWEST_SEEDS = 3


class Step(NamedTuple):
    """Commands that would settle one question."""

    study: str
    purpose: str
    commands: list[str]
    hours: float
    """An estimate from what the study's own stages took. NaN if they have no times."""
    hardware: str
    changes_answer: bool
    """Whether it could change what is advised, and not only how much is known of it."""

    @property
    def cost(self) -> str:
        if pd.isna(self.hours):
            return "Its cost is not known."
        about = "about " if self.hours >= 1 / 60 else ""
        return f"It costs {about}{wording.duration(self.hours)} on {self.hardware}."


class _Question(NamedTuple):
    asks: str
    row: Any
    """The contrast whose verdict is open."""
    arms: list[str]
    changes_answer: bool


def next_steps(studies: Iterable[ReportedStudy]) -> list[Step]:
    """List the steps of each study in turn. Those that could change its answer come first."""
    return [step for study in studies for step in _steps_of(study)]


def _steps_of(study: ReportedStudy) -> list[Step]:
    if isinstance(study, Trials):
        return list(_confirmation(study))
    steps: dict[bool, Step] = {}
    for question in _questions(study):
        if question.changes_answer not in steps and (step := _step(study, question)):
            steps[question.changes_answer] = step
    if len(steps) > 1 and steps[True].commands == steps[False].commands:
        del steps[False]
    return [steps[key] for key in sorted(steps, reverse=True)]


def _questions(study: ReportedStudy) -> Iterator[_Question]:
    """Yield the open questions, the more important first."""
    advice, reference = study.advice, study.reference
    if reference is None:
        return
    if advice.arm and not advice.evidence.empty:
        ahead = advice.evidence[~advice.evidence.is_beaten & (advice.evidence.difference > 0)]
        for row in _open(ahead.sort_values("difference", ascending=False)):
            asks = f"whether {study.mention(row.arm)} should replace {study.mention(advice.arm)}"
            yield _Question(asks, row, [advice.arm, row.arm], True)
    contrasts = study.contrasts
    if contrasts.covers.isna().all():
        for row in islice(_open(contrasts), 1):
            yield _Question("which of these differences are more than luck", row, study.arms, True)
        return
    is_search = isinstance(study, Search)
    trends = study.trends[study.trends.metric == "forgetting"]
    for row in _open(trends[:0] if is_search else trends):
        asks = f"whether raising {readable_form(row.sweep)} changes forgetting"
        yield _Question(asks, row, study.arms, False)
    is_main = contrasts.arm.isin(study.arms if is_search else study.featured)
    for own, metric in product((is_main, ~is_main), ("average_accuracy", "forgetting")):
        for row in _open(contrasts[own & (contrasts.metric == metric)]):
            sides = f"{study.mention(row.arm)} and {study.mention(reference)}"
            asks = f"whether {sides} differ in {METRIC_NAMES[metric]}"
            is_decisive = is_search and metric == "average_accuracy"
            yield _Question(asks, row, [reference, row.arm], is_decisive)


def _open(rows: pd.DataFrame) -> Iterator[Any]:
    rows = rows[rows.verdict.isin(OPEN)]
    if len(rows):
        is_affordable = rows.seeds_needed <= rows.seeds.clip(lower=MOST_SUGGESTED)
        yield from rows[is_affordable].itertuples()


def _step(study: ReportedStudy, question: _Question) -> Step | None:
    """Write the step that settles a question, unless that takes rows or inputs that are lacking."""
    row, runs = question.row, study.runs[study.runs.arm.isin(question.arms)]
    changes = _more_rows(study, row) if row.verdict == TOO_FEW_ROWS else {}
    if changes is None:
        return None
    present = sorted(set(runs.seed.dropna()))
    fresh = count(max(study.results.runs.seed.dropna(), default=0) + 1)
    seeds = [*present, *islice(fresh, max(row.seeds_needed - len(present), 0))]
    done = set.intersection(*(set(own) for _, own in runs.groupby("arm").seed))
    new = seeds if changes else [seed for seed in seeds if seed not in done]
    if not new:  # The seeds that it lacks have failed.
        return None

    command = None
    if isinstance(study, Search):
        flags: Flags = {"--confirm": [len(seeds)], "--max-seeds": None}
        if command := study_command(
            study.results, study.name, _apart(study, flags, changes), changes
        ):
            runs = study.results.runs.query("role == 'confirmation' and not searched")
    elif isinstance(study, Ablation):
        labels = list(dict.fromkeys([Label.BASE, *runs.label]))
        is_part = len(labels) < len(study.arms) and not any(n.startswith("-") for n in labels)
        flags = {"--only": labels if is_part else None, "--seed": new}
        if command := study_command(
            study.results, study.name, _apart(study, flags, changes), changes
        ):
            runs = study.runs[study.runs.label.isin(labels)] if is_part else study.runs
    commands = [command] if command else _by_train(study, question.arms, seeds, changes)
    if not commands:
        return None
    # Without a record, the commands go to another store, which has none of the stages.
    is_stored = runs.study.isin(list(study.results.commands)).all()
    factor = row.rows_factor if changes else 1
    hours, hardware = _cost(study, runs, len(new if is_stored else seeds), factor)
    purpose = f"To learn {question.asks} takes {wording.to_settle(row)}."
    if changes:
        purpose += " More seeds alone would not do. A task that has fewer rows uses all of them."
    return Step(study.name, purpose, commands, hours, hardware, question.changes_answer)


def _more_rows(study: ReportedStudy, row: Any) -> dict[str, int] | None:
    """Return the setting that scores more rows, or None if no task has rows to spare."""
    setting = f"{row.split}_rows"
    limit, scores = study.runs[setting].max(), study.results.scores
    if pd.isna(limit) or not (scores.examples[scores.split == row.split] == limit).any():
        return None
    return {setting: int(limit * row.rows_factor)}


def _apart(study: ReportedStudy, flags: Flags, changes: dict[str, int]) -> Flags:
    """Add a new name to the flags of a study that changes a setting, and so is another study."""
    if not (changes and has_flag(study.results, study.name, "--study")):
        return flags
    ((setting, rows),) = changes.items()
    return {**flags, "--study": [f"{study.name[:70]}-{setting}-{rows}"]}


def _by_train(
    study: ReportedStudy, arms: list[str], seeds: list[int], changes: dict[str, int]
) -> list[str]:
    """Write a `train` command for each arm, whose runs the report will then compare."""
    commands = []
    for arm in arms:
        runs = study.runs[study.runs.arm == arm]
        is_copy = study.is_same_as_reference(arm) or any(map(copies_norms, runs.itertuples()))
        if not is_copy:
            own = train_commands(study.results, runs, seeds, changes)
            commands += own or [""]
    return commands if all(commands) and len(commands) > 1 else []


def _confirmation(study: Trials) -> Iterator[Step]:
    """Suggest confirming the winner of a search, where its tasks are known to have test rows."""
    if study.advice.arm is None:
        return
    run = next(study.winners.itertuples())
    scores = study.all_results.scores
    is_tested = set(run.tasks) <= set(scores.eval_task[scores.split == "test"])
    flags = {"--confirm": [_FEWEST_SEEDS]}
    command = study_command(study.results, study.name, flags)
    if command and (is_tested or not run.data_source.startswith("folder:")):
        # The winner runs beside the best constant, the published schedule and no constraint.
        hours, hardware = _cost(study, study.winners, _FEWEST_SEEDS * (len(CONTENDERS) - 1))
        purpose = f"To learn whether {study.mention(run.arm)} beats its rivals, confirm it on test."
        yield Step(study.name, purpose, [command], hours, hardware, True)


def _cost(
    study: ReportedStudy, runs: pd.DataFrame, seeds: int, factor: int = 1
) -> tuple[float, str]:
    """Return the hours that so many seeds of some runs would take, and on which hardware.

    Args:
        factor: how many times as many rows they would be scored on.
    """
    stages = study.results.stages.merge(runs[["run_id", "seed", "device", "workers"]])
    stages = stages.drop_duplicates("stage_id").dropna(subset="train_seconds")
    if stages.empty:
        return float("nan"), ""
    seconds = stages.train_seconds + factor * stages.eval_seconds.fillna(0)
    by_seed = seconds.groupby(stages.seed).agg(["sum", "size"])
    whole = by_seed["sum"][by_seed["size"] == by_seed["size"].max()]
    return seeds * whole.mean() / 3600, hardware_names(stages).mode().iloc[0]
