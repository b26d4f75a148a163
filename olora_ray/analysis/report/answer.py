"""The answer of a study in plain words. The intervals behind it are in the study's table.

No sentence is stronger than its verdict, and no test score decides which arm is spoken of.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.selection import every_trial_failed
from olora_ray.analysis.report.studies import (
    Comparison,
    ReportedStudy,
    Search,
    Trials,
    Variants,
    negated,
)
from olora_ray.analysis.report.wording import METRIC_NAMES, count, listed, points
from olora_ray.analysis.results import earlier_tasks_by_run
from olora_ray.analysis.stats.intervals import DESCRIPTIVE, HIGHER, LOWER, OPEN, SAME, TOO_FEW_ROWS
from olora_ray.analysis.tables.earlier import NOT_MEASURED, earlier_tasks
from olora_ray.analysis.tables.names import readable_form
from olora_ray.domain.labels import Label

_MOST_LEVELS = 3


def sentences(chapter: Chapter) -> list[str]:
    """Say which settings curb forgetting, as far as the subject of a chapter can tell."""
    return answer_of(chapter.subject)


def answer_of(study: ReportedStudy) -> list[str]:
    """Say what a study found, and what to use."""
    if unmeasured := _unmeasured(study):
        said = _without_old_rows(study, unmeasured)
    elif study.scored.average_accuracy.isna().all() and study.contrasts.empty:
        said = ["No run has been scored on its whole order yet."]
    elif isinstance(study, Trials):
        said = _of_trials(study)
    elif study.contrasts.empty:
        said = [*_levels(study), _nothing_to_compare(study)]
    elif isinstance(study, Search):
        said = _of_search(study)
    elif isinstance(study, Variants):
        said = _of_variants(study)
    else:
        said = [_of_arm(study, study.arms[0]), _budgets(study)]
    return [_capitalised(text) for text in (*said, _failures(study)) if text]


def scope(study: ReportedStudy) -> str:
    """Say what kind of study it is, on which tasks, and on how many rows it is scored."""
    runs, scores = study.results.runs, study.results.scores
    orders = list(runs.task_order.unique())
    tasks = _span(runs.tasks.map(len), "task")
    text = f"{study.kind} on {tasks} ({wording.orders_in_words(orders)})"
    if len(orders) == 1 and not orders[0].isdigit() and len(runs.tasks.iloc[0]) > 5:
        text = f"{study.kind} on {tasks}"
    if earlier := max(map(len, earlier_tasks_by_run(runs).values())):
        text += f" after {count(earlier, 'earlier task')}"
    rows = scores.examples[scores.split == study.split].dropna()
    if len(rows):
        text += f", scored on {_span(rows, f'{study.split} row')} a task"
    return f"{text}."


def _span(numbers: "pd.Series[Any]", noun: str) -> str:
    low, high = int(numbers.min()), int(numbers.max())
    return (f"{low:,} to " if low < high else "") + count(high, noun)


def _unmeasured(study: ReportedStudy) -> list[str]:
    """List the earlier tasks for which some of a study's runs had no rows."""
    if study.scored.earlier_tasks.isna().all():
        return []
    rows = earlier_tasks(study.results)
    return list(rows.eval_task[(rows.split == study.split) & rows.after.isna()].unique())


def _without_old_rows(study: ReportedStudy, unmeasured: list[str]) -> list[str]:
    whole = study.scored[study.scored.whole]
    learned = whole.groupby("arm", sort=False).learning_accuracy.mean()[:_MOST_LEVELS]
    levels = listed([f"{study.mention(str(arm))} to {mean:.1f}" for arm, mean in learned.items()])
    said = [
        f"Average accuracy and forgetting are {NOT_MEASURED}, since no {study.split} rows of "
        f"{listed(unmeasured, 5)} are at hand.",
        f"The new tasks were learned on {study.split} by {levels}.",
    ]
    if isinstance(study, Search | Trials) and study.advice.arm:
        why = "which the search chose on validation and by the forecast of forgetting"
        return [*said, f"Use {study.mention(study.advice.arm)}, {why}."]
    return [*said, "Learning alone cannot say which settings to use. The command tune can."]


