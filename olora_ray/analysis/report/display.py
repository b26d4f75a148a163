"""A chapter's frames, worded and rounded for reading."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter, headline_metrics, one_split
from olora_ray.analysis.stats.intervals import HIGHER, LOWER
from olora_ray.analysis.tables.correlations import PREDICTORS
from olora_ray.analysis.tables.effects import SETTINGS
from olora_ray.analysis.tables.names import by_value, order_name, readable, readable_form
from olora_ray.analysis.tables.summaries import title_of
from olora_ray.domain.accuracy_matrix import HEADLINE_METRICS, METRICS
from olora_ray.methods.forms import UNCONSTRAINED

MISSING = "–"
_SPELLING: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(["schedule", "label", "against"], readable),
    **dict.fromkeys(["constraint", "against_constraint", "form", "sweep"], readable_form),
}


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    note: str
    cells: pd.DataFrame
    """Text only."""


def tables(chapter: Chapter, names: Iterable[str] | None = None) -> dict[str, Table]:
    """Those of the named tables, by default all, that have rows."""
    mark = " (generated data)" if chapter.generated else ""
    made = {}
    for name in names or _TABLES:
        title, note, make = _TABLES[name]
        rows = chapter.headline if name == "main_effects" else chapter.frames[name]
        if not rows.empty and not (cells := make(rows, chapter)).empty:
            note = note.replace("MARKS", wording.MARKS.format(margin=chapter.results.margin))
            made[name] = Table(title + mark, note, cells)
    return made


def words(name: str) -> str:
    return name.replace("_", " ")


def _main_effects(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = wording.in_three_columns(rows)
    metrics = [name for name in wording.METRIC_NAMES if name in set(rows.metric)]
    lines = []
    for name, own in rows.groupby("name", sort=False):
        found = {row.metric: row for row in own.itertuples()}
        cells = {m: f"{wording.figure(r)} {wording.mark(r.verdict)}" for m, r in found.items()}
        first = next(found[metric] for metric in metrics if metric in found)
        needed = MISSING if pd.isna(first.seeds_needed) else wording.seeds_needed(first)
        lines.append(
            {"setting": name}
            | {wording.METRIC_NAMES[metric]: cells.get(metric, MISSING) for metric in metrics}
            | {"split": first.split, "orders": str(len(first.orders.split()))}
            | {"seeds": str(first.seeds)}
            | {"seeds needed": needed.removeprefix("about ")}
        )
    table = pd.DataFrame(lines)
    usual = {"split": "test", "orders": "1", "seeds needed": MISSING}
    return table.drop(columns=[name for name, text in usual.items() if (table[name] == text).all()])


def _numbers(values: Iterable[float], style: str = "z.2f") -> list[str]:
    return [MISSING if pd.isna(value) else format(value, style) for value in values]


def _spreads(rows: pd.DataFrame, metric: str) -> list[str]:
    pairs = zip(_numbers(rows[metric]), _numbers(rows[f"{metric}_std"]), strict=True)
    return [mean if spread == MISSING else f"{mean} ± {spread}" for mean, spread in pairs]


def _intervals(rows: pd.DataFrame, value: str, style: str = "+z.1f") -> dict[str, list[str]]:
    ends = zip(_numbers(rows.low, style), _numbers(rows.high, style), strict=True)
    return {
        value: _numbers(rows[value], style),
        "95% interval": [MISSING if low == MISSING else f"{low} to {high}" for low, high in ends],
        "seeds": _numbers(rows.seeds, "d"),
        "corrected p": _numbers(rows.p, ".2g"),
        "verdict": list(rows.verdict),
    }


def _cells(rows: pd.DataFrame, texts: list[str], numbers: dict[str, list[str]]) -> pd.DataFrame:
    """Columns of text with nothing in them are dropped."""
    columns = {
        "order" if name == "task_order" else words(name): [
            "" if pd.isna(value) else _SPELLING.get(name, str)(value) for value in rows[name]
        ]
        for name in texts
    }
    return pd.DataFrame({name: text for name, text in columns.items() if any(text)} | numbers)


def _measured(rows: pd.DataFrame) -> list[str]:
    return [name for name in METRICS if name != "forward_transfer" or rows[name].notna().any()]


def _paper_table(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    orders = list(rows.columns[rows.columns.get_loc("source") + 1 :])
    rows = one_split(rows, ["method", "schedule", "source"])
    means = chapter.frames["summary"]
    keys = ["setup", "method", "schedule", "split"]
    places = means[[*keys, "task_order"]].itertuples(index=False, name=None)
    spreads = dict(zip(places, _spreads(means, "average_accuracy"), strict=True))
    columns = {}
    for order in orders:
        digits = [".1f" if source == "paper" else ".2f" for source in rows.source]
        plain = [
            _numbers([value], style)[0] for value, style in zip(rows[order], digits, strict=True)
        ]
        columns[order_name(order)] = [
            spreads.get((*key, order), text)
            for key, text in zip(rows[keys].itertuples(index=False), plain, strict=True)
        ]
    names = _schedules(rows).mask(rows.source == "paper", rows.method + " (paper, T5-large)")
    return _cells(
        rows.assign(schedule=names), ["schedule", "constraint", "split", "caveat"], columns
    )


def _schedules(rows: pd.DataFrame) -> "pd.Series[str]":
    """A method with its schedule, unless that only repeats its name."""
    titles = rows.method.map(title_of)
    names = (titles + ": " + rows.schedule).str.removeprefix(": ")
    if "constraint" in rows:  # Under another constraint, only the stack of adapters is O-LoRA's.
        names = names.mask(~rows.constraint.isin(["", "olora", UNCONSTRAINED]), rows.schedule)
    return names.mask(rows.schedule == titles, titles)


def _watched(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(schedule=_schedules(rows), task=rows.eval_task, rows=rows.examples)
    texts = ["task", *(["subject"] if "subject" in rows else []), "task_order", "schedule"]
    rows = rows.sort_values(texts, key=by_value, kind="stable")
    numbers = {name: _numbers(rows[name]) for name in ("before", "after")}
    return _cells(rows, [*texts, "seeds", "rows"], numbers | {"change": _spreads(rows, "change")})


def _summary(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows, ["method", "schedule", "task_order"])
    numbers = {words(name): _spreads(rows, name) for name in _measured(rows)}
    rows = rows.assign(schedule=_schedules(rows))
    return _cells(rows, ["task_order", "schedule", "constraint", "split", "seeds"], numbers)


def _runs(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows[rows.status != "pruned"], ["run_id"])
    texts = ["run_id", "study", "role", "label", "constraint", "task_order", "seed", "split"]
    texts += ["status"] if (rows.status != "complete").any() else []
    return _cells(rows, texts, {words(name): _numbers(rows[name]) for name in _measured(rows)})


def _comparisons(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(headline_metrics(rows), ["study", "label", "against"])
    rows = rows.sort_values(["study", "task_order"], kind="stable")
    rows = rows.assign(metric=rows.metric.map(words), schedule=rows.label)
    texts = ["study"] if rows.study.nunique() > 1 else []
    texts += [
        "task_order",
        "schedule",
        "constraint",
        "against",
        "against_constraint",
        "split",
        "metric",
    ]
    return _cells(rows, texts, _intervals(rows, "difference"))


def _trends(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(headline_metrics(rows, "sweep"), ["study", "sweep"])
    texts = ["study", "task_order", "sweep", "span", "split", "metric"]
    return _cells(rows.assign(metric=rows.metric.map(words)), texts, _intervals(rows, "difference"))


def _evaluated(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(task=rows.eval_task, rows=rows.examples)
    texts = ["run_id", "label", "seed", "position", "task", "metric", "rows"]
    return _cells(rows, texts, {"score": _numbers(rows.accuracy)})


def _effects(rows: pd.DataFrame, _: Chapter, by: tuple[str, ...] = ()) -> pd.DataFrame:
    rows = rows.assign(setting=rows.setting.map(SETTINGS))
    rows = rows.sort_values(["setting", "form", "source", "split", *by], kind="stable")
    texts = ["setting", *(["form"] if (rows.form != "olora").any() else []), "source", "split"]
    raised = {"from": _numbers(rows.lower_value, ".3g"), "to": _numbers(rows.higher_value, ".3g")}
    counts = {name: _numbers(rows[name], ",d") for name in ("pairs", "orders")}
    numbers = raised | counts | _intervals(rows, "effect")
    return _cells(rows, [*texts, *by, "outcome"], numbers)


def _transfer(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.rename(columns={"task_order": "replayed_on"})
    texts = ["study", "found_on", "replayed_on", "split", "seeds"]
    return _cells(rows, texts, {"average accuracy": _spreads(rows, "average_accuracy")})


def _interference(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows, ["task", "old_task"]).sort_values("change")
    return _cells(rows, ["task", "old_task", "split"], _intervals(rows, "change"))


def _predictors(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    verdicts = {HIGHER: "goes with more loss", LOWER: "goes with less loss"}
    rows = rows.assign(
        predictor=rows.predictor.map(PREDICTORS), verdict=rows.verdict.replace(verdicts)
    )
    return _cells(rows, ["predictor", "among", "split"], _intervals(rows, "correlation", "+z.2f"))


def _forecast_lead(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    verdicts = {HIGHER: "the forecast is better", LOWER: "the forecast is worse"}
    rows = rows.assign(against=rows.against.map(PREDICTORS), verdict=rows.verdict.replace(verdicts))
    return _cells(rows, ["against", "among", "split"], _intervals(rows, "lead", "+z.2f"))


def _importances(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(setting=rows.setting.map(SETTINGS))
    numbers = {words(name): _numbers(rows[name], "+z.2f") for name in HEADLINE_METRICS}
    return _cells(rows, ["study", "task_order", "setting", "trials"], numbers)


def _compute(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    return _cells(
        rows, ["study"], {words(name): _numbers(rows[name], ",.0f") for name in rows.columns[2:]}
    )


def _additions(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.sort_values(["method", "schedule"], key=by_value, kind="stable")
    numbers = {words(n): _numbers(rows[n], ",.0f") for n in ("added_parameters", "stored_rows")}
    return _cells(rows.assign(schedule=_schedules(rows)), ["task_order", "schedule"], numbers)


def _internals(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows[rows.part.isna()], ["method", "schedule", "task_order"])
    keys = ["task_order", "method", "schedule", "split", "measure"]
    rows = rows.groupby(keys, as_index=False).value.mean().sort_values(keys, key=by_value)
    texts = ["task_order", "schedule", "split", "measure"]
    return _cells(rows.assign(schedule=_schedules(rows)), texts, {"%": _numbers(rows.value)})


def _curriculum(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    names = ("progress", "novelty", "accuracy", "needed")
    numbers = {name: _numbers(rows[name]) for name in names} | {"result": list(rows.result)}
    return _cells(rows, ["study", "step", "position", "task"], numbers)


_UNPLANNED = "About one interval in twenty excludes 0 by chance. The verdicts allow for that."
_TABLES: dict[str, tuple[str, str, Callable[[pd.DataFrame, Chapter], pd.DataFrame]]] = {
    "main_effects": (
        "What each setting did",
        "Points, with 95% intervals. MARKS Verdicts are corrected for all contrasts of a study, so "
        "an interval may exclude 0 and earn none. A sweep has its trend within seeds, from its "
        "first value to its last. The seeds needed are for the first column. A † marks minus "
        "backward transfer in the place of forgetting.",
        _main_effects,
    ),
    "paper_table": (
        "Average accuracy by order",
        "Mean ± standard deviation over seeds, without search trials. The paper's T5-large "
        "figures appear only beside T5-large on the whole benchmark, and beside imported logs, "
        "which do not record their model.",
        _paper_table,
    ),
    "summary": (
        "Every metric, over seeds",
        "Mean ± standard deviation. A dash marks a metric that needs a score which is missing.",
        _summary,
    ),
    "watched": (
        "Tasks that were only watched",
        "Accuracy of the most likely option, before and after the stream.",
        _watched,
    ),
    "watched_by_subject": ("Watched tasks by subject", "Most subjects have few rows.", _watched),
    "evaluated": ("Scores added by evaluate", "They are in no metric of a run.", _evaluated),
    "trends": (
        "Trends along each sweep",
        "The change from the first value to the last, along a straight line through each seed's "
        "scores. The values are spaced evenly.",
        _trends,
    ),
    "comparisons": (
        "Paired runs",
        "Each schedule minus its reference of the same order and seed, in points.",
        _comparisons,
    ),
    "effects": (
        "What raising a setting did",
        "Points of accuracy under the higher value minus the lower. Siblings show one task's "
        "effect, twins the effect accumulated along the stream.",
        _effects,
    ),
    "effects_by_position": ("Effects by position", _UNPLANNED, partial(_effects, by=("position",))),
    "effects_by_task": ("Effects by task", _UNPLANNED, partial(_effects, by=("task",))),
    "transfer": ("Transfer across orders", "Mean ± standard deviation over seeds.", _transfer),
    "interference": (
        "Which task hurts which",
        f"Change in an old task's accuracy while a task was learned, worst first. {_UNPLANNED}",
        _interference,
    ),
    "predictors": (
        "What predicts forgetting?",
        "Rank correlation with the old-task accuracy that a stage lost. Overlap grows with "
        "position anyway, so trust the rows that compare stages of the same task.",
        _predictors,
    ),
    "forecast_lead": (
        "Does the forecast predict it better?",
        "The forecast's rank correlation minus the other's, on the stages that have a forecast.",
        _forecast_lead,
    ),
    "importances": (
        "Correlations over search trials",
        "Rank correlation of a setting's mean with each validation metric. The sampler moved "
        "several settings at once, so these are not effects.",
        _importances,
    ),
    "compute": (
        "Compute",
        "Saved is what the reused stages would have cost if every run had started afresh.",
        _compute,
    ),
    "additions": ("What each method adds", "At the end of the stream.", _additions),
    "internals": (
        "Routing and retrieval",
        "At the end of the stream, as means over tasks and seeds.",
        _internals,
    ),
    "curriculum": ("Every attempt of the curriculum", "Accuracy is on validation.", _curriculum),
    "runs": ("Every run", "Pruned runs have no metrics and are not listed.", _runs),
}
