"""Find the best constant schedule, then try to improve on it one task at a time.

If the space has several kinds of constraint, a race between them comes first.

Siblings share their parent, data order, initial weights and validation rows, and each differs from
the incumbent's setting in one value. So every candidate is also a controlled experiment.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice
from typing import Any

from optuna.trial import TrialState

from olora_ray.domain.labels import Label
from olora_ray.plugins.registry import strategy
from olora_ray.runs.settings import Settings
from olora_ray.search.greedy import GreedySchedule
from olora_ray.search.problem import (
    Executor,
    Problem,
    TrialResult,
    has_no_error,
    is_complete,
    run_all,
)
from olora_ray.search.race import entrant_count, race
from olora_ray.search.sampler import Observation, proposals
from olora_ray.search.space.ranges import Point
from olora_ray.search.space.space import WEIGHTS, Space
from olora_ray.settings.declarations import PER_TASK

CONSTANTS_AT_ONCE = 4
"""How many constants are proposed at once. Fixed, so that results do not depend on the hardware."""
_MAX_DRAWS = 30


def _at_once(problem: Problem) -> int:
    return max(min(problem.streams // 2 - 1, CONSTANTS_AT_ONCE), entrant_count(problem), 1)


def _certain_constants(problem: Problem) -> int:
    """Count the constant values of λ1 that are tried, whatever they score."""
    space = problem.space
    return problem.streams // 2 if "lambda1" in space.rules and not space.branches else 0


@strategy(
    "stagewise",
    parallel=_at_once,
    flags=("cells", "match", "rank_cost"),
    tries_constants=_certain_constants,
    races_kinds=True,
)
def search(problem: Problem, executor: Executor) -> None:
    """Spend about half of the budget on constants, and the rest on changes to single tasks."""
    length, space = len(problem.order), problem.space
    budget = problem.streams * length  # In stages.
    history: list[Observation] = []
    first_trial = 2  # Trial 1 is the baseline.
    if space.branches:
        entrants = race(problem, executor)
        budget -= sum(entrant.stages for entrant in entrants)
        whole = [entrant for entrant in entrants if is_complete(entrant.results)]
        if not whole:
            return
        best = max(whole, key=lambda entrant: problem.objective.value(entrant.results))
        executor.say(f"{problem.name}: going on with {best.kind}")
        space = space.branches[best.kind]
        first_trial += len(entrants)
        history = [_observe(problem, space.ladder()[0], best.results)]
    streams = budget // length
    # Going task by task takes at least two streams: one for its own run, and one for candidates.
    count = min(streams // 2, streams - 2) if _has_choices(space) and streams > 2 else streams
    budget -= length * _try_constants(problem, executor, space, count, history, first_trial)
    if problem.winner:
        space = problem.space.kind_of(problem.winner[0].run.settings)
        # Two stages pay for one candidate and the stage that it is compared with.
        if _has_choices(space) and budget >= 2:
            _TaskByTask(problem, executor, space, problem.winner).run(budget)


def _has_choices(space: Space) -> bool:
    return any(space.free_at(position) for position in space.positions)


def _try_constants(
    problem: Problem,
    executor: Executor,
    space: Space,
    count: int,
    history: list[Observation],
    first_trial: int,
) -> int:
    """Try the ladder's constants, and then those that TPE proposes for all settings.

    Returns how many were tried, which is `count` unless the space holds fewer.
    """
    dimensions = space.dimensions(tied=True)
    spent = 0
    trials = [] if problem.baseline else [problem.baseline_runs()]
    earlier = [problem.baseline_runs()[0], *(trial[0].run for trial in problem.ended)]
    known = {executor.stage_ids(run)[-1] for run in earlier}
    while spent < count:
        drawn = proposals(dimensions, history, problem.seed_for("constants", len(history)))
        points: list[Point] = []
        for point in chain(space.ladder(), islice(drawn, _MAX_DRAWS)):
            settings = space.settings(point)
            number = first_trial + spent + len(points)
            runs = problem.runs(
                settings, _label_of(settings), trial=number, matrix=problem.constant_matrix
            )
            if (last := executor.stage_ids(runs[0])[-1]) not in known:
                known.add(last)
                points.append(point)
                trials.append(runs)
            if len(points) == min(CONSTANTS_AT_ONCE, count - spent):
                break
        ended = problem.try_all(executor, trials)[len(trials) - len(points) :]
        if not points:
            break
        trials = []
        spent += len(points)
        history = [*history, *map(partial(_observe, problem), points, ended)]
    return spent


def _observe(problem: Problem, point: Point, trial: TrialResult) -> Observation:
    if is_complete(trial):
        return Observation(point, TrialState.COMPLETE, problem.objective.values(trial))
    return Observation(point, TrialState.PRUNED)


def _label_of(settings: Settings) -> str:
    """Call a schedule a constant unless a shape or an override makes it vary after task 1."""
    varies = any(len(set(getattr(settings, name)[1:])) > 1 for name in PER_TASK)
    return Label.SAMPLE if varies else Label.CONSTANT


class _TaskByTask:
    """Tries changes to the incumbent schedule, one task at a time."""

    def __init__(
        self, problem: Problem, executor: Executor, space: Space, incumbent: TrialResult
    ) -> None:
        self.problem, self.executor = problem, executor
        self.space, self.incumbent = space, incumbent
        settings = incumbent[0].run.settings
        known = incumbent
        if problem.constant_matrix != "seen":  # The path is compared with it after every task.
            (known,) = run_all(executor, [problem.runs(settings, Label.CANDIDATE)])
        self.path = GreedySchedule(problem, executor, settings, known=known)
        self.gains: defaultdict[str, list[tuple[Any, float]]] = defaultdict(list)
        """For each setting: the values that were tried at any position, with the gain of each."""
        keys = list(dict.fromkeys(k for p in space.positions for k in space.free_at(p)))
        # The constraint's strength is what acts on forgetting, so it gets every other turn.
        weight = space.weight if space.weight in WEIGHTS else None
        others = [key for key in keys if key != weight]
        turns = [turn for key in others for turn in (weight, key) if turn in keys]
        self.turns = cycle(turns or keys)

    def run(self, budget: int) -> None:
        length = len(self.problem.order)
        for position in range(1, length + 1):
            left = length - position + 1
            # Each position also needs a stage for the incumbent's setting on the new path.
            count = (budget - self.path.spent) // left - 1
            if not self._step(position, count):
                self.path.abandon()
                return
            if position < length:
                self.path.revert_if_behind()
        trial = self.path.finish()
        objective = self.problem.objective
        if is_complete(trial) and objective.accuracy(trial) >= objective.accuracy(self.incumbent):
            self.problem.winner = max(self.incumbent, trial, key=objective.value)

    def _step(self, position: int, count: int) -> bool:
        """Choose one task's settings from up to `count` changes. Returns False if all failed."""
        objective = self.problem.objective
        # With enough stages, one is kept back to try the best changes together.
        singles = count - 1 if count >= 6 else count
        changes = list(islice(self._changes(position), max(singles, 0)))
        attempt = self.path.try_in_rounds if self.problem.in_rounds else self.path.try_changes
        default, *others = attempt(position, [{}, *changes])
        contenders = [(c, t) for c, t in zip(changes, others, strict=True) if has_no_error(t)]
        if has_no_error(default):
            self._note_gains(position, changes, others, default)
            contenders = [(c, t) for c, t in contenders if objective.gain(t, default).is_clear]
        contenders.sort(key=lambda pair: objective.value(pair[1]))
        best_of_each = {key: value for change, _ in contenders for key, value in change.items()}
        if len(best_of_each) > 1 and len(changes) < count:
            (combined,) = self.path.try_changes(position, [best_of_each])
            if has_no_error(combined) and objective.gain(combined, contenders[-1][1]).is_clear:
                contenders.append((best_of_each, combined))
        change, chosen = contenders[-1] if contenders else ({}, default)
        if has_no_error(chosen):
            self.path.adopt(chosen, change)
        return has_no_error(chosen)

    def _changes(self, position: int) -> Iterator[dict[str, Any]]:
        """Yield changes of one value each, no two of which give the same stage."""
        spans = self.space.free_at(position)
        drawn = {}
        for key, span in spans.items():
            units = [(span.unit(value), gain) for value, gain in self.gains[key]]
            history = [
                Observation({key: unit}, TrialState.COMPLETE, (gain,))
                for unit, gain in units
                if unit is not None
            ]
            drawn[key] = proposals({key: span}, history, self.problem.seed_for(key, position))
        known = {self.path.stage_id(position, {})}
        while drawn:
            if (key := next(self.turns)) not in drawn:
                continue
            for point in islice(drawn[key], _MAX_DRAWS):
                change = {key: spans[key].value(point[key])}
                if (stage_id := self.path.stage_id(position, change)) not in known:
                    known.add(stage_id)
                    yield change
                    break
            else:  # The setting has no new value, or no effect here, like λ1 on the first task.
                del drawn[key]

    def _note_gains(
        self,
        position: int,
        changes: Sequence[dict[str, Any]],
        others: Sequence[TrialResult],
        default: TrialResult,
    ) -> None:
        for change, trial in zip(changes, others, strict=True):
            # A mean over more tasks dilutes the same effect, so gains are compared as sums.
            objective = self.problem.objective
            gain = objective.gain(trial, default).mean if has_no_error(trial) else -100.0
            for key, value in change.items():
                self.gains[key].append((value, gain * position))
