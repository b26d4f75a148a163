"""Everything that is worked out about one set-up, for the page, the terminal and the files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from olora_ray.analysis import correlations, featured, summaries
from olora_ray.analysis.diagnostics import hidden_drift, loss_changes, shared_position
from olora_ray.analysis.effects import paired_effects
from olora_ray.analysis.modules import additions, curriculum, internals
from olora_ray.analysis.pairing import comparisons
from olora_ray.analysis.results import Results, run_metrics
from olora_ray.analysis.watching import watched
from olora_ray.labels import Label

FRAMES = {
    "runs": run_metrics,
    "summary": summaries.summary,
    "paper_table": summaries.paper_table,
    "watched": watched,
    "watched_by_subject": lambda results: watched(results, by_subject=True),
    "comparisons": comparisons,
    "effects": paired_effects,
    "effects_by_position": lambda results: paired_effects(results, "position"),
    "effects_by_task": lambda results: paired_effects(results, "task"),
    "transfer": summaries.transfer,
    "interference": correlations.interference,
    "predictors": correlations.predictors,
    "forecast_lead": correlations.forecast_lead,
    "importances": correlations.importances,
    "compute": summaries.compute,
    "additions": additions,
    "internals": internals,
    "curriculum": curriculum,
}


@dataclass(frozen=True, eq=False)
class Chapter:
    setup: str
    results: Results
    chosen: Sequence[featured.Stream] = ()
    position: int | None = None
    """Where the diagnostics look at the chosen runs. The default is their last position."""

    @property
    def generated(self) -> bool:
        return bool((self.results.runs.data_source == "generated").any())

    @property
    def has_several_bases(self) -> bool:
        """Each ablation has a base run of its own. Among several, it goes by its study's name."""
        runs = self.results.runs
        return bool(runs.study[runs.purpose == Label.BASE].nunique() > 1)

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        return {name: make(self.results) for name, make in FRAMES.items()}

    @cached_property
    def streams(self) -> list[featured.Stream]:
        return list(self.chosen) or featured.featured(self.results)

    def diagnostics(self, stream: featured.Stream) -> dict[str, pd.DataFrame]:
        """Both diagnostics for the first seed of each arm."""
        run_ids = [arm.run_ids[0] for arm in stream.arms]
        frames = {
            "loss_changes": loss_changes(self.results, run_ids, self.position),
            "hidden_drift": hidden_drift(self.results, run_ids, self.position),
        }
        return {name: rows[rows.split == stream.split] for name, rows in frames.items()}


def chapters(
    results: Results, compare: Sequence[str] | None = None, position: int | None = None
) -> list[Chapter]:
    """One chapter per set-up, the latest first; or, to compare two runs, one about them."""
    if compare:
        results = results.only(
            results.runs.run_id.isin([results.run(run).run_id for run in compare])
        )
        shared_position(results, compare, position)
        setup = " against ".join(results.runs.setup.unique())
        return [Chapter(setup, results, featured.chosen(results, compare), position)]
    setups = results.runs.setup[::-1].unique()
    return [Chapter(setup, results.only(results.runs.setup == setup)) for setup in setups]


def one_split(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each group of `keys`, its test rows, or else its validation rows."""
    if rows.empty:
        return rows
    is_test = rows.split == "test"
    has_test = is_test.groupby([rows[key] for key in keys], dropna=False).transform("any")
    return rows[is_test | ~has_test]
