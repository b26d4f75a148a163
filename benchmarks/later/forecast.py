"""How well the forecast predicts the points that an earlier task loses, on validation rows."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.later.bench import KFAC, Bench, show
from olora_ray import analysis
from olora_ray.domain.forecast import points_lost

STREAMS = [
    (["dbpedia", "SST-2", "CB"], ["agnews", "QQP", "yelp"]),
    (["agnews", "RTE", "QQP"], ["dbpedia", "MNLI", "SST-2"]),
]
"""Three old tasks, and three new ones of which each is learned right after those."""
WEIGHTS = [0, 3, 30, 300]
SEED = 11
"""No other experiment has it, since the forecast's scale is taken from this one."""


def measured(bench: Bench) -> Iterator[pd.DataFrame]:
    for stream, (old, new) in enumerate(STREAMS):
        first = bench.train(old, KFAC | {"test_rows": 1}, seed=SEED).run_ids[0]
        for task in new:
            for weight in WEIGHTS:
                study = bench.train([task], {"lambda1": weight, "forecast": True}, after=first)
                results = study.results.only(study.results.runs.run_id.isin(study.run_ids))
                rows = analysis.earlier_tasks(results).query("split == 'validation'")
                rows = rows.merge(results.details("forecasts", results.runs))
                yield rows.assign(stream=stream, task=task, lambda1=weight, lost=-rows.change)


def run(bench: Bench) -> None:
    rows = pd.concat(measured(bench), ignore_index=True)
    rows["points"] = rows.nats.map(points_lost)
    show(rows.groupby("lambda1")[["points", "lost"]].mean())
    by_stage = rows.groupby(["stream", "task", "lambda1"])[["points", "lost"]].mean()
    figures = {
        name: {
            "pairs": len(own),
            "rank correlation": own.points.corr(own.lost, "spearman"),
            "RMS error": ((own.points - own.lost) ** 2).mean() ** 0.5,
            "that of the best constant": own.lost.std(ddof=0),
        }
        for name, own in {"one task": rows, "a stage's mean": by_stage}.items()
    }
    show(pd.DataFrame(figures).T, ".2f")
    show(rows.nlargest(3, "lost")[["eval_task", "task", "lambda1", "points", "lost"]])
    fits = {}
    for power in (0.25, 0.5, 0.75, 1):
        term = rows.nats**power
        factor = term @ rows.lost / (term @ term)
        fits[power] = {
            "factor": factor,
            "RMS error": ((factor * term - rows.lost) ** 2).mean() ** 0.5,
        }
    show(pd.DataFrame(fits).T.rename_axis("power of the nats"), ".2f")
