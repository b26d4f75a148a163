"""Try other values at single tasks, for one stage each, and say what deserves a whole run."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from optuna.trial import TrialState

from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.budget import Budget
from olora_ray.search.constants import OnEachOrder, same_kind
from olora_ray.search.evidence import Change, Evidence, Option, Place
from olora_ray.search.problem import Executor, Problem, has_no_error, run_all
from olora_ray.search.sampler import Observation, proposals
from olora_ray.search.space.ranges import Choice, Point, Range
from olora_ray.search.space.space import WEIGHTS, Space

_PROPOSALS = 12
"""How many points Optuna proposes for each round of siblings."""
_GRID = np.linspace(0, 1, 13)
_CAUTION = 0.75
"""A change at one task is proposed if its expected gain exceeds this many standard errors."""
_LEAST_LEAD = 0.25
"""Per-task changes must promise this many points of average accuracy, over the best constant."""
_STRIKING = 20.0
"""A sibling that gains this many points gets a second look, even if the model calls it noise."""
_DIVERGED = -100.0
"""The gain that Optuna is told of a sibling that failed."""
_OPTIMISM = 1.5
"""About how many standard errors above its expected gain a sibling's hope lies."""

_Allows = Callable[[Sequence[Option]], bool]
"""Tells whether some stages may be chosen together."""


class Survey:
    """The siblings of a search: stages that branch off its best constant at one task."""

    def __init__(self, problem: Problem, executor: Executor, budget: Budget, kind: Space) -> None:
        self._problem, self._executor, self._budget = problem, executor, budget
        self._places = [
            place
            for member in problem.pool
            for place in _places(member, same_kind(problem, kind, member), executor)
        ]
        self.evidence = Evidence(self._places, executor)
        self._spans = {
            key: span for p in self._places for key, span in p.space.free_at(p.position).items()
        }
        self._history: list[Observation] = []
        self._tried: set[str] = set()
        self._striking: list[tuple[float, Option]] = []
        self._failed: set[tuple[str, str, Any]] = set()

    def take_in_trials(self) -> None:
        """Add the whole trials that have ended to the evidence."""
        trials = [trial for member in self._problem.pool for trial in member.ended]
        trials.sort(key=lambda trial: trial[0].run.trial or 0)  # Whichever of them ended first.
        self.evidence.add(trials)
        self._tried.update(s for trial in trials for s in self._executor.stage_ids(trial[0].run))

    def try_siblings(self, best: OnEachOrder, reserve: float) -> bool:
        """Train up to one sibling a task, leaving `reserve` passes. Returns whether any ran."""
        if self._budget.left() <= reserve:
            return False
        siblings: list[_Sibling] = []
        for sibling in sorted(self._hopefuls(best), key=lambda sibling: -sibling.hope):
            runs = [run for other in (*siblings, sibling) for run in other.runs]
            if self._budget.left(runs) >= reserve:
                siblings.append(sibling)
        ended = run_all(self._executor, [sibling.runs for sibling in siblings])
        self._budget.pay(ended)
        self.evidence.add(ended)
        for sibling, trial in zip(siblings, ended, strict=True):
            place = sibling.place
            parent = best[self._problem.pool.index(place.problem)]
            self._executor.record(trial)
            self._executor.release(trial, keep=parent)
            self._tried.add(self._executor.stage_ids(trial[0].run)[-1])
            if has_no_error(trial):
                gain = self.evidence.measured_gain(place, trial, parent)
                if gain > _STRIKING:
                    option = Option(place, parent[0].run.settings, sibling.change)
                    self._striking.append((gain, option))
            else:
                gain = _DIVERGED
                self._failed.update((place.task, *item) for item in sibling.change.items())
            point = self._point(place, trial[0].run.settings)
            self._history.append(Observation(point, TrialState.COMPLETE, (gain,)))
        return bool(siblings)

    def better_constant(
        self, best: OnEachOrder, affords: Callable[[Settings], bool], *, caution: float
    ) -> Settings | None:
        """Return the affordable constant that is expected to do best, on the first order.

        None unless it is expected to lead `best` by `caution` standard errors.
        """

        def constant(options: Sequence[Option]) -> Settings:
            return changed(best[0][0].run.settings, options, self._problem)

        options = self._best_for_all(best, lambda options: affords(constant(options)))
        gain = self.evidence.total_gain(options)
        return constant(options) if gain.mean > caution * gain.standard_error else None

    def task_changes(self, best: OnEachOrder, *, may_cost_more: bool) -> list[Option]:
        """List the changes at single tasks that deserve a second look.

        The model's changes count only if together they promise more than any constant does.
        """

        def allows(options: Sequence[Option]) -> bool:
            return may_cost_more or not any(map(self._costs_more, options))

        own = [self._best_at(Option(p, self._settings(p, best), {}), allows) for p in self._places]
        one_for_all = self._best_for_all(best, allows)
        lead = self.evidence.expected(own).mean() - self.evidence.expected(one_for_all).mean()
        found = {
            option.place: option
            for _, option in sorted(self._striking, key=lambda pair: pair[0])
            if option.settings == self._settings(option.place, best) and allows([option])
        }
        found |= {option.place: option for option in own if option.change and lead > _LEAST_LEAD}
        return list(found.values())

    def _best_for_all(self, best: OnEachOrder, allows: _Allows) -> list[Option]:
        """Find the values with the best expected sum over all tasks, one setting at a time."""
        values: dict[str, Any] = {}
        rules, failed = self._places[0].space.rules, {what[1:] for what in self._failed}
        for key in [key for key in self._spans if key in rules and rules[key].shape == "free"] * 2:
            usable = (value for value in _grid(rules[key].range) if (key, value) not in failed)
            choices = [values, *(values | {key: value} for value in usable)]
            options = [self._for_all(best, choice) for choice in choices]
            expected = self.evidence.expected(list(chain.from_iterable(options)))
            totals = expected.reshape(len(choices), -1).sum(axis=1)
            values = choices[_best_allowed(totals, options, allows)]
        return self._for_all(best, values)

    def _for_all(self, best: OnEachOrder, values: Change) -> list[Option]:
        """Give these values to every task that has no override for them."""
        return [
            Option(
                place,
                self._settings(place, best),
                {
                    k: v
                    for k, v in values.items()
                    if (k, place.position) not in place.space.overrides
                },
            )
            for place in self._places
        ]

    def _best_at(self, chosen: Option, allows: _Allows) -> Option:
        """Find the change with the best cautious estimate at one task, one setting at a time."""
        task = chosen.place.task
        for key, span in _free(chosen.place).items():
            usable = (value for value in _grid(span) if (task, key, value) not in self._failed)
            options = [chosen, *(chosen._replace(change={**chosen.change, key: v}) for v in usable)]
            gains = self.evidence.gains(options, over=chosen)
            bounds = [gain.mean - _CAUTION * gain.standard_error for gain in gains]
            chosen = options[_best_allowed(bounds, [[option] for option in options], allows)]
        return chosen

    def _costs_more(self, option: Option) -> bool:
        def tokens(change: Change) -> int:
            runs = _sibling_runs(option._replace(change=change))
            return [*self._executor.stage_tokens(runs[0]).values()][-1]

        return tokens(option.change) > tokens({})

    def _hopefuls(self, best: OnEachOrder) -> Iterator["_Sibling"]:
        """Yield for each task the new sibling that may gain most, among Optuna's proposals."""
        seed = self._problem.seed_for("siblings", len(self._history))
        draw = random.Random(seed)
        points = list(islice(proposals(self._spans, self._history, seed), _PROPOSALS))
        for place in self._places:
            settings, spans = self._settings(place, best), _free(place)
            if not spans:
                continue
            # With few settings a sibling changes one, and so is also a controlled experiment.
            count = math.ceil(len(spans) / 3)
            changes = [
                {key: spans[key].value(point[key]) for key in draw.sample([*spans], count)}
                for point in points
            ]
            options = [Option(place, settings, change) for change in changes]
            gains = self.evidence.gains(options, over=Option(place, settings, {}))
            # Each hope is drawn, so that the tasks do not all ask the same question.
            hopes = [g.mean + _OPTIMISM * g.standard_error * abs(draw.gauss()) for g in gains]
            for index in np.argsort(np.round(hopes, 3), kind="stable")[::-1]:
                runs = _sibling_runs(options[index])
                if self._executor.stage_ids(runs[0])[-1] not in self._tried:
                    yield _Sibling(place, changes[index], runs, round(hopes[index], 3))
                    break

    def _point(self, place: Place, settings: Settings) -> Point:
        values = settings.at(place.position)
        return {key: span.unit(values[key]) or 0.0 for key, span in _free(place).items()}

    def _settings(self, place: Place, best: OnEachOrder) -> Settings:
        return best[self._problem.pool.index(place.problem)][0].run.settings


