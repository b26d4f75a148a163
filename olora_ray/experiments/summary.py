"""The tables that sum up a study when it ends."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import pandas as pd

from olora_ray.analysis.formats import as_terminal
from olora_ray.analysis.intervals import paired_interval
from olora_ray.data.catalogue import Order
from olora_ray.declarations import PER_TASK
from olora_ray.errors import StudyError
from olora_ray.recipe import Split
from olora_ray.runs.run import RunSummary
from olora_ray.settings.schema import Settings

_METRICS = {
    "average_accuracy": "average",
    "learning_accuracy": "learning",
    "forgetting": "forgetting",
}


def table(rows: Sequence[Mapping[str, object]]) -> str:
    return as_terminal(pd.DataFrame(rows).map(_text))


def schedules(order: Order, best: Settings, published: Settings, names: Iterable[str]) -> str:
    per_task = [name for name in names if name in PER_TASK]
    rows = [
        {"position": position, "task": task}
        | {name: f"{_plain(best.at(position)[name])}" for name in per_task}
        | {f"published {name}": _plain(published.at(position)[name]) for name in per_task}
        for position, task in enumerate(order.tasks, start=1)
    ]
    whole = [f"{name}: {getattr(best, name)}" for name in names if name not in PER_TASK]
    return "\n".join([table(rows), *whole])


def metrics(scored: RunSummary, split: Split) -> dict[str, float]:
    return {heading: scored.metrics[split][name] for name, heading in _METRICS.items()}


def contrasts(runs: Sequence[RunSummary], split: Split, reference: str, *, ahead: bool) -> str:
    """Each label's mean over seeds, and its paired difference in average accuracy.

    The difference is `reference` minus the label if `ahead`, and else the other way round.
    """
    by_label: defaultdict[str, dict[int, dict[str, float]]] = defaultdict(dict)
    failed = defaultdict(list)
    for scored in runs:
        seeds = by_label[scored.run.label]
        if scored.error is None:
            seeds[scored.run.seed] = metrics(scored, split)
        else:
            failed[scored.run.label].append(_failure(scored))
    caveats = {scored.run.label: scored.run.settings.caveat for scored in runs}
    forms = {scored.run.label: scored.run.settings.form for scored in runs}
    twins = by_label.get(reference, {})
    heading = f"{reference} minus this" if ahead else f"minus {reference}"
    rows = []
    for label, seeds in by_label.items():
        row: dict[str, object] = {"schedule": str(label)}
        row |= {"constraint": forms[label]} if any(forms.values()) else {}
        row |= {"seeds": len(seeds)}
        row |= {name: _mean([m[name] for m in seeds.values()]) for name in _METRICS.values()}
        gaps = [seeds[seed]["average"] - twins[seed]["average"] for seed in seeds if seed in twins]
        row |= dict.fromkeys([heading, "95% interval", "verdict"], "")
        if label != reference and gaps:
            gap = paired_interval([-gap for gap in gaps] if ahead else gaps)
            ends = f"{gap.low:+z.1f} to {gap.high:+z.1f}" if gap.pairs > 1 else ""
            row |= {heading: f"{gap.mean:+z.1f}", "95% interval": ends, "verdict": gap.verdict}
        row |= {"failed": "; ".join(sorted(failed[label]))} if any(failed.values()) else {}
        rows.append(row | ({"note": caveats[label]} if any(caveats.values()) else {}))
    return table(rows)


def failures(runs: Sequence[RunSummary]) -> str:
    lines = [f"{scored.run.order}, {_failure(scored)}" for scored in runs if scored.error]
    return "\n".join(["Failed:", *sorted(lines)]) if lines else ""


def _failure(scored: RunSummary) -> str:
    return f"seed {scored.run.seed}: {scored.error}"


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan


def watched(runs: Sequence[RunSummary], caveat: str) -> str:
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
    return f"Accuracy on tasks that were only watched{caveat}:\n{table(rows)}" if rows else ""


def require_success(errors: Sequence[str | None]) -> None:
    """`errors` has an entry for each run that ended."""
    if errors and all(errors):
        raise StudyError(f"every run failed. The first: {errors[0]}")


def _plain(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.1f}"
    return str(value)