def _of_search(study: Search) -> list[str]:
    winner, *rival = study.featured
    labels = dict(zip(study.runs.label, study.runs.arm, strict=True))
    rows = negated(study.contrasts[study.contrasts.metric == "average_accuracy"])
    verdicts = dict(zip(rows.arm, rows.verdict, strict=True))
    said = [_of_arm(study, rival[0], is_reversed=True)] if rival else list(_levels(study))[:1]
    if standings := _standings(study, rows[~rows.arm.isin(rival) & (rows.verdict != SAME)]):
        parts = [f"{how} {listed(arms, 3)}" for how, arms in standings]
        said.append(f"It ends {', and '.join(parts)}.")

    use = f"Use {study.mention(winner)}, which the search chose on validation."
    constant = labels.get(Label.BEST_CONSTANT)
    same = [arm for arm, verdict in verdicts.items() if verdict == SAME]
    if constant in same:
        use += " It is also the best constant, so one value serves all tasks."
    elif same:
        use += f" It is the same schedule as {listed(list(map(study.mention, same)))}."
    if ahead := [study.mention(arm) for arm, verdict in verdicts.items() if verdict == LOWER]:
        use += f" Take care: on test it is clearly below {listed(ahead)}."
    elif constant and verdicts.get(constant, SAME) not in (SAME, HIGHER):
        use += (
            f" If you want something simpler, {study.mention(constant)} is not shown to be worse."
        )
    return [*said, use]


def _of_trials(study: Trials) -> list[str]:
    if every_trial_failed(study.results.runs):
        return ["Every trial failed, so nothing is advised."]
    luck = "It was picked on these same rows, so expect less on new ones."
    said = [f"{next(_levels(study))} {luck}"]
    if study.advice.arm is None:
        return [*said, "The search has no winner yet, so nothing is advised."]
    return [
        *said,
        "No fresh seeds have confirmed it on test, so it is not shown to beat any rival.",
    ]


def _of_variants(study: Variants) -> list[str]:
    assert study.reference is not None
    compared = list(study.contrasts.arm.unique())
    lead = next((arm for arm in study.featured if arm in compared), compared[0])
    is_sweep = study.trends.sweep.nunique() == 1 and len(compared) > 1
    stated = [] if is_sweep and study.advice.arm != lead else [lead]
    said = [_of_arm(study, arm) for arm in stated] + ([_of_trend(study)] if is_sweep else [])
    rows = study.contrasts[study.contrasts.metric == "average_accuracy"]
    rows = rows[~rows.arm.isin(stated) & ~(is_sweep & rows.verdict.isin(OPEN))]
    if standings := _standings(study, rows):
        sides = [study.mention(study.reference), *["it"] * len(standings)]
        parts = [
            f"{listed(arms, 3)} {'end' if arms[1:] else 'ends'} {how} {side}"
            for (how, arms), side in zip(standings, sides, strict=False)
        ]
        said.append(f"{'; '.join(parts)}.")
    return [*said, _advice(study)]


def _of_arm(study: ReportedStudy, arm: str, *, is_reversed: bool = False) -> str:
    """Say what an arm did against the reference, or the reference against that arm."""
    assert study.reference is not None
    rows = study.contrasts[study.contrasts.arm == arm]
    one, other = (study.reference, arm) if is_reversed else (arm, study.reference)
    found = {row.metric: row for row in (negated(rows) if is_reversed else rows).itertuples()}
    subject, against = study.mention(one), study.mention(other)
    average = found["average_accuracy"]
    if average.verdict == SAME:
        return f"{subject} and {against} are the same runs."
    before = study.scored.forgetting[study.scored.arm == other].mean()
    margin = study.results.margin
    clauses = _clauses(found, before, margin, ("forgot as much", "learned as much"))
    end = f"{points(average.difference)} {'above' if average.difference >= 0 else 'below'}"
    if wording.mark(average.verdict) == "=":
        end = f"within {margin:g} points of"
    # "So" claims a cause, which takes both parts of the average to be settled.
    is_explained = not any(row.verdict in OPEN for row in found.values())
    lead = f"{' and '.join(clauses)}, {'so it' if is_explained else 'and'} " if clauses else ""
    said = f"{subject} {lead}ends {end} {against}, over {wording.support(average)}."
    return said + _doubts(found, margin)


