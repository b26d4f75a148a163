"""Find the best constant schedule, then try to improve on it one task at a time.

Siblings share their parent, data order, initial weights and validation rows, and each differs from
the incumbent's setting in one value. So every candidate is also a controlled experiment.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice
from typing import Any

from optuna.trial import TrialState

from olora_ray.search.path import Path
from olora_ray.search.problem import Problem, Trials, Tried, is_complete, is_sound
from olora_ray.search.sampler import Observation, proposals
from olora_ray.settings.ranges import Point
from olora_ray.settings.schema import PER_TASK, Settings

ROUND = 4
"""Constants proposed at once. It is fixed, so that results do not depend on the hardware."""
_MAX_DRAWS = 30


def search(problem: Problem, trials: Trials) -> None:
    length = len(problem.order)
    has_choices = any(problem.space.free_at(position) for position in problem.space.positions)
    # The path needs a stream of its own and one for candidates.
    streams = problem.streams
    constants = min(streams // 2, streams - 2) if has_choices and streams > 2 else streams
    spent = _try_constants(problem, trials, constants)
    if problem.winner and has_choices:
        _Improver(problem, trials, problem.winner).run((streams - spent) * length)


def _try_constants(problem: Problem, trials: Trials, count: int) -> int:
    """First a ladder over the range, then TPE over all settings with one value for every task."""
    space, dimensions = problem.space, problem.space.dimensions(tied=True)
    bundles = [problem.baseline_runs()]
    known = {trials.stage_ids(bundles[0][0])[-1]}
    history: list[Observation] = []
    while len(history) < count:
        drawn = proposals(dimensions, history, problem.seed_for("constants", len(history)))
        points: list[Point] = []
        for point in chain(problem.ladder(), islice(drawn, _MAX_DRAWS)):
            settings, number = space.settings(point), len(history) + len(points) + 2
            runs = problem.runs(settings, _label(settings), trial=number)
            if (last := trials.stage_ids(runs[0])[-1]) not in known:
                known.add(last)
                points.append(point)
                bundles.append(runs)
            if len(points) == min(ROUND, count - len(history)):
                break
        ended = problem.try_all(trials, bundles)[len(bundles) - len(points) :]
        if not points:
            break
        bundles = []
        history += [
            Observation(point, TrialState.COMPLETE, problem.objective.values(tried))
            if is_complete(tried)
            else Observation(point, TrialState.PRUNED)
            for point, tried in zip(points, ended, strict=True)
        ]
    return len(history)


def _label(settings: Settings) -> str:
    """A space with shapes or overrides has no constants to offer but those of the ladder."""
    varies = any(len(set(getattr(settings, name)[1:])) > 1 for name in PER_TASK)
    return "sample" if varies else "constant"


class _Improver:
    def __init__(self, problem: Problem, trials: Trials, incumbent: Tried) -> None:
        self.problem, self.trials, self.incumbent = problem, trials, incumbent
        self.path = Path(problem, trials, incumbent[0].run.settings, known=incumbent)
        self.gains: defaultdict[str, list[tuple[Any, float]]] = defaultdict(list)
        """By setting: the values tried at any position, and what each gained in all."""
        keys = list(
            dict.fromkeys(k for p in problem.space.positions for k in problem.space.free_at(p))
        )
        # λ1 is the setting that acts on forgetting, so it gets every other turn.
        others = [key for key in keys if key != "lambda1"]
        turns = [turn for key in others for turn in ("lambda1", key) if turn in keys]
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
                self.path.give_way_if_behind()
        tried, objective = self.path.finish(), self.problem.objective
        if is_complete(tried) and objective.accuracy(tried) >= objective.accuracy(self.incumbent):
            self.problem.winner = max(self.incumbent, tried, key=objective.value)

    def _step(self, position: int, count: int) -> bool:
        """Choose the settings of one task. False if every candidate failed."""
        objective = self.problem.objective
        changes = list(islice(self._changes(position), max(count - (count >= 6), 0)))
        default, *others = self.path.try_changes(position, [{}, *changes])
        sound = [(c, t) for c, t in zip(changes, others, strict=True) if is_sound(t)]
        if is_sound(default):
            self._learn(position, changes, others, default)
            sound = [(c, t) for c, t in sound if objective.gain(t, default).is_clear]
        sound.sort(key=lambda pair: objective.value(pair[1]))
        best_of_each = {key: value for change, _ in sound for key, value in change.items()}
        if len(best_of_each) > 1 and len(changes) < count:
            (combined,) = self.path.try_changes(position, [best_of_each])
            if is_sound(combined) and objective.gain(combined, sound[-1][1]).is_clear:
                sound.append((best_of_each, combined))
        change, chosen = sound[-1] if sound else ({}, default)
        if is_sound(chosen):
            self.path.adopt(chosen, change)
        return is_sound(chosen)

    def _changes(self, position: int) -> Iterator[dict[str, Any]]:
        """Changes of one value each, no two of which give the same stage."""
        spans = self.problem.space.free_at(position)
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
            else:  # It has no more values, or no effect here, like λ1 on the first task.
                del drawn[key]

    def _learn(
        self,
        position: int,
        changes: Sequence[dict[str, Any]],
        others: Sequence[Tried],
        default: Tried,
    ) -> None:
        for change, tried in zip(changes, others, strict=True):
            # A mean over more tasks dilutes the same effect, so gains are compared as sums.
            gain = self.problem.objective.gain(tried, default).mean if is_sound(tried) else -100.0
            for key, value in change.items():
                self.gains[key].append((value, gain * position))