@dataclass(frozen=True)
class _Sibling:
    place: Place
    change: Change
    runs: list[Run]
    hope: float
    """The gain that it may bring, in points."""


def changed(settings: Settings, changes: Sequence[Option], problem: Problem) -> Settings:
    """Apply those of the changes that belong to the problem's order."""
    for place, _, change in changes:
        if place.problem is problem:
            settings = settings.changed_at(place.position, change, place.space.where)
    return settings


def _sibling_runs(option: Option) -> list[Run]:
    place = option.place
    settings = changed(option.settings, [option], place.problem)
    return place.problem.runs(settings, Label.CANDIDATE, until=place.position)


def _best_allowed(points: ArrayLike, choices: Sequence[Sequence[Option]], allows: _Allows) -> int:
    """Return the index of the allowed choice with the most points. The first is always allowed."""
    ranking = np.argsort(-np.round(np.asarray(points), 3), kind="stable")
    return int(next(index for index in ranking if index == 0 or allows(choices[index])))


def _places(problem: Problem, space: Space, executor: Executor) -> Iterator[Place]:
    """Yield the positions of an order. At the first, find out whether the strength can act."""
    start = space.settings(space.ladder()[0])

    def first_stage(key: str, value: Any) -> str:
        settings = start.changed_at(1, {key: value}, space.where)
        return executor.stage_ids(problem.runs(settings, Label.CANDIDATE, until=1)[0])[-1]

    spans = {key: span for key in WEIGHTS if (span := space.range_at(key, 1))}
    idle = [
        k for k, span in spans.items() if len({first_stage(k, v) for v in span.extremes()}) == 1
    ]
    for position in space.positions:
        yield Place(problem, space, position, frozenset(idle if position == 1 else ()))


def _free(place: Place) -> dict[str, Range]:
    spans = place.space.free_at(place.position)
    return {key: span for key, span in spans.items() if key not in place.idle}


def _grid(span: Range) -> list[Any]:
    if isinstance(span, Choice) and not span.ordered:
        return list(span.values)
    return list(dict.fromkeys(span.value(float(unit)) for unit in _GRID))
