"""What a 15-task adapter loses when it is compressed, with and without its statistics."""

from unittest.mock import patch

import pandas as pd

from benchmarks.later.bench import KFAC, Bench, show
from olora_ray import api
from olora_ray.trained.stream import Stream

RANKS = [32]


def run(bench: Bench) -> None:
    given = bench.keywords(KFAC | {"validation_rows": 1})
    rows = {}
    for seed in bench.seeds:
        study = api.train(order=5, data=bench.data, seed=seed, **given)
        for rank in RANKS:
            rows[seed, rank, "statistics"] = _scores(bench.export(study, rank=rank))
            with patch.object(Stream, "stored_statistics", return_value=None):
                rows[seed, rank, "size alone"] = _scores(bench.export(study, rank=rank))
    show(pd.DataFrame(rows).T.rename_axis(["seed", "rank", "weighted by"]).reset_index())


def _scores(export: api.Export) -> dict[str, float]:
    tasks = pd.DataFrame(export.compression.changes)
    change = tasks.compressed - tasks.whole
    means = {"whole": tasks.whole.mean(), "compressed": tasks.compressed.mean()}
    return means | {"change": change.mean(), "worst task": change.min()}
