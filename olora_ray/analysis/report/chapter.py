"""A report has a chapter for each set-up. Every output is made from these chapters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from olora_ray.analysis.frames import Guarded
from olora_ray.analysis.report import featured, registry
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables import arms
from olora_ray.analysis.tables.contrasts import pairs_of
from olora_ray.analysis.tables.diagnostics import hidden_drift, loss_changes, shared_position
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.utils.errors import InputError

MOST_ARMS = 6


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
    compared: pd.DataFrame | None = None
    """The result of `compare`, if the user named two arms. The chapter then opens with it."""

    @property
    def generated(self) -> bool:
        """Whether any run used generated stand-in tasks."""
        return bool((self.results.runs.data_source == "generated").any())

    @property
    def tasks(self) -> list[str]:
        """The tasks of all runs, each once, in the sequence in which they first appear."""
        return list(dict.fromkeys(task for tasks in self.results.runs.tasks for task in tasks))

    @cached_property
    def frames(self) -> _Frames:
        return _Frames(self.results)

    @property
    def headline(self) -> pd.DataFrame:
        """The contrasts that the report opens with."""
        if self.compared is None:
            return self.frames["main_effects"]
        rows, about = self.compared, {"study": "", "role": "", "task_order": ""}
        hidden = ["forward_transfer"]
        if "forgetting" in set(rows.metric):
            hidden.append("backward_transfer")
        return rows[~rows.metric.isin(hidden)].assign(**about)

    @property
    def pairs(self) -> pd.DataFrame:
        """The differences behind the contrasts, by order and seed."""
        if self.compared is None:
            return pairs_of(self.results)
        first = self.compared.iloc[0]
        pairs = arms.pairs_between(self.results, first.label, first.against)
        return pairs.assign(study="", role="", task_order="")

    @cached_property
    def featured_orders(self) -> list[featured.FeaturedOrder]:
        """For each order, the arms that the figures follow from task to task."""
        return list(self.chosen) or featured.featured(self.results)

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
        run_ids = [run for name in compare for run in arms.runs_of(results, name).run_id]
        # Two single runs can be drawn side by side, even if they make no pair.
        is_paired = "/" in "".join(compare) or len(arms.pairs_between(results, *compare))
        compared = arms.compare(results, *compare) if is_paired else None
        orders = featured.chosen(results, compare)
        shared_position(results, run_ids, position)
        results = results.only(results.runs.run_id.isin(run_ids))
        setup = " against ".join(results.runs.setup.unique())
        return [Chapter(setup, results, orders, position, compared)]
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


def each_order(chapter: Chapter) -> Iterator[registry.Subject]:
    """List a chapter's orders, as the `for_each` of a figure that is drawn once for each."""
    for index, order in enumerate(chapter.featured_orders, 1):
        # Any other name of an order is made of task names, which are not safe in a file name.
        is_numbered = order.name in map(str, ORDERS) and not chapter.chosen
        yield registry.Subject(
            f"order{order.name}" if is_numbered else str(index), order.title, order
        )
