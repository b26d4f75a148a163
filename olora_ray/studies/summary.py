"""The tables that sum up a study when it ends."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean

import pandas as pd

from olora_ray.analysis.formats import rows_as_terminal
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.contrasts import comparisons
from olora_ray.analysis.tables.earlier import NOT_MEASURED, earlier_tasks
from olora_ray.data.orders import Order
from olora_ray.domain.accuracy_matrix import is_learned
from olora_ray.domain.examples import Split
from olora_ray.runs.run import RunSummary
from olora_ray.runs.settings import Settings
from olora_ray.search.space.space import value_at
from olora_ray.settings.declarations import PER_TASK
from olora_ray.utils.text import listed, printable

_METRICS = {
    "average_accuracy": "average",
    "learning_accuracy": "learning",
    "forgetting": "forgetting",
}
_SAMPLED = _METRICS | {"forgetting": "forgetting (sampled)"}
_NOT_LEARNED = "not learned"


def schedules(order: Order, best: Settings, published: Settings, names: Collection[str]) -> str:
    """Make tables of a winner's settings beside the published ones.

    A setting has columns only if it differs between tasks. Each of the others takes one row.
    """
    by_task = [
        name
        for name in names
        if name in PER_TASK and any(len(set(getattr(own, name))) > 1 for own in (best, published))
    ]
    tasks = [
        {"position": position, "task": task}
        | {name: _plain(best.at(position)[name]) for name in by_task}
        | {f"published {name}": _plain(published.at(position)[name]) for name in by_task}
        for position, task in enumerate(order.tasks, start=1)
    ]
    shared = [
        {
            "for all tasks": name,
            "value": _plain(value_at(best, name, 1)),
            "published": _plain(value_at(published, name, 1)),
        }
        for name in names
        if name not in by_task
    ]
    return "\n\n".join(rows_as_terminal(rows) for rows in (tasks, shared) if rows)


def metrics(scored: RunSummary, split: Split) -> dict[str, float]:
    """Return a run's headline metrics, by their headings."""
    shown = _SAMPLED if scored.run.settings.matrix == "sampled" else _METRICS
    return {heading: scored.metrics[split][name] for name, heading in shown.items()}


def contrasts(
    results: Results, labels: Sequence[str], split: Split, order: Order | None, *, ahead: bool
) -> str:
    """Make a table of each label's means over seeds, and its paired difference from the first.

    The difference is in average accuracy. It is the first label's minus the other's if `ahead`, and
    otherwise the other way round.
    """
    runs = results.runs[results.runs.label.isin(labels) & ~results.runs.searched]
    gaps = comparisons(results)
    gaps = gaps[(gaps.split == split) & (gaps.metric == "average_accuracy")]
    if order:
        runs, gaps = (rows[rows.task_order == order.name] for rows in (runs, gaps))
    reference = labels[0]
    side = "against" if ahead else "label"
    gaps = gaps[gaps["label" if ahead else "against"] == reference]
    scored = results.metrics[results.metrics.split == split]
    scored = scored[scored.run_id.isin(runs.run_id[runs.status == "complete"])]
    scored = scored.drop_duplicates(["label", "seed"], keep="last")
    shown = dict(_SAMPLED if (scored.matrix == "sampled").any() else _METRICS)
    if scored.forgetting.isna().all() and scored.backward_transfer.notna().any():
        del shown["forgetting"]
    if shown != _METRICS:
        shown["backward_transfer"] = "backward transfer"
    heading = f"{reference} minus this" if ahead else f"minus {reference}"
    present = set(runs.label)
    rows = []
    for label in labels:
        if label not in present:
            continue
        own, seeds = runs[runs.label == label], scored[scored.label == label]
        row: dict[str, object] = {"schedule": str(label), "constraint": own.form.iloc[-1]}
        row |= {"seeds": len(seeds), **{name: seeds[key].mean() for key, name in shown.items()}}
        row |= dict.fromkeys([heading, "95% interval", "verdict"], "")
        for gap in gaps[gaps[side] == label].itertuples():
            ends = "" if pd.isna(gap.low) else f"{gap.low:+z.1f} to {gap.high:+z.1f}"
            row |= {heading: f"{gap.difference:+z.1f}", "95% interval": ends}
            row |= {"verdict": gap.verdict}
        failed = own[own.status == "failed"].sort_values("seed").itertuples()
        row |= {"failed": "; ".join(f"seed {run.seed}: {run.error}" for run in failed)}
        rows.append(row | {"note": own.caveat.iloc[-1]})
    return rows_as_terminal(rows)


