"""A search for the order itself. Its winner is compared with the same tasks in other orders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from olora_ray.data.orders import Order
from olora_ray.domain import ids
from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run, RunSummary
from olora_ray.search.problem import Problem
from olora_ray.studies import summary
from olora_ray.studies.session import Report, Session
from olora_ray.studies.study import Best
from olora_ray.studies.tune.output import winners_tasks
from olora_ray.studies.tune.search import Search
from olora_ray.studies.tune.winners import how_to_replay, save_winner
from olora_ray.utils.errors import InputError


@dataclass
class OrderSearch(Search):
    """A search with one problem, whose order only supplies the tasks.

    The user's orders are rivals.
    """

    def __post_init__(self) -> None:
        for order in self.orders:
            if set(order.tasks) != set(self.orders[0].tasks):
                raise InputError(
                    f"--order: a {self.name} draws on one pool of tasks, but {order} and "
                    f"{self.orders[0]} hold different ones."
                )

    @property
    def _problem(self) -> Problem:
        return self.problems[0]

    @property
    def _names(self) -> list[str]:
        """The settings that the winner's schedule file holds."""
        return [*self._problem.space.names, "method"]

    def save_winners(self, session: Session) -> dict[str, Best]:
        trial = self._problem.winner
        if not (trial and session.may_announce(trial[0].run_id)):
            return {}
        accuracy = trial[0].accuracy("validation")
        best = save_winner(session, trial[0], accuracy, self._names, file="best.yaml")
        return {best.order: best}

    def paragraphs(
        self,
        session: Session,
        winners: Mapping[str, Best],
        report: Report | None,
        confirmed: Sequence[RunSummary],
    ) -> list[str]:
        problem, caveat = self._problem, session.inputs.caveat
        text = []
        for best in winners.values():
            assert problem.winner is not None
            run = problem.winner[0].run
            start = problem.on(run.order, problem.space.base)
            table = summary.schedules(run.order, run.settings, start, self._names)
            heading = f"{self.name.capitalize()}{caveat}: {best.accuracy:.1f} on validation."
            text.append(f"{heading}\n{table}\n{how_to_replay(session, run, best)}")
            text.append(winners_tasks(report, problem.winner, confirmed, run.order, caveat))
        if report and confirmed:
            labels = list(dict.fromkeys([Label.WINNER, *sorted(s.run.label for s in confirmed)]))
            table = summary.contrasts(report.results, labels, "test", None, ahead=True)
            text.append(
                f"Accuracy on test with fresh seeds and the same settings{caveat}:\n{table}"
            )
        return text

    def _fingerprint(self) -> str:
        problem, space = self._problem, self._problem.space
        return ids.order_search_fingerprint(
            self.name, space.base.named(), space.spelled_ranges(), problem.seeds, problem.streams
        )

    def _known_runs(self) -> list[Run]:
        """Return stand-ins for the first stage.

        No run is certain, since the first task is chosen too.
        """
        return self._problem.runs(self._problem.space.base, Label.CANDIDATE, until=1)

    def _most_searched_stages(self) -> int:
        problem = self._problem
        return len(problem.order) * max(problem.streams, 2) * len(problem.seeds)

    def _most_stages_after(self) -> int:
        return len(self._problem.order) * (len(self.orders) + 2) * self.fresh_seeds.most

    def _runs_after(self, seed: int) -> list[Run]:
        """List the winner and the other orders. Each task keeps the settings that it won with."""
        if self._problem.winner is None:
            return []
        won = self._problem.winner[0].run
        orders: dict[str, Order] = {Label.WINNER: won.order}
        orders["random order"] = shuffled(won.order, seed)
        orders |= {str(o) if o.name.isdecimal() else "given order": o for o in self.orders}
        return [
            self._confirmation_run(
                order, seed, self._problem.on(order, won.settings, source=won.order), label
            )
            for label, order in orders.items()
        ]


def shuffled(chosen: Order, seed: int) -> Order:
    """Draw a random order as a control. It differs from the chosen one wherever it can."""
    rng, tasks = np.random.default_rng(seed), tuple(chosen.tasks)
    while tasks == tuple(chosen.tasks) and len(set(tasks)) > 1:
        tasks = tuple(rng.permutation(sorted(tasks)).tolist())
    return Order.of(tasks)