def _of_trend(study: ReportedStudy) -> str:
    found = {row.metric: row for row in study.trends.itertuples()}
    average, margin = found["average_accuracy"], study.results.margin
    clauses = _clauses(found, 0, margin, ("left forgetting as it was", "left learning as it was"))
    verb = "raise" if average.difference >= 0 else "lower"
    verb = f"seems to {verb}" if average.verdict in OPEN else f"{verb.removesuffix('e')}ed"
    end = f"{verb} average accuracy by {points(average.difference)}"
    if wording.mark(average.verdict) == "=":
        end = f"moved average accuracy by under {margin:g} points"
    subject = f"Raising {readable_form(average.sweep)} from {average.span}"
    said = f"{subject} {listed([*clauses, end])}, over {wording.support(average)}."
    return said + _doubts(found, margin)


def _clauses(
    found: dict[str, Any], before: float, margin: float, unchanged: tuple[str, str]
) -> list[str]:
    """Word what is settled of forgetting and learning. With one seed, word what stood out.

    Args:
        before: the forgetting of the other side.
        unchanged: the words for no difference in forgetting, and in learning.
    """
    phrases = {
        "forgetting": ("added {} of forgetting", "cut forgetting by {}"),
        "learning_accuracy": ("gained {} of learning", "cost {} of learning"),
    }
    clauses = []
    for (metric, (more, less)), same in zip(phrases.items(), unchanged, strict=True):
        if (row := found.get(metric)) is None:
            continue
        is_stopped = metric == "forgetting" and before + row.high < margin <= before
        if row.verdict == LOWER and is_stopped:
            clauses.append("stopped the forgetting")
        elif row.verdict in (HIGHER, LOWER) or (
            row.verdict == DESCRIPTIVE and abs(row.difference) >= margin
        ):
            clauses.append((more if row.difference > 0 else less).format(points(row.difference)))
        elif row.verdict not in OPEN:
            clauses.append(same)
    return clauses


def _doubts(found: dict[str, Any], margin: float) -> str:
    """Say which of a contrast's metrics are not settled, and what is lacking."""
    rows = [found[m] for m in METRIC_NAMES if m in found and found[m].verdict in OPEN]
    if not rows:
        return ""
    if rows[0].verdict == DESCRIPTIVE:
        return " One seed gives no interval, so any of that may be luck."
    short_of_rows = [METRIC_NAMES[row.metric] for row in rows if row.verdict == TOO_FEW_ROWS]
    lacking = "rows" if len(short_of_rows) == len(rows) else "seeds"
    lacking += " and rows" if short_of_rows and lacking == "seeds" else ""
    names = listed([METRIC_NAMES[row.metric] for row in rows], last="or")
    text = f"the {lacking} are too few to say whether {names} really differs."
    for row in rows:
        if row.metric == "forgetting" and abs(row.difference) >= margin:
            how = "cut" if row.difference < 0 else "raise"
            text = f"it seems to {how} forgetting by {points(row.difference)}, but {text}"
    if short_of_rows:
        which = f"For {listed(short_of_rows)}, more" if lacking != "rows" else "More"
        text += f" {which} {rows[0].split} rows would help, and more seeds alone would not."
    return f" {text[0].upper()}{text[1:]}"


