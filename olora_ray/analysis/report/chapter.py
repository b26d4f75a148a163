"""Everything that is worked out about one set-up, for the page, the terminal and the files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from olora_ray.analysis.report import featured
from olora_ray.analysis.results import Results, run_metrics
from olora_ray.analysis.tables import arms, correlations, summaries
from olora_ray.analysis.tables.contrasts import comparisons, main_effects, pairs_of, trends
from olora_ray.analysis.tables.diagnostics import hidden_drift, loss_changes, shared_position
from olora_ray.analysis.tables.effects import paired_effects
from olora_ray.analysis.tables.modules import additions, curriculum, internals
from olora_ray.analysis.tables.sweeps import sweeps
from olora_ray.analysis.tables.watching import evaluated, watched
from olora_ray.domain.accuracy_matrix import HEADLINE_METRICS
from olora_ray.utils.errors import InputError

MOST_ARMS = 6
FRAMES: dict[str, Callable[[Results], pd.DataFrame]] = {
    "runs": run_metrics,
    "summary": summaries.summary,
    "paper_table": summaries.paper_table,
    "watched": watched,
    "watched_by_subject": lambda results: watched(results, by_subject=True),
    "evaluated": evaluated,
    "main_effects": main_effects,
    "sweeps": sweeps,
    "trends": trends,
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


class _Frames(dict[str, pd.DataFrame]):
    def __init__(self, results: Results) -> None:
        self._results = results

    def __missing__(self, name: str) -> pd.DataFrame:
        return self.setdefault(name, FRAMES[name](self._results))


@dataclass(frozen=True, eq=False)
class Chapter:
    setup: str
    results: Results
    chosen: Sequence[featured.Stream] = ()
    position: int | None = None
    """Where the diagnostics look at the chosen runs. The default is their last position."""
    compared: pd.DataFrame | None = None
    """What `compare` says of two arms that the user named. It takes the place of the answer."""

    @property
    def generated(self) -> bool:
        return bool((self.results.runs.data_source == "generated").any())

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """Those of `FRAMES`, each made when it is first asked for."""
        return _Frames(self.results)

    @cached_property
    def headline(self) -> pd.DataFrame:
        """The contrasts that the report opens with."""
        if self.compared is None:
            return self.frames["main_effects"]
        rows, about = self.compared, {"study": "", "role": "", "task_order": ""}
        idle = ["forward_transfer", *["backward_transfer"] * ("forgetting" in set(rows.metric))]
        return rows[~rows.metric.isin(idle)].assign(**about)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The differences behind the contrasts, by order and seed."""
        if self.compared is None:
            return pairs_of(self.results)
        first = self.compared.iloc[0]
        pairs = arms.pairs_between(self.results, first.label, first.against)
        return pairs.assign(study="", role="", task_order="")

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
    results: Results,
    compare: Sequence[str] | None = None,
    position: int | None = None,
    shown: Sequence[str] | None = None,
) -> list[Chapter]:
    """One chapter per set-up, the latest first; or, to compare two arms, one about them.

    Args:
        shown: the arms for the figures that follow runs from task to task.
    """
    if compare:
        run_ids = [run for name in compare for run in arms.runs_of(results, name).run_id]
        # Two single runs can be drawn side by side, even if they make no pair.
        is_paired = "/" in "".join(compare) or len(arms.pairs_between(results, *compare))
        compared = arms.compare(results, *compare) if is_paired else None
        streams = featured.chosen(results, compare)
        shared_position(results, run_ids, position)
        results = results.only(results.runs.run_id.isin(run_ids))
        setup = " against ".join(results.runs.setup.unique())
        return [Chapter(setup, results, streams, position, compared)]
    if len(shown := shown or []) > MOST_ARMS:
        raise InputError(f"--arms names {len(shown)}, but a figure has room for {MOST_ARMS}.")
    homes = {name: arms.runs_of(results, name).setup.iloc[0] for name in shown}
    return [
        Chapter(
            setup,
            results.only(results.runs.setup == setup),
            featured.chosen(results, [name for name in shown if homes[name] == setup]),
        )
        for setup in results.runs.setup[::-1].unique()
    ]


def one_split(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each group of `keys`, its test rows, or else its validation rows."""
    if rows.empty:
        return rows
    is_test = rows.split == "test"
    has_test = is_test.groupby([rows[key] for key in keys], dropna=False).transform("any")
    return rows[is_test | ~has_test]


def headline_metrics(rows: pd.DataFrame, name: str = "label") -> pd.DataFrame:
    """Those of some contrasts, with backward transfer for one that has no forgetting."""
    has_forgetting = (
        (rows.metric == "forgetting").groupby([rows.study, rows[name]]).transform("any")
    )
    stands_in = (rows.metric == "backward_transfer") & ~has_forgetting
    return rows[rows.metric.isin(HEADLINE_METRICS) | stands_in]
