"""A search for the schedule of given orders. Its winners are compared with other schedules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from olora_ray.data.orders import Order
from olora_ray.domain import ids
from olora_ray.domain.labels import CONTENDERS, TRANSFERRED, Label
from olora_ray.execution.runner import Runner
from olora_ray.methods.forms import OLORA
from olora_ray.runs.run import Run, RunSummary
from olora_ray.runs.settings import Settings
from olora_ray.search.constants import label_of
from olora_ray.search.contest import LADDER_RUNGS, rounds, settle
from olora_ray.search.problem import Problem
from olora_ray.studies.session import Report, Session
from olora_ray.studies.study import Best
from olora_ray.studies.tune import output
from olora_ray.studies.tune.best_constants import SWEEP, best_constants, with_constant_lambda1
from olora_ray.studies.tune.search import Search
from olora_ray.studies.tune.winners import save_winner, schedule_names, winner_on
from olora_ray.utils.errors import InputError

_Rival = tuple[Order, Settings, str]
"""A schedule that runs after the search, with its order and its label."""


@dataclass
class ScheduleSearch(Search):
    """Confirms each winner against the best constant, the published schedule and no constraint.

    With several problems, each winner also runs on the other orders.
    """

    _rivals: list[_Rival] = field(default_factory=list, init=False)

    def save_winners(self, session: Session) -> dict[str, Best]:
        return {
            order.name: save_winner(
                session,
                winner_on(problem, order),
                output.accuracy_on(problem.winner, order),
                schedule_names(session, problem, order),
            )
            for problem in self.problems
            if problem.winner and session.may_announce(problem.winner[0].run_id)
            for order in problem.published
        }

    def paragraphs(
        self,
        session: Session,
        winners: Mapping[str, Best],
        report: Report | None,
        confirmed: Sequence[RunSummary],
    ) -> list[str]:
        caveat = session.inputs.caveat
        text = []
        for problem in self.problems:
            if problem.winner is None:
                text.append(f"No trial of {problem.name} is complete, so it has no best schedule.")
            elif problem.order.name in winners:
                if problem.objective.pareto:
                    text.append(output.pareto_front(problem, caveat))
                for order in problem.published:
                    text.append(output.best_schedule(session, problem, order, winners[order.name]))
                    text.append(output.why_it_won(problem))
                    text += output.confirmation(report, confirmed, order, caveat)
                    text.append(
                        output.winners_tasks(report, problem.winner, confirmed, order, caveat)
                    )
        is_confirmed = bool(self.fresh_seeds.seeds)
        return [*text, output.transfer(self.problems, confirmed, is_confirmed, caveat)]

    def _fingerprint(self) -> str:
        first = self.problems[0]
        return ids.search_fingerprint(
            self.name,
            [problem.space.identity() for problem in self.problems],
            seeds=first.seeds,
            objective=first.objective.spelled(),
            match=first.match,
            keep_share=first.keep_share,
            cells=self.cells,
        )

    def _known_runs(self) -> list[Run]:
        baselines = [run for problem in self.problems for run in problem.baseline_runs()]
        return baselines + [
            self._confirmation_run(order, seed, settings, label)
            for problem in self.problems
            for order, settings, label in _controls(problem)
            for seed in self.fresh_seeds.seeds
        ]

    def _most_searched_stages(self) -> int:
        return sum((problem.streams + 1) * _stages_of_a_trial(problem) for problem in self.problems)

    def _most_stages_after(self) -> int:
        seeds = self.fresh_seeds.most or len(self._seeds_after())
        stages = (len(self.problems) - 1) * sum(map(len, self.orders)) * seeds  # The transfers.
        for problem in self.problems if self.fresh_seeds.seeds else []:
            space = problem.space
            # A winner with O-LoRA's own penalty has one best constant, and any other has two.
            constants = 1 if space.base.is_olora and OLORA.keys().isdisjoint(space.names) else 2
            contenders = len(CONTENDERS) - 2 + constants
            stages += contenders * seeds * sum(map(len, problem.published))
            is_swept = self.strategy.tries_constants(problem) >= len(SWEEP)
            sweeps = constants - 1 if is_swept else constants
            passes = sweeps * len(SWEEP) if problem in self.firsts else int(sweeps > 0)
            if not self.strategy.replaces_winner:  # The contest, and constants to hold it with.
                has_constant = self.strategy.tries_constants(problem) or self.strategy.races_kinds
                passes += 2 * rounds(problem) + (0 if has_constant else LADDER_RUNGS)
            stages += passes * _stages_of_a_trial(problem)
        return stages

    def _settle(self, problem: Problem, runner: Runner) -> None:
        if self.strategy.replaces_winner:
            return
        if not self.fresh_seeds.seeds:
            settle(problem, runner, may_train=False)
            return
        swept: set[str] = set()
        while problem.winner and (winner := problem.winner[0].run.settings).form not in swept:
            # Confirmation needs these constants anyway. Trying them now lets one of them win.
            swept.add(winner.form)
            best_constants(problem, winner, runner)
            settle(problem, runner, may_train=True)

    def _find_rivals(self, runner: Runner) -> None:
        won = [(p, p.winner[0].run.settings) for p in self.problems if p.winner]
        for problem, winner in won if self.fresh_seeds.seeds else []:
            first = next(first for first in self.firsts if problem in first.pool)
            rivals = best_constants(first, problem.on(first.order, winner), runner)
            rivals = {label: first.on(problem.order, own) for label, own in rivals.items()}
            held = problem.best_constant[0].run.settings if problem.best_constant else None
            if held and held.form == winner.form and label_of(held) == Label.CONSTANT:
                rivals[Label.BEST_CONSTANT] = held
            for label, settings in ({Label.WINNER: winner} | rivals).items():
                self._rivals += [(o, problem.on(o, settings), label) for o in problem.published]
            self._rivals += _controls(problem)
        for problem, winner in won:
            for order in self.orders:
                if order not in problem.published:
                    self._add_transfer(problem, winner, order, runner)

    def _add_transfer(
        self, problem: Problem, winner: Settings, order: Order, runner: Runner
    ) -> None:
        try:
            self._rivals.append(
                (order, problem.on(order, winner), TRANSFERRED + problem.order.name)
            )
        except InputError:
            runner.say(f"The winner of {problem.name} does not fit the tasks of {order}.")

    def _seeds_after(self) -> Sequence[int]:
        return self.fresh_seeds.seeds or self.problems[0].seeds

    def _runs_after(self, seed: int) -> list[Run]:
        return [
            self._confirmation_run(order, seed, own, label) for order, own, label in self._rivals
        ]


def _controls(problem: Problem) -> Iterator[_Rival]:
    """Yield the rivals that are known before the search."""
    for order, published in problem.published.items():
        yield order, published, Label.PUBLISHED
        if "lambda1" not in published.unused:
            yield order, with_constant_lambda1(published, order, 0.0), Label.UNCONSTRAINED


def _stages_of_a_trial(problem: Problem) -> int:
    return len(problem.seeds) * sum(map(len, problem.published))