def _standings(study: ReportedStudy, rows: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """Group arms by their verdict, as in ("clearly above", arms). One seed says nothing."""
    rows = rows[rows.verdict != DESCRIPTIVE]
    groups = {
        "clearly above": rows.verdict == HIGHER,
        "clearly below": rows.verdict == LOWER,
        f"within {study.results.margin:g} points of": rows.verdict.map(wording.mark) == "=",
        "neither clearly above nor below": rows.verdict.isin(OPEN),
    }
    return [
        (how, list(map(study.mention, rows.arm[own]))) for how, own in groups.items() if own.any()
    ]


def _advice(study: Variants) -> str:
    advice = study.advice
    if advice.arm is None:
        means = study.validation_means.drop(list(advice.left_out), errors="ignore")
        if means.empty:
            return (
                "These runs have no validation scores, and test never chooses: nothing is advised."
            )
        highest = f"On validation, {study.mention(means.idxmax())} scored highest."
        return f"Nothing can be advised on so few runs. {highest}{_caveat(study, means.idxmax())}"
    arm = study.mention(advice.arm)
    beaten, level = (
        listed([study.mention(name) for name in names], 3) if names else ""
        for names in (advice.rivals(beaten=True), advice.rivals(beaten=False))
    )
    if not level:
        why = f"on validation it clearly beats {beaten}" if beaten else "no other arm is fit to use"
        text = f"Use {arm}: {why}."
    elif beaten:
        text = f"Use {arm}. On validation it clearly beats {beaten}. It is level with {level}, "
        text += f"and {advice.reason}."
    else:
        text = f"Validation does not separate {arm} from {level}. "
        text += f"Use {arm} for now, since it {advice.reason}."
    return text + _caveat(study, advice.arm) + _warning(study)


def _caveat(study: ReportedStudy, arm: str) -> str:
    caveat = study.runs.caveat[study.runs.arm == arm].fillna("").iloc[-1]
    return f" Note that it {caveat}." if caveat else ""


def _warning(study: Variants) -> str:
    """Warn where a level arm looks better than the advised one, so that the tie may not last."""
    advice, rows = study.advice, study.contrasts
    rows = rows[(rows.metric == "average_accuracy") & (rows.split == "test")]
    ahead = list(rows.arm[rows.verdict == HIGHER]) if advice.arm == study.reference else []
    if (rows.verdict[rows.arm == advice.arm] == LOWER).any():
        ahead = [study.reference]
    if ahead:
        names = listed([study.mention(arm) for arm in ahead], 3)
        return f" Take care: on test, which never chooses, it is clearly below {names}."
    if not advice.rivals(beaten=False):
        return ""
    best = advice.evidence.loc[advice.evidence.difference.idxmax()]
    if best.difference <= study.results.margin:
        return ""
    return f" That may change, as {study.mention(best.arm)} is {points(best.difference)} ahead."


def _levels(study: ReportedStudy) -> Iterator[str]:
    """Say at what accuracy the first arms ended."""
    scored = study.scored.dropna(subset="average_accuracy")
    arms = [arm for arm in dict.fromkeys([*study.featured, *study.arms]) if arm in set(scored.arm)]
    for arm in arms[:_MOST_LEVELS]:
        own = scored[scored.arm == arm]
        text = f"{study.mention(arm)} ends at {own.average_accuracy.mean():.1f} average accuracy "
        text += f"on {study.split}"
        if own.forgetting.notna().all():
            text += f", with {own.forgetting.mean():z.1f} points of forgetting"
        seeds = f" ({count(own.seed.nunique(), 'seed')})" if own.seed.notna().any() else ""
        yield f"{text}{seeds}."


def _nothing_to_compare(study: ReportedStudy) -> str:
    if isinstance(study, Search):
        return "None of its rivals has ended yet."
    return (
        "These runs make no pair of the same order and seed, so they cannot show which settings "
        "curb forgetting. The commands tune and ablate make such pairs."
    )


def _budgets(study: ReportedStudy) -> str:
    """Say how large a search each of two compared arms had."""
    assert isinstance(study, Comparison)
    row = next(study.contrasts.itertuples())
    first, second = (
        f"a search of {count(stages, 'stage')}" if stages else "no search"
        for stages in (row.search_stages, row.against_search_stages)
    )
    return f"The first had {first}, and the second had {second}."


def _failures(study: ReportedStudy) -> str:
    failed = (
        (study.runs.status == "failed").groupby(study.runs.arm, sort=False).agg(["sum", "size"])
    )
    parts = [
        f"{study.mention(str(arm))} failed in {runs['sum']} of {count(runs['size'], 'run')}"
        for arm, runs in failed[failed["sum"] > 0].iterrows()
    ]
    if not parts:
        return ""
    never = ", and such an arm is never advised" if isinstance(study, Variants) else ""
    return f"{listed(parts, 3)}. The figures leave out failed runs{never}."


def _capitalised(text: str) -> str:
    """Start a sentence with a capital, unless it starts with a name such as kfac."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "no ", "trial ")) else text
