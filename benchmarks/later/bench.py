"""What the experiments share: a store, and task files that exist only while they are needed."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

from olora_ray import api

KFAC = {"constraint": "kfac", "matrix": "diagonal"}


@dataclass(frozen=True)
class Bench:
    """The flags of an experiment."""

    data: Path
    work: Path
    general: Path | None
    precision: str
    seeds: list[int]

    @contextmanager
    def only(self, tasks: Sequence[str]) -> Iterator[Path]:
        """Copy some tasks into a folder of their own, and delete it afterwards."""
        folder = self.work / "+".join(tasks)
        for task in tasks:
            (source,) = self.data.glob(f"*/{task}")
            shutil.copytree(source, folder / source.relative_to(self.data), dirs_exist_ok=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    def keywords(self, settings: dict[str, Any], store: str = "results") -> dict[str, Any]:
        """Return the keywords that every call of `train` or `tune` gets."""
        given = {"precision": self.precision} | settings
        return {"preset": "small", "local": True, "results": self.work / store, "settings": given}

    def train(
        self, tasks: Sequence[str], settings: dict[str, Any], store: str = "results", **others: Any
    ) -> api.Study:
        """Train on some tasks, with all of the benchmark's rows at hand unless `data` is given."""
        return api.train(
            tasks=tasks, **{"data": self.data} | self.keywords(settings, store) | others
        )

    def export(self, study: api.Study, **keywords: Any) -> api.Export:
        """Export a study's run, in place of the last export."""
        shutil.rmtree(folder := self.work / "export", ignore_errors=True)
        return api.export(study.run_ids[0], results=study.location, to=folder, **keywords)


def final_scores(study: api.Study, split: str) -> "pd.Series[float]":
    """Return the accuracy of a study's run on each task, at its end."""
    scores = study.results.scores
    scores = scores[(scores.run_id == study.run_ids[0]) & (scores.split == split)]
    return scores[scores.position == scores.position.max()].set_index("eval_task").accuracy


def with_interval(values: "pd.Series[float]") -> str:
    """Write a mean with its 95% t interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():+z.1f} ({values.mean() - half:+z.1f} to {values.mean() + half:+z.1f})"


def show(rows: pd.DataFrame, digits: str = ".1f") -> None:
    print(rows.to_markdown(floatfmt=digits), end="\n\n", flush=True)