def tasks(results: Results, run_ids: Mapping[str, Iterable[str]], split: Split, caveat: str) -> str:
    """Make a table of each task's accuracy beside that of its most common answer.

    `run_ids` has the runs of each label. The table has the means of the first label's. Of the
    others, only the tasks that were not learned are named. Empty if there are no runs.
    """
    cells = results.cells[results.cells.split == split].sort_values(["learned_at", "position"])
    by_label = {label: cells[cells.run_id.isin(list(own))] for label, own in run_ids.items()}
    rows = {
        label: [_task_row(task) for _, task in own.groupby("eval_task", sort=False)]
        for label, own in by_label.items()
        if not own.empty
    }
    if not rows:
        return ""
    first, *others = rows
    lines = [f"Each task on {split}, {first}{caveat}:", rows_as_terminal(rows[first])]
    for label in others:
        if names := [str(row["task"]) for row in rows[label] if row["note"] == _NOT_LEARNED]:
            lines.append(printable(f"Not learned under {label}: {', '.join(names)}."))
    if any(row["note"] for own in rows.values() for row in own):
        lines.append("A task that never passes its most common answer has nothing to forget.")
    return "\n".join(lines)


def _task_row(cells: pd.DataFrame) -> dict[str, object]:
    """Sum up one task, from its scores in the sequence of the stages."""
    runs, most_common = cells.groupby("run_id").accuracy, cells.most_common.mean()
    known = runs.max() if pd.notna(most_common) else []  # Older stores did not record it.
    failed = sum(not is_learned(best, most_common) for best in known)
    share = f" in {failed} of {runs.ngroups} runs" if failed < runs.ngroups else ""
    return {
        "task": cells.eval_task.iloc[0],
        "learned": runs.first().mean(),
        "at the end": runs.last().mean(),
        "most common answer": most_common,
        "note": _NOT_LEARNED + share if failed else "",
    }


def failures(runs: Sequence[RunSummary]) -> str:
    """List the runs that failed, with their causes. Empty if none did."""
    lines = [f"{s.run.order}, seed {s.run.seed}: {s.error}" for s in runs if s.error]
    return "\n".join(["Failed:", *sorted(lines)]) if lines else ""


def watched(runs: Sequence[RunSummary], caveat: str) -> str:
    """Make a table of the watched tasks' accuracy before and after. Empty if there are none."""
    groups = defaultdict(list)
    for scored in runs:
        for task, pair in scored.watched.items():
            groups[task, scored.run.order.name, scored.run.label].append(pair)
    rows = [
        dict(zip(("task", "order", "schedule"), key, strict=True))
        | {"seeds": len(pairs), "before": fmean(p[0] for p in pairs)}
        | {"after": fmean(p[1] for p in pairs)}
        for key, pairs in groups.items()
    ]
    if not rows:
        return ""
    return f"Accuracy on tasks that were only watched{caveat}:\n{rows_as_terminal(rows)}"


def earlier(results: Results, run_ids: Collection[str], caveat: str) -> str:
    """Make a table of what some runs did to the tasks of the run that they go on from."""
    rows = earlier_tasks(results.only(results.runs.run_id.isin(run_ids)))
    if rows.empty:
        return ""
    split = "test" if (rows.split == "test").any() else "validation"
    rows = rows[rows.split == split]
    table = [
        {"schedule": row.schedule, "order": row.task_order if rows.task_order.nunique() > 1 else ""}
        | {"task": row.eval_task, "seeds": row.seeds}
        | {"before": row.before, "after": NOT_MEASURED if pd.isna(row.after) else row.after}
        | {"forecast change": row.forecast_change}
        for row in rows.itertuples()
    ]
    lines = [f"Earlier tasks on {split}{caveat}:", rows_as_terminal(table)]
    if missing := list(rows.eval_task[rows.after.isna()].unique()):
        lines.append(
            f"No {split} rows of {listed(missing, 8)} are at hand, so the average accuracy and the "
            f"forgetting of the whole stream are {NOT_MEASURED}."
        )
    else:
        lines.append("They count in the average and in forgetting, but not in learning.")
    return "\n".join(lines)


def total_failure(runs: Sequence[RunSummary]) -> str | None:
    """Give the cause if every run that ended has failed, and otherwise None."""
    if runs and all(scored.error for scored in runs):
        return f"every run failed. The first: {runs[0].error}"
    return None


def _plain(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_plain, value))
    if value is None:
        return "unset"
    return f"{value:g}" if isinstance(value, float) else str(value)
