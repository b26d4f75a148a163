"""A report has a chapter for each set-up. Every output is made from these chapters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from olora_ray.analysis.frames import Guarded
from olora_ray.analysis.report import featured, registry
from olora_ray.analysis.report.featured import MOST_ARMS
from olora_ray.analysis.report.looks import Look, looks_of
from olora_ray.analysis.report.studies import Comparison, ReportedStudy, Search, reported_studies
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables import arms
from olora_ray.analysis.tables.diagnostics import hidden_drift, loss_changes, shared_position
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.domain import marks
from olora_ray.utils.errors import InputError


class _Frames:
    """The registered frames of some results, by name. Each is computed when it is first used."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._computed: dict[str, Guarded] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._computed:
            self._computed[name] = Guarded(registry.frames()[name](self._results))
        return self._computed[name].copy()


@dataclass(frozen=True, eq=False)
class Chapter:
    """The part of a report that is about one set-up, or about two arms that are compared."""

    setup: str
    results: Results
    chosen: Sequence[featured.FeaturedOrder] = ()
    """The arms that the user named for the figures, if any."""
    position: int | None = None
    """The stage that the diagnostics look at. The default is the last."""
    comparison: Comparison | None = None
    """The two arms that the user asked to compare, if any. They are then the subject."""

    @property
    def mark(self) -> str:
        """The words that its numbers need if any run used generated tasks or a toy model."""
        return marks.mark_of(self.results.runs.data_source, self.results.runs.model)

    @cached_property
    def studies(self) -> list[ReportedStudy]:
        return [self.comparison] if self.comparison else reported_studies(self.results)

    @property
    def subject(self) -> ReportedStudy:
        """The study that the chapter opens with, and that its figures follow."""
        return self.studies[0]

    @cached_property
    def names(self) -> pd.DataFrame:
        """The `naming.Name` of each run, by run id."""
        return pd.concat(study.names for study in self.studies)

    @cached_property
    def looks(self) -> dict[str, Look]:
        """The look of each arm, by its name."""
        subject = self.subject
        first = [arm.name for order in self.chosen for arm in order.arms]
        first += [*subject.featured, *subject.arms]
        first += subject.trials.arms if isinstance(subject, Search) else []
        return looks_of([list(dict.fromkeys(first)), *(study.arms for study in self.studies[1:])])

    @cached_property
    def frames(self) -> _Frames:
        return _Frames(self.results)

    @cached_property
    def named_frames(self) -> _Frames:
        """The frames with each arm's name in the place of its label. Its label is lost to them."""
        return _Frames(self.results.relabelled(self.names.arm))

    @cached_property
    def featured_orders(self) -> list[featured.FeaturedOrder]:
        """For each order, the arms that the figures follow from task to task."""
        if self.chosen:
            return list(self.chosen)
        whole = self.subject.scored[self.subject.scored.whole]
        return featured.by_order(
            self.results, [whole[whole.arm == a] for a in self.subject.featured]
        )

    def diagnostics(self, order: featured.FeaturedOrder) -> dict[str, pd.DataFrame]:
        """Return both diagnostics for the first seed of each arm."""
        run_ids = [arm.run_ids[0] for arm in order.arms]
        frames = {
            "loss_changes": loss_changes(self.results, run_ids, self.position),
            "hidden_drift": hidden_drift(self.results, run_ids, self.position),
        }
        return {name: rows[rows.split == order.split] for name, rows in frames.items()}


def chapters(
    results: Results,
    compare: Sequence[str] | None = None,
    position: int | None = None,
    shown: Sequence[str] | None = None,
) -> list[Chapter]:
    """Return a chapter for each set-up, the latest first, or a single one that compares two arms.

    Args:
        compare: the two arms.
        position: the stage that the diagnostics of a comparison look at.
        shown: the arms for the figures that follow runs from task to task.
    """
    if compare:
        return [_comparing(results, compare, position)]
    if len(shown := shown or []) > MOST_ARMS:
        raise InputError(f"--arms names {len(shown)}, but a figure has room for {MOST_ARMS}.")
    chosen = _named_arms(results, list(dict.fromkeys(shown)))
    return [
        Chapter(
            setup,
            results.only(results.runs.setup == setup),
            featured.by_order(results, [arm for arm in chosen if arm.setup.iloc[0] == setup]),
        )
        for setup in results.runs.setup[::-1].unique()
    ]


def each_order(chapter: Chapter) -> Iterator[registry.Subject]:
    """List a chapter's orders, as the `for_each` of a figure that is drawn once for each."""
    for index, order in enumerate(chapter.featured_orders, 1):
        # Any other name of an order is made of task names, which are not safe in a file name.
        is_numbered = order.name in map(str, ORDERS) and not chapter.chosen
        key = f"order{order.name}" if is_numbered else str(index)
        yield registry.Subject(key, order.title, order, order.run_ids)


def whole_subject(chapter: Chapter) -> Iterator[registry.Subject]:
    """Give the subject's `Results`, as the `for_each` of a figure that draws on all its runs."""
    results = chapter.subject.results
    yield registry.Subject("", "", results, list(results.runs.run_id))


def has_forecast(chapter: Chapter) -> bool:
    """Tell whether any run recorded a forecast, as the `on_page` of what judges forecasts."""
    return bool(chapter.results.stages.forecast.notna().any())


def _comparing(results: Results, names: Sequence[str], position: int | None) -> Chapter:
    sides = _named_arms(results, names)
    run_ids = pd.concat(sides).run_id
    # Two single runs can be drawn side by side, even if they make no pair.
    is_paired = "/" in "".join(names) or len(arms.pairs_between(results, *names))
    compared = arms.compare(results, *names) if is_paired else None
    shared_position(results, list(run_ids), position)
    own = results.only(results.runs.run_id.isin(run_ids))
    columns = ["arm", "mention", "settings"]
    named = tuple(side.drop_duplicates("run_id").set_index("run_id")[columns] for side in sides)
    comparison = Comparison(" and ".join(own.runs.study.unique()), own, run_ids, named, compared)
    setup = " against ".join(own.runs.setup.unique())
    return Chapter(setup, own, featured.by_order(results, sides), position, comparison)


def _named_arms(results: Results, wanted: Sequence[str]) -> list[pd.DataFrame]:
    """Find the arms that the user named, and add the columns of `naming.Name` to their rows.

    They keep the names that they have in their studies, after whatever tells them apart.
    """
    found = []
    for rows in (arms.runs_of(results, name) for name in wanted):
        run = rows.iloc[-1]
        studies = reported_studies(results.only(results.runs.setup == run.setup))
        study = next(study for study in studies if run.run_id in set(study.run_ids))
        found.append(rows.assign(**study.names.loc[run.run_id]))
    if len({rows.study.iloc[0] for rows in found}) > 1:
        found = [_renamed(rows, rows.study + "/" + rows.arm) for rows in found]
    names = [rows.arm.iloc[0] for rows in found]
    return [
        _renamed(rows, rows.arm + f", {rows.run_id.iloc[0][:6]}") if names.count(name) > 1 else rows
        for rows, name in zip(found, names, strict=True)
    ]


def _renamed(rows: pd.DataFrame, names: "pd.Series[str]") -> pd.DataFrame:
    return rows.assign(arm=names, mention="“" + names + "”")
